"""Reads excerpts of a job's output, its last line, and the place of a text in it. No Qt here."""

import re
from itertools import pairwise
from typing import NamedTuple

from maxrm.client import Client
from maxrm.gui.kit import wording

WINDOW_BYTES = 64 * 1024
_MAX_LINES = 2500
_LINE_LENGTH = 1000
_LAST_LINE_BYTES = 4096
# A line, or so much of a long one as ends between two characters.
_LINE = re.compile(rb"[^\n]{0,%d}\n|[^\n]{1,%d}[\x80-\xbf]{0,3}" % (_LINE_LENGTH, _LINE_LENGTH))
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()].|[=>78M])")


class LogExcerpt(NamedTuple):
    """Whole lines of a log, as far as they fit."""

    lines: list[str]
    offsets: list[int]  # where each begins
    end: int
    size: int  # of the whole log


def excerpt_of(data: bytes, start: int, size: int, focus: int) -> LogExcerpt:
    """The lines of `data`, which lies at `start`. If they are too many, those around `focus`."""
    if start and 0 <= (cut := data.find(b"\n", 0, _LINE_LENGTH)) < len(data) - 1:
        data, start = data[cut + 1 :], start + cut + 1
    starts = [0, *(found.end() for found in _LINE.finditer(data))]
    before = sum(start + at < focus for at in starts)
    first = max(min(before - _MAX_LINES // 2, len(starts) - 1 - _MAX_LINES), 0)
    starts = starts[first : first + _MAX_LINES + 1]
    lines = [_shown(data[a:b]) for a, b in pairwise(starts)]
    return LogExcerpt(lines, [start + at for at in starts[:-1]], start + starts[-1], size)


def _shown(line: bytes) -> str:
    """The line as a terminal leaves it: without colours, and a progress bar in its last state."""
    text = _ESCAPES.sub("", line.decode(errors="replace")).rstrip("\r\n").rpartition("\r")[2]
    return wording.printable(text).replace("\u2028", " ").replace("\u2029", " ")


def read_excerpt(client: Client, job: str, stderr: bool, focus: int | None) -> LogExcerpt:
    """The lines around a byte, or the last ones."""
    size = client.log_size(job, stderr=stderr)
    middle = size if focus is None else focus
    start = max(min(middle - WINDOW_BYTES // 2, size - WINDOW_BYTES), 0)
    wanted = min(WINDOW_BYTES, size - start)
    data = b"".join(client.logs(job, stderr=stderr, offset=start, size=wanted)) if wanted else b""
    return excerpt_of(data, start, size, middle)


def last_line(client: Client, job: str) -> str:
    """The last line of the job's errors that is not blank, or else that of its output."""
    for stderr in (True, False):
        start = max(client.log_size(job, stderr=stderr) - _LAST_LINE_BYTES, 0)
        data = b"".join(client.logs(job, stderr=stderr, offset=start, size=_LAST_LINE_BYTES))
        if lines := [text for line in data.split(b"\n") if (text := _shown(line).strip())]:
            return lines[-1]
    return ""


def find(client: Client, job: str, stderr: bool, text: str, start: int) -> int | None:
    """Where the text next stands, from `start` round to it again. A to Z match in either case."""
    wanted = text.encode(errors="replace").lower()
    for offset, size in ((start, None), (0, start + len(wanted))):
        rest = b""
        for chunk in client.logs(job, stderr=stderr, offset=offset, size=size):
            data = rest + chunk.lower()
            if (place := data.find(wanted)) >= 0:
                return offset + place
            rest = data[-len(wanted) :]
            offset += len(data) - len(rest)
    return None
