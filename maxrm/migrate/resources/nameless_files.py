"""Private mappings of files that no longer have their name, such as a library after an upgrade.

Without root, CRIU can reach a mapped file only by its path. So these mappings are turned into
plain memory with the same content, for good.
"""

import errno
import mmap
import os
from collections.abc import Iterator
from functools import cache
from itertools import groupby

from maxrm.migrate.errors import CheckpointError, undoing
from maxrm.migrate.images.checksums import PIECE_BYTES
from maxrm.migrate.inventory import Inventory
from maxrm.system.linux import proc
from maxrm.system.linux.proc import Mapping
from maxrm.system.linux.ptrace import Call, TracedProcess

MAP_FIXED = 0x10
_MAY_MOVE_TO = 3  # MREMAP_MAYMOVE | MREMAP_FIXED


def is_at(path: str, inode: int) -> bool:
    try:
        return os.stat(path).st_ino == inode
    except OSError:
        return False


def find(held: Inventory) -> list[Mapping]:
    has_name = cache(is_at)
    return [m for m in held.mappings if not m.is_shared and not has_name(m.path, m.inode)]


def copy_into_memory(mappings: list[Mapping]) -> Iterator[int]:
    """Yields how many bytes each copy takes."""
    free_kib = int(proc.memory_figures()[b"MemAvailable"].split()[0])
    if sum(mapping.size for mapping in mappings if mapping.protection) > free_kib * 1024 / 2:
        path = max(mappings, key=lambda mapping: mapping.size).path.removesuffix(proc.DELETED)
        raise CheckpointError(
            f"it has mapped files that were deleted or replaced, such as {path}, and this host has "
            "too little free memory to copy them",
            "job_blocked",
        )
    for pid, own in groupby(mappings, key=lambda mapping: mapping.pid):
        with TracedProcess(pid) as process:
            for mapping in own:
                yield _replace(process, mapping)


def content(process: TracedProcess, mapping: Mapping) -> Iterator[tuple[int, bytes]]:
    """Each piece that is not all zeros, with its place. Pages past the file's end are left out."""
    for at in range(0, mapping.size, PIECE_BYTES):
        try:
            piece = process.read(mapping.start + at, min(PIECE_BYTES, mapping.size - at))
        except OSError as error:
            if error.errno == errno.EIO:
                return
            raise
        if piece.count(0) < len(piece):
            yield at, piece


def vacate(process: TracedProcess, mapping: Mapping) -> None:
    """Put empty, private pages in the place of a mapping, so that its addresses stay taken."""
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANON | MAP_FIXED
    process.call(Call.MMAP, mapping.start, mapping.size, 0, flags, -1, 0)


def _replace(process: TracedProcess, mapping: Mapping) -> int:
    """The copy is made beside the mapping, and takes its place in one step."""
    copy = process.allocate(mapping.size, mmap.PROT_READ | mmap.PROT_WRITE)
    size = 0
    try:
        for at, piece in content(process, mapping):
            process.write(copy + at, piece)
            size += len(piece)
        process.call(Call.MPROTECT, copy, mapping.size, mapping.protection)
    except OSError:
        process.call(Call.MUNMAP, copy, mapping.size)
        raise
    with undoing(f"its mapping of {mapping.path}"):
        process.call(Call.MREMAP, copy, mapping.size, mapping.size, _MAY_MOVE_TO, mapping.start)
    return size
