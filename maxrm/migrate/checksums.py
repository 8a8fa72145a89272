"""CRC-32 of files. It guards against faulty disks and links; only the user can write an image."""

import zlib
from collections.abc import Iterator

PIECE_BYTES = 1 << 20


def pieces(path: str) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:
        while piece := file.read(PIECE_BYTES):
            yield piece


def size_and_crc(path: str) -> tuple[int, int]:
    size = crc = 0
    for piece in pieces(path):
        size += len(piece)
        crc = zlib.crc32(piece, crc)
    return size, crc
