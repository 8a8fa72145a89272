"""Encodes a file of memory pages as its differences from an earlier one that both hosts hold.

It is a series of runs. Each begins with a header, and either names a range of the earlier file or
is followed by its own bytes. Pages are compared in full, so no hash can mistake one for another.
"""

import mmap
import os
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator

from maxrm.migrate.images.checksums import PIECE_BYTES
from maxrm.migrate.images.manifest import damaged

_HEADER = struct.Struct(">qI")  # offset in the earlier file, length
_LITERAL = -1
_PAGE = 4096
_BLOCK = 16 * _PAGE


def describe(path: str, earlier: str) -> Iterator[bytes]:
    """Encode the file. Neither it nor the earlier one may be empty."""
    with _mapped(path) as new, _mapped(earlier) as old:
        for start, source, length in _runs(new, old):
            yield _HEADER.pack(source, length)
            if source == _LITERAL:
                yield new[start : start + length]


def rebuild(
    take: Callable[[int], Iterable[memoryview]], earlier: str, size: int
) -> Iterator[bytes | memoryview]:
    """Decode the file. `take(n)` yields the next n bytes of what `describe` made."""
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


def _mapped(path: str) -> mmap.mmap:
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)


def _runs(new: mmap.mmap, old: mmap.mmap) -> Iterator[tuple[int, int, int]]:
    """Start, source and length of each run."""
    start = length = 0
    first = _LITERAL
    for at, source, size in _sources(new, old):
        follows = source == (_LITERAL if first == _LITERAL else first + length)
        if length and (not follows or length + size > PIECE_BYTES):
            yield start, first, length
            length = 0
        if not length:
            start, first = at, source
        length += size
    yield start, first, length


def _sources(new: mmap.mmap, old: mmap.mmap) -> Iterator[tuple[int, int, int]]:
    """Where each block lay before, or else each of its pages, and its size.

    One page gained or lost shifts all that follow it.
    """
    landmarks = {zlib.crc32(old[at : at + _PAGE]): at for at in range(0, len(old), _BLOCK)}
    shift = 0
    for start in range(0, len(new), _BLOCK):
        block = new[start : start + _BLOCK]
        if old[start + shift : start + shift + _BLOCK] == block:
            yield start, start + shift, len(block)
            continue
        for at in range(start, start + len(block), _PAGE):
            page, source = new[at : at + _PAGE], at + shift
            if old[source : source + _PAGE] != page:
                source = landmarks.get(zlib.crc32(page), _LITERAL)
                if source != _LITERAL and old[source : source + _PAGE] == page:
                    shift = source - at
                else:
                    source = _LITERAL
            yield at, source, len(page)
