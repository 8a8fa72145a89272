"""Estimates how much of its memory a running job rewrites in a given time.

Without root the kernel tracks no dirty pages, so some pages are read again and again instead.
"""

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from zlib import crc32

_SAMPLES = 400
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_PRESENT = 0x80  # in the last byte of a page's entry in /proc/PID/pagemap
_MAPPING = re.compile(rb"^(\w+)-(\w+) rw.*?^Rss: +(\d+)", re.MULTILINE | re.DOTALL)


class RewriteRate:
    """Make one, call `look` after a pause, and `share_within` after another."""

    def __init__(self, pids: Iterable[int]) -> None:
        self._addresses = _spread_over_memory(pids)
        self._sums = self._read()
        self._changed: set[tuple[int, int]] = set()
        self._looked_at = time.monotonic()

    def look(self) -> float:
        """How many pages a second have changed for the first time since the last look."""
        known, sums, now = len(self._changed), self._read(), time.monotonic()
        self._changed.update(page for page in self._sums if sums.get(page) != self._sums[page])
        rate, self._looked_at = (len(self._changed) - known) / (now - self._looked_at), now
        return rate

    def share_within(self, span_s: float) -> float:
        """Pages that changed before the first look do not count again, as they may be a hot few."""
        further = self.look() * span_s
        return min((len(self._changed) + further) / max(len(self._sums), 1), 1.0)

    def _read(self) -> dict[tuple[int, int], int]:
        """The CRC of each sampled page that is in memory."""
        sums = {}
        for pid, addresses in self._addresses.items():
            with (
                suppress(OSError),
                open(f"/proc/{pid}/pagemap", "rb") as pagemap,
                open(f"/proc/{pid}/mem", "rb") as memory,
            ):
                for at in addresses:
                    entry = os.pread(pagemap.fileno(), 8, at // _PAGE_BYTES * 8)
                    if entry and entry[-1] & _PRESENT:
                        sums[pid, at] = crc32(os.pread(memory.fileno(), _PAGE_BYTES, at))
        return sums


def _spread_over_memory(pids: Iterable[int]) -> dict[int, list[int]]:
    """Evenly spaced pages of each writable mapping, as many as its share of the resident memory."""
    mappings = [(pid, *mapping) for pid in pids for mapping in _writable(pid)]
    total_kib = sum(resident_kib for *_, resident_kib in mappings) or 1
    addresses: dict[int, list[int]] = {}
    for pid, start, end, resident_kib in mappings:
        if count := round(_SAMPLES * resident_kib / total_kib):
            step = max((end - start) // _PAGE_BYTES // count, 1) * _PAGE_BYTES
            addresses.setdefault(pid, []).extend(range(start, end, step))
    return addresses


def _writable(pid: int) -> Iterator[tuple[int, int, int]]:
    with suppress(OSError), open(f"/proc/{pid}/smaps", "rb") as file:
        for start, end, resident_kib in _MAPPING.findall(file.read()):
            yield int(start, 16), int(end, 16), int(resident_kib)
