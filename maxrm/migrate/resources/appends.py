"""Files that a job appends to, such as a log of its own.

When the job goes on from an earlier image, it writes the same lines again. So a restore cuts off
what the job had appended since, and keeps that in a file beside it. It does so only if
`append_watcher` has evidence that nobody else wrote to the file.
"""

import itertools
import os
import shutil
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress

from msgspec import Struct

from maxrm.migrate.images.checksums import PIECE_BYTES
from maxrm.migrate.images.manifest import HeldFile
from maxrm.migrate.inventory import Inventory
from maxrm.migrate.resources.files import fresh_status, is_writable
from maxrm.system.linux.proc import Descriptor


class AppendedFile(Struct, frozen=True, array_like=True):
    path: str
    size: int
    checked_from: int  # `crc` is that of the bytes from here on
    crc: int
    always_at_end: bool  # it was opened with O_APPEND, so the job can go on whatever its size
    descriptors: tuple[tuple[int, int], ...]  # process and number
    is_shared: bool = False  # another process has been seen to write to it


class Evidence(Struct, array_like=True):
    """Only the job wrote to a file while it grew from one size to another."""

    from_size: int
    size: int
    mtime_ns: int
    next_write_s: float = 1.0  # the job's own next write, which a power cut hid, came this soon
    is_shared: bool = False


def find(held: Inventory, files: Iterable[HeldFile], shared: Collection[str]) -> list[AppendedFile]:
    writers: dict[str, list[Descriptor]] = defaultdict(list)
    for descriptor in filter(is_writable, held.descriptors):
        writers[descriptor.target].append(descriptor)
    mapped = {mapping.path for mapping in held.mappings}
    found = []
    for file in files:
        if file.path not in writers or file.path in mapped or not os.access(file.path, os.R_OK):
            continue
        states = [descriptor.flags_and_offset() for descriptor in writers[file.path]]
        placed = [(flags, offset) for flags, offset in states if not flags & os.O_APPEND]
        # Of a big file only the end is compared, which is too little if the job reads it back.
        can_read = any(flags & os.O_ACCMODE == os.O_RDWR for flags, _ in placed)
        if any(offset != file.size for _, offset in placed) or (file.crc is None and can_read):
            continue
        start = 0 if file.crc is not None else max(file.size - PIECE_BYTES, 0)
        crc = _crc(file.path, start, file.size) if file.crc is None else file.crc
        numbers = tuple((each.pid, each.fd) for each in writers[file.path])
        found.append(
            AppendedFile(file.path, file.size, start, crc, not placed, numbers, file.path in shared)
        )
    return found


def sort_grown(
    files: Iterable[AppendedFile], evidence: dict[str, Evidence]
) -> tuple[list[AppendedFile], list[AppendedFile]]:
    """Split the files that have only grown into those to roll back and those to leave alone."""
    own, shared = [], []
    for file in files:
        with suppress(OSError):
            status = fresh_status(file.path)
            if (
                status.st_size > file.size
                and _crc(file.path, file.checked_from, file.size) == file.crc
            ):
                if _has_single_writer(file, status, evidence.get(file.path)):
                    own.append(file)
                elif file.always_at_end:
                    shared.append(file)
    return own, shared


def roll_back(file: AppendedFile) -> str:
    """Truncate the file to its saved size. Return the path of a file with what was cut off."""
    folder, name = os.path.split(file.path)
    paths = (os.path.join(folder, f".{name[:200]}.maxrm-cut-{n}") for n in itertools.count(1))
    kept = next(path for path in paths if not os.path.lexists(path))
    fd = os.open(kept, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    with open(fd, "wb") as tail, open(file.path, "r+b") as log:
        log.seek(file.size)
        shutil.copyfileobj(log, tail)
        tail.flush()
        os.fsync(tail)
        log.truncate(file.size)
    return kept


def _has_single_writer(
    file: AppendedFile, status: os.stat_result, evidence: Evidence | None
) -> bool:
    if evidence is None or file.is_shared or evidence.is_shared or evidence.from_size > file.size:
        return False
    return status.st_mtime_ns <= evidence.mtime_ns + evidence.next_write_s * 1e9


def _crc(path: str, start: int, end: int) -> int:
    crc = 0
    with open(path, "rb", buffering=0) as file:
        for at in range(start, end, PIECE_BYTES):
            crc = zlib.crc32(os.pread(file.fileno(), min(PIECE_BYTES, end - at), at), crc)
    return crc
