"""Encodes a file of memory pages as its differences from an earlier one that both hosts hold.

It is a series of runs. Each begins with a header, and either names a range of the earlier file or
is followed by its own bytes. Pages are compared in full, so no hash can mistake one for another.
"""

import os
import struct
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from isal.isal_zlib import crc32

from maxrm.migrate.images.checksums import PIECE_BYTES
from maxrm.migrate.images.manifest import damaged

_HEADER = struct.Struct(">qI")  # offset in the earlier file, length
_LITERAL = -1
PAGE_BYTES = 4096
_BLOCK_BYTES = 16 * PAGE_BYTES


class Encoder:
    """Encodes one file, a piece at a time and in order. `earlier` is a descriptor."""

    def __init__(self, earlier: int) -> None:
        self._earlier = earlier
        self._start = self._shift = 0  # one page gained or lost shifts all that follow it

    def encode(self, piece: bytes) -> bytes:
        """The runs for the file's next bytes, of which there are at most PIECE_BYTES."""
        runs: list[list[int]] = []  # each one's start in the piece, source and length
        for at, source, size in self._sources(piece, 0, (_BLOCK_BYTES, PAGE_BYTES)):
            _, first, length = runs[-1] if runs else (0, 0, 0)
            if length and source == (_LITERAL if first == _LITERAL else first + length):
                runs[-1][2] += size
            else:
                runs.append([at, source, size])
        self._start += len(piece)
        return b"".join(
            _HEADER.pack(source, length) + (piece[at : at + length] if source == _LITERAL else b"")
            for at, source, length in runs
        )

    def _sources(
        self, data: bytes, at: int, steps: tuple[int, ...]
    ) -> Iterator[tuple[int, int, int]]:
        """Where the data lay before, or else its parts of the next smaller size."""
        source = self._start + at + self._shift
        if os.pread(self._earlier, len(data), source) == data:
            yield at, source, len(data)
        elif steps:
            for start in range(0, len(data), steps[0]):
                yield from self._sources(data[start : start + steps[0]], at + start, steps[1:])
        elif (source := self._landmarks.get(crc32(data), _LITERAL)) != _LITERAL and (
            os.pread(self._earlier, len(data), source) == data
        ):
            self._shift = source - self._start - at
            yield at, source, len(data)
        else:
            yield at, _LITERAL, len(data)

    @cached_property
    def _landmarks(self) -> dict[int, int]:
        """The offset of each block of the earlier file, by the CRC of its first page."""
        blocks = range(0, os.fstat(self._earlier).st_size, _BLOCK_BYTES)
        return {crc32(os.pread(self._earlier, PAGE_BYTES, at)): at for at in blocks}


def rebuild(
    take: Callable[[int], Iterable[memoryview]], earlier: str, size: int
) -> Iterator[bytes | memoryview]:
    """Decode `size` bytes. `take(n)` yields the next n bytes of what an Encoder made."""
    with open(earlier, "rb", buffering=0) as old:
        while size:
            source, length = _HEADER.unpack(b"".join(take(_HEADER.size)))
            if not 0 < length <= min(size, PIECE_BYTES) or not _LITERAL <= source < 1 << 62:
                raise damaged("its list of changed pages is impossible")
            if source == _LITERAL:
                yield from take(length)
            else:
                yield os.pread(old.fileno(), length, source)
            size -= length
