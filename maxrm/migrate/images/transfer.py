"""The bytes of an image on their way to another host.

They are the manifest, the id of a base, and then each part. A base is an earlier image that both
hosts hold, if there is one; memory then goes as its differences from that.

Memory can also go ahead while CRIU writes it, in a stream of its own. That is the id of a base, and
then any number of pieces, each after the name of its file and its size.
"""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from typing import BinaryIO

from isal.isal_zlib import crc32

from maxrm.migrate.errors import CheckpointError
from maxrm.migrate.images import differences
from maxrm.migrate.images.checksums import PIECE_BYTES, pieces
from maxrm.migrate.images.manifest import MEMORY_PREFIX, Manifest, Part, damaged, is_plain_name
from maxrm.system.linux import libc

Base = dict[str, str]  # the path of each part that can be compared, by its name

_MAX_FIELD_BYTES = 64 << 20
_WRITEBACK_BYTES = 8 << 20
_GATHERING_S = 0.02
_FOLLOW_S = 0.004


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
        if len(data) >= PIECE_BYTES:
            yield data[:PIECE_BYTES]
            gathered += data[PIECE_BYTES:]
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
        with ExitStack() as files:
            yield from map(_encoding(part.name, base, files), pieces(path))


def _encoding(name: str, base: Base, files: ExitStack) -> Callable[[bytes], bytes]:
    if name not in base:
        return lambda piece: piece
    return differences.Encoder(files.enter_context(open(base[name], "rb")).fileno()).encode


def while_dumping(draft: str, base: Base, is_over: Callable[[float], bool]) -> Iterator[bytes]:
    """Yield the pieces of the memory in a draft, as it grows.

    `is_over` waits at most so many seconds for the dump's end, and says whether that has come.
    """
    with ExitStack() as files:
        followed: dict[str, tuple[BinaryIO, Callable[[bytes], bytes]]] = {}
        has_ended, wait_s = False, 0.0
        while not has_ended:
            has_ended, wait_s = is_over(wait_s), _FOLLOW_S
            with suppress(FileNotFoundError):  # it is not there yet, or has become an image
                for name in set(os.listdir(draft)) - followed.keys():
                    if name.startswith(MEMORY_PREFIX):
                        opened = files.enter_context(open(os.path.join(draft, name), "rb", 0))
                        followed[name] = opened, _encoding(name, base, files)
            for name, (file, encode) in followed.items():
                while size := min(os.fstat(file.fileno()).st_size - file.tell(), PIECE_BYTES):
                    if not (piece := file.read(size - size % differences.PAGE_BYTES)):
                        break
                    yield field(name.encode()) + len(piece).to_bytes(4, "big")
                    yield encode(piece)
                    wait_s = 0.0


class _PartWriter:
    """Writes one file of an image and sums it. If it is `to_sync`, the disk starts at once."""

    def __init__(self, folder: str, name: str, to_sync: bool) -> None:
        fd = os.open(os.path.join(folder, name), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        self._file = open(fd, "wb", buffering=PIECE_BYTES // 4)  # noqa: SIM115
        self._to_sync, self._unwritten = to_sync, 0
        self.part = Part(name, 0, 0)

    def write(self, content: Iterable[bytes | memoryview]) -> None:
        size, crc = self.part.size, self.part.crc
        for piece in content:
            size, crc = size + len(piece), crc32(piece, crc)
            self._unwritten += self._file.write(piece)
            if self._to_sync and self._unwritten >= _WRITEBACK_BYTES:
                libc.start_writeback(self._file.fileno())
                self._unwritten = 0
        self.part = Part(self.part.name, size, crc)

    def close(self) -> None:
        self._file.close()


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
        with closing(_PartWriter(folder, part.name, to_sync)) as writer:
            writer.write(self._content(part.name, part.size, base))
        if writer.part != part:
            raise damaged(f"{part.name} fails its checksum")

    def write_while_dumping(self, folder: str, base: Base, to_sync: bool) -> list[Part]:
        """Write the pieces that `while_dumping` yields, and return what the files then hold."""
        writers: dict[str, _PartWriter] = {}
        with ExitStack() as files:
            while self._has_more():
                name, size = self.field().decode(), int.from_bytes(b"".join(self._take(4)), "big")
                if not is_plain_name(name):
                    raise damaged("it has an impossible file")
                if name not in writers:
                    writers[name] = files.enter_context(closing(_PartWriter(folder, name, to_sync)))
                writers[name].write(self._content(name, size, base))
        return [writer.part for writer in writers.values()]

    def skip_rest(self) -> int:
        return len(self._rest) + sum(map(len, self._chunks))

    def _content(self, name: str, size: int, base: Base) -> Iterable[bytes | memoryview]:
        return (
            differences.rebuild(self._take, base[name], size) if name in base else self._take(size)
        )

    def _has_more(self) -> bool:
        self._rest = self._rest or memoryview(next(filter(None, self._chunks), b""))
        return bool(self._rest)

    def _take(self, count: int) -> Iterator[memoryview]:
        while count:
            if not self._has_more():
                raise CheckpointError("the copy of the checkpoint was cut short", "link_broken")
            piece, self._rest = self._rest[:count], self._rest[count:]
            count -= len(piece)
            yield piece
