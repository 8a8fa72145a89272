"""Sends trees over a channel. Only missing contents are sent, and each is checked on arrival."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

from maxrm.model.errors import Refused
from maxrm.wire.channels.blocking import PIECE_BYTES, BlockingChannel
from maxrm.wire.messages.staging import FoundTree, GetTree, PutTree, Tree, Wanted
from maxrm.wire.messages.streams import Stored


def read_files(paths: Iterable[str]) -> Iterator[bytes]:
    """The files' bytes, one after another. Small files share a piece, as each is acknowledged."""
    piece = b""
    for path in paths:
        with open(path, "rb") as file:
            while data := file.read(PIECE_BYTES - len(piece)):
                piece += data
                if len(piece) == PIECE_BYTES:
                    yield piece
                    piece = b""
    yield piece


class Contents:
    """Splits the stream from `read_files` into files again."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self._rest = memoryview(b"")

    def write_next(self, content: str, size: int, file: BinaryIO) -> None:
        """Write and sync the next file. Raises Refused if its hash is not `content`."""
        digest = hashlib.sha256()
        while size and (self._rest or self._refill()):
            part, self._rest = self._rest[:size], self._rest[size:]
            digest.update(part)
            size -= file.write(part)
        if digest.hexdigest() != content:
            raise Refused("a staged file changed while it was being copied, or is damaged")
        file.flush()
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            os.fsync(file.fileno())

    def finish(self) -> None:
        if self._rest or self._refill():
            raise Refused("a staged file grew while it was being copied; try again")

    def _refill(self) -> bool:
        self._rest = memoryview(next(filter(None, self._chunks), b""))
        return bool(self._rest)


def put_tree(
    channel: BlockingChannel, name: str, tree: Tree, path_of: Callable[[str], str]
) -> None:
    """Have the other end keep a tree. `path_of` finds each of its contents here."""
    channel.send(PutTree(name, tree))
    channel.send_stream(read_files(map(path_of, channel.receive(Wanted).contents)))
    channel.receive(Stored)


def get_tree(
    channel: BlockingChannel, name: str, under: tuple[str, ...] | None = None
) -> Tree | None:
    channel.send(GetTree(name, under))
    return channel.receive(FoundTree).tree


def ask_for(channel: BlockingChannel, contents: Iterable[str]) -> Contents:
    channel.send(Wanted(tuple(contents)))
    return Contents(channel.receive_stream())
