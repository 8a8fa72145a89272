"""Shared mappings that have no path: a memfd, or a deleted file such as a POSIX semaphore.

Without root, CRIU cannot open such a mapping, but it can save a descriptor. So each process is
given a descriptor for the memory, and its mappings are taken away for the dump. They are mapped
again afterwards, on this host and after a restore. Memory for which the job has no descriptor is
first copied into a memfd, for good.
"""

import errno
import fcntl
import mmap
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

from msgspec import Struct

from maxrm.migrate.errors import undoing
from maxrm.migrate.inventory import Inventory
from maxrm.migrate.resources.nameless_files import MAP_FIXED, content, is_at, vacate
from maxrm.migrate.resources.system_v import is_segment
from maxrm.system.linux.proc import DELETED, Mapping
from maxrm.system.linux.ptrace import Call, TracedProcess, Tracer

_ANONYMOUS = ("/dev/zero", "/memfd:", "/anon_hugepage")
_F_GET_SEALS = 1034  # conda's Python lacks it
_WRITE_SEALS = 0x8 | 0x10  # F_SEAL_WRITE and F_SEAL_FUTURE_WRITE


class Detached(Struct, array_like=True):
    """The mappings that one process had of one piece of memory."""

    pid: int
    fd: int  # opened for this purpose
    ranges: list[tuple[int, int, int, int]] = []  # start, size, protection, offset


@contextmanager
def detached(held: Inventory) -> Iterator[list[Detached]]:
    """Take the mappings away while the context lasts. Yields what `reattach` needs."""
    records: list[Detached] = []
    objects: dict[tuple[str, int], list[Mapping]] = defaultdict(list)
    has_name = cache(is_at)
    for mapping in held.mappings:
        if mapping.is_shared and not (is_segment(mapping) or has_name(mapping.path, mapping.inode)):
            objects[mapping.device, mapping.inode].append(mapping)
    try:
        with Tracer() as trace:
            for mappings in objects.values():
                _detach(mappings, held, trace, records)
        yield records
    finally:
        with undoing("its shared memory"):
            reattach(records)


def reattach(records: list[Detached]) -> None:
    with Tracer() as trace:
        for record in records:
            _map_again(trace(record.pid), record)


def _detach(
    mappings: list[Mapping], held: Inventory, trace: Tracer, records: list[Detached]
) -> None:
    first = mappings[0]
    other_name = _other_name(first)
    path = other_name or _descriptor(first, held)
    if path is None and first.path.startswith(_ANONYMOUS) and _criu_reads_it_whole(mappings):
        return
    with ExitStack() as cleanup:
        path = path or _copy_to_memfd(mappings, trace, cleanup)
        # Nothing is taken away until every process can be given it back.
        ours: dict[int, Detached] = {}
        for pid in dict.fromkeys(mapping.pid for mapping in mappings):
            is_written = any(m.pid == pid and "w" in m.permissions for m in mappings)
            ours[pid] = Detached(pid, _open(trace(pid), path, is_written))
            records.append(ours[pid])
    for mapping in mappings:
        ours[mapping.pid].ranges.append(
            (mapping.start, mapping.size, mapping.protection, mapping.offset)
        )
    if other_name:
        for record in ours.values():
            _map_again(trace(record.pid), record)
            records.remove(record)
    else:
        for mapping in mappings:
            vacate(trace(mapping.pid), mapping)


def _map_again(process: TracedProcess, record: Detached) -> None:
    for start, size, protection, offset in record.ranges:
        flags = mmap.MAP_SHARED | MAP_FIXED
        process.call(Call.MMAP, start, size, protection, flags, record.fd, offset)
    process.call(Call.CLOSE, record.fd)


def _other_name(mapping: Mapping) -> str | None:
    """`sem_open` maps a file under one name, and then gives it another that others will open."""
    if not mapping.path.startswith(_ANONYMOUS):
        with suppress(OSError), os.scandir(os.path.dirname(mapping.path)) as entries:
            return next((entry.path for entry in entries if entry.inode() == mapping.inode), None)
    return None


def _descriptor(mapping: Mapping, held: Inventory) -> str | None:
    for descriptor in held.descriptors:
        if descriptor.target.endswith(DELETED) and is_at(descriptor.link, mapping.inode):
            status = os.stat(descriptor.link)
            device = f"{os.major(status.st_dev):02x}:{os.minor(status.st_dev):02x}"
            if descriptor.target == mapping.path or device == mapping.device:
                return descriptor.link
    return None


def _criu_reads_it_whole(mappings: list[Mapping]) -> bool:
    """CRIU reads anonymous memory from the first address at which some process has it."""
    size = max(mapping.offset + mapping.size for mapping in mappings)
    starts: dict[int, int] = {}
    covered: dict[int, int] = defaultdict(int)
    for mapping in mappings:
        start = starts.setdefault(mapping.pid, mapping.start)
        if mapping.offset == covered[mapping.pid] == mapping.start - start:
            covered[mapping.pid] += mapping.size
    return all(length == size for length in covered.values())


def _copy_to_memfd(mappings: list[Mapping], trace: Tracer, cleanup: ExitStack) -> str:
    """Returns a path by which the job's processes can open it until `cleanup` ends."""
    holder = trace(mappings[0].pid)
    fd = holder.call(Call.MEMFD_CREATE, holder.put(b"maxrm\0"), 0)
    cleanup.callback(holder.call, Call.CLOSE, fd)
    with open(path := f"/proc/{holder.pid}/fd/{fd}", "r+b") as file:
        file.truncate(max(mapping.offset + mapping.size for mapping in mappings))
        for mapping in {(m.offset, m.size): m for m in mappings}.values():
            for at, piece in content(trace(mapping.pid), mapping):
                file.seek(mapping.offset + at)
                file.write(piece)
    return path


def _open(process: TracedProcess, path: str, is_written: bool) -> int:
    """Open it for writing if that is allowed, as the mapping may be made writable later."""
    name = process.put(os.fsencode(path) + b"\0")
    try:
        if _is_sealed(path):
            raise PermissionError(errno.EPERM, "its shared memory is sealed")
        return process.call(Call.OPEN, name, os.O_RDWR)
    except PermissionError:
        if is_written:
            raise
        return process.call(Call.OPEN, name, os.O_RDONLY)


def _is_sealed(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return bool(fcntl.fcntl(file, _F_GET_SEALS) & _WRITE_SEALS)
    return False
