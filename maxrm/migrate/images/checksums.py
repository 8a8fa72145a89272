"""CRC-32 of files. It guards against faulty disks and links; only the user can write an image."""

import os
from collections.abc import Iterator
from functools import lru_cache

from isal.isal_zlib import crc32

from maxrm.system.linux import libc

PIECE_BYTES = 1 << 20


def pieces(path: str) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:
        while piece := file.read(PIECE_BYTES):
            yield piece


def size_and_crc(path: str) -> tuple[int, int]:
    size = crc = 0
    for piece in pieces(path):
        size += len(piece)
        crc = crc32(piece, crc)
    return size, crc


def remembered_crc(path: str) -> int:
    """As `size_and_crc`, but a file that has not changed is read only once in a process."""
    status = os.stat(path)
    return _crc_of_version(path, status.st_ino, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=4096)
def _crc_of_version(path: str, *_: int) -> int:
    return size_and_crc(path)[1]


class RunningSums:
    """Sums a folder's files while they grow, and if they are `to_sync` starts writing them out."""

    def __init__(self, folder: str, to_sync: bool) -> None:
        self._folder, self._to_sync = folder, to_sync
        self._sums: dict[str, tuple[int, int]] = {}

    def catch_up(self, name: str) -> tuple[int, int]:
        """Size and CRC so far. Since the last call, the file may only have been appended to."""
        size, crc = self._sums.get(name, (0, 0))
        with open(os.path.join(self._folder, name), "rb", buffering=0) as file:
            if self._to_sync:
                libc.start_writeback(file.fileno())
            end = os.fstat(file.fileno()).st_size
            file.seek(size)
            while size < end and (piece := file.read(PIECE_BYTES)):
                size, crc = size + len(piece), crc32(piece, crc)
        self._sums[name] = size, crc
        return size, crc
