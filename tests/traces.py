"""The real traces, which lie beside the checkout. `python -m benchmarks traces` runs them whole."""

import gzip
from itertools import islice
from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
real = pytest.mark.skipif(not DATA.is_dir(), reason="the real traces are not in ../shared/data")


def beginning(name, lines, path):
    """Writes a trace's first lines to `path`."""
    with gzip.open(DATA / name) as whole:
        path.write_bytes(b"".join(islice(whole, lines)))
    return path
