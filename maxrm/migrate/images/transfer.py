"""The bytes of an image on their way to another host.

They are the manifest, the id of a base, and then each part. A base is an earlier image that both
hosts hold, if there is one; memory then goes as its differences from that.
"""

import os
import time
import zlib
from collections.abc import Iterable, Iterator

from maxrm.migrate.errors import CheckpointError
from maxrm.migrate.images import differences
from maxrm.migrate.images.checksums import PIECE_BYTES, pieces
from maxrm.migrate.images.manifest import Manifest, Part, damaged
from maxrm.system.linux import libc

Base = dict[str, str]  # the path of each part that can be compared, by its name

_MAX_FIELD_BYTES = 64 << 20
_WRITEBACK_BYTES = 8 << 20
_GATHERING_S = 0.02


def comparable(folder: str, manifest: Manifest) -> Base:
    parts = (part for part in manifest.parts if part.is_memory and part.size)
    return {part.name: os.path.join(folder, part.name) for part in parts}


def field(data: bytes) -> bytes:
    return len(data).to_bytes(4, "big") + data


def outgoing(head: bytes, folder: str, parts: Iterable[Part], base: Base) -> Iterator[bytes]:
    """Yield the stream in pieces of at most 1 MiB. Small items are batched into one piece.

    A batch is not held for long, since a few bytes of differences can give the receiver much work.
    """
    gathered, sent_at = bytearray(), time.monotonic()
    for data in _contents(head, folder, parts, base):
        is_due = time.monotonic() > sent_at + _GATHERING_S
        if gathered and (is_due or len(gathered) + len(data) > PIECE_BYTES):
            yield bytes(gathered)
            gathered, sent_at = bytearray(), time.monotonic()
        if len(data) == PIECE_BYTES:
            yield data
        else:
            gathered += data
    if gathered:
        yield bytes(gathered)


def _contents(head: bytes, folder: str, parts: Iterable[Part], base: Base) -> Iterator[bytes]:
    yield from (head[at : at + PIECE_BYTES] for at in range(0, len(head), PIECE_BYTES))
    for part in parts:
        path = os.path.join(folder, part.name)
        if not os.path.exists(path) or os.path.getsize(path) != part.size:
            raise damaged(f"{part.name} fails its checksum")
        if part.size and part.name in base:
            yield from differences.describe(path, base[part.name])
        else:
            yield from pieces(path)


class Incoming:
    """Reads a stream that arrives in chunks of any size, without copying them."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self._rest = memoryview(b"")

    def field(self) -> bytes:
        length = int.from_bytes(b"".join(self._take(4)), "big")
        if length > _MAX_FIELD_BYTES:
            raise damaged("its manifest is too long")
        return b"".join(self._take(length))

    def write_part(self, folder: str, part: Part, base: Base, to_sync: bool) -> None:
        content: Iterable[bytes | memoryview] = self._take(part.size)
        if part.name in base:
            content = differences.rebuild(self._take, base[part.name], part.size)
        crc = unwritten = 0
        fd = os.open(os.path.join(folder, part.name), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with open(fd, "wb", buffering=PIECE_BYTES // 4) as file:
            for piece in content:
                crc = zlib.crc32(piece, crc)
                unwritten += file.write(piece)
                if to_sync and unwritten >= _WRITEBACK_BYTES:
                    libc.start_writeback(fd)
                    unwritten = 0
        if crc != part.crc:
            raise damaged(f"{part.name} fails its checksum")

    def skip_rest(self) -> int:
        return len(self._rest) + sum(map(len, self._chunks))

    def _take(self, count: int) -> Iterator[memoryview]:
        while count:
            if not self._rest:
                chunk = next(self._chunks, None)
                if chunk is None:
                    raise CheckpointError("the copy of the checkpoint was cut short", "link_broken")
                self._rest = memoryview(chunk)
            piece, self._rest = self._rest[:count], self._rest[count:]
            count -= len(piece)
            yield piece
