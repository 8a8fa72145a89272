"""Measures maxrm and its rivals in one run, and prints one table. Needs root."""

import argparse
import os
import platform
import sys
import time
import traceback
from importlib import import_module

from benchmarks.figures import Figure, table
from tests.rig import why_no_rig

# Each is a module of this package whose `measure()` yields Figures.
USUAL = (
    "short_jobs", "idle_cost", "many_hosts", "placement", "big_queue", "freeze", "slowdown",
    "move", "calls", "takeover", "gui",
)  # fmt: skip
ON_REQUEST = (
    "against_release",
    "class_begins",
    "soak",
    "listings",
    "links",
    "streams",
    "interactive",
    "steps",
    "runner_rate",
    "curves",
    "traces",
    "wide_jobs",
    "cpu_baselines",
)


def main() -> int:
    """1 if a measure failed. A missed target is a result, not a failure."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    names = f"by default {', '.join(USUAL)}; also {', '.join(ON_REQUEST)}"
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=names)
    chosen = list(dict.fromkeys(parser.parse_args().measures or USUAL))
    if unknown := sorted(set(chosen) - {*USUAL, *ON_REQUEST}):
        parser.error(f"no measure is called {unknown[0]}: {names}")
    if reason := why_no_rig():
        sys.exit(reason)

    print(
        f"{os.cpu_count()} cores, Linux {platform.release()}, Python {platform.python_version()}, "
        f"load {os.getloadavg()[0]:.1f} at the start\n"
    )
    figures: list[Figure] = []
    failed = False
    try:
        for name in chosen:
            began = time.monotonic()
            try:
                for figure in import_module(f"benchmarks.{name}").measure():
                    figures.append(figure)  # a failure keeps the earlier ones
            except Exception:
                traceback.print_exc()
                figures.append(Figure(name, (), "", absent="it failed; see above"))
                failed = True
            print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    finally:
        print(table(figures))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
