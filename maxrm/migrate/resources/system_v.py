"""System V shared memory, which CRIU saves only with a whole IPC namespace.

A job starts in its host's IPC namespace, so that it can share memory with other programs there.
Its segments are saved here and detached for the dump. A restore makes them again, with the same
ids, in a namespace of the job's own.
"""

import ctypes
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from msgspec import Struct

from maxrm.migrate.errors import undoing
from maxrm.migrate.inventory import Inventory
from maxrm.migrate.resources.nameless_files import vacate
from maxrm.system.linux import libc, proc
from maxrm.system.linux.proc import Mapping
from maxrm.system.linux.ptrace import Call, Tracer

CREATE_NEW, REMOVE = 0o3000, 0  # IPC_CREAT | IPC_EXCL, and IPC_RMID

_READ_ONLY, _REPLACE = 0o10000, 0o40000  # SHM_RDONLY, SHM_REMAP
_MARKED_FOR_REMOVAL, _PERMISSIONS = 0o1000, 0o777


class Attachment(Struct, array_like=True):
    pid: int
    address: int
    ranges: list[tuple[int, int, int]] = []  # start, size, protection


class SharedSegment(Struct, array_like=True):
    id: int
    key: int
    mode: int
    size: int
    attachments: list[Attachment]

    @property
    def part(self) -> str:
        return f"system-v-{self.id}"


def is_segment(mapping: Mapping) -> bool:
    """Whether it maps a System V segment. Its inode number is then the segment's id."""
    return mapping.path.startswith("/SYSV")


def blockers(held: Inventory, started_at: float) -> Iterator[str]:
    for row in _segments_of(held, started_at):
        mappings = _mappings_of(row, held)
        if int(row["nattch"]) > len(mappings):
            yield "it shares System V memory with a program outside the job; start both in one job"
        elif not all(_is_whole(each, int(row["size"])) for each in _attachments(mappings)):
            yield "it has unmapped a part of its System V memory"
    for row in table("msg"):
        used_at = max(int(row["stime"]), int(row["rtime"]))
        if used_at >= int(started_at) and (row["lspid"], row["lrpid"]) != ("0", "0"):
            yield "it uses a System V message queue, which cannot be saved; use pipes or sockets"


@contextmanager
def detached(held: Inventory, started_at: float, draft: str) -> Iterator[list[SharedSegment]]:
    """Save the job's segments, and take them away from it while the context lasts."""
    segments = []
    with ExitStack() as undo:
        for row in _segments_of(held, started_at):
            mappings = _mappings_of(row, held)
            id, key, size = (int(row[column]) for column in ("shmid", "key", "size"))
            segments.append(
                SharedSegment(id, key, int(row["perms"], 8), size, _attachments(mappings))
            )
            # A segment that is marked for removal lives only while somebody has it attached.
            memory = undo.enter_context(_attached(segments[-1], _READ_ONLY))
            path = os.path.join(draft, segments[-1].part)
            with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.write(memory)
            undo.callback(_give_back, segments[-1])
            with Tracer() as trace:
                for mapping in mappings:
                    vacate(trace(mapping.pid), mapping)
        yield segments


def enter_own_namespace() -> None:
    """Call it before the processes are restored."""
    libc.unshare(libc.CLONE_NEWIPC)


def restore(segments: list[SharedSegment], image: str) -> None:
    for segment in segments:
        proc.write_setting("/proc/sys/kernel/shm_next_id", str(segment.id))
        flags = CREATE_NEW | segment.mode & _PERMISSIONS
        libc.call("shmget", segment.key, segment.size, flags)
        with _attached(segment, 0) as memory, open(os.path.join(image, segment.part), "rb") as file:
            file.readinto(memory)
            _attach(segment)
            if segment.mode & _MARKED_FOR_REMOVAL:
                libc.call("shmctl", segment.id, REMOVE, None)


def remove_left_behind(segments: list[SharedSegment]) -> None:
    """Free what a job that has gone on elsewhere created on this host, unless it is in use."""
    ids = {segment.id for segment in segments}
    for row in table("shm"):
        if int(row["shmid"]) in ids and row["cpid"] != "0" and row["nattch"] == "0":
            with suppress(OSError):
                libc.call("shmctl", int(row["shmid"]), REMOVE, None)


def _segments_of(held: Inventory, started_at: float) -> list[dict[str, str]]:
    """The segments that the job has attached or has created."""
    attached = {mapping.inode for mapping in held.mappings if is_segment(mapping)}
    return [
        row
        for row in table("shm")
        if int(row["shmid"]) in attached
        # A process outside the job's namespace has the id 0.
        or (row["cpid"] != "0" and int(row["ctime"]) >= int(started_at))
    ]


def _mappings_of(row: dict[str, str], held: Inventory) -> list[Mapping]:
    return [m for m in held.mappings if is_segment(m) and m.inode == int(row["shmid"])]


def _attachments(mappings: list[Mapping]) -> list[Attachment]:
    found: dict[tuple[int, int], Attachment] = {}
    for mapping in mappings:
        place = mapping.pid, mapping.start - mapping.offset
        ranges = found.setdefault(place, Attachment(*place)).ranges
        ranges.append((mapping.start, mapping.size, mapping.protection))
    return list(found.values())


def _is_whole(attachment: Attachment, size: int) -> bool:
    return sum(length for _, length, _ in attachment.ranges) >= size


def _give_back(segment: SharedSegment) -> None:
    with undoing("its System V memory"):
        _attach(segment)


def _attach(segment: SharedSegment) -> None:
    with Tracer() as trace:
        for attachment in segment.attachments:
            process = trace(attachment.pid)
            flags = _REPLACE | (0 if segment.mode & 0o200 else _READ_ONLY)
            process.call(Call.SHMAT, segment.id, attachment.address, flags)
            for start, size, protection in attachment.ranges:
                process.call(Call.MPROTECT, start, size, protection)


@contextmanager
def _attached(segment: SharedSegment, flags: int) -> Iterator[memoryview]:
    address = libc.call("shmat", segment.id, None, flags)
    try:
        yield memoryview((ctypes.c_char * segment.size).from_address(address))
    finally:
        libc.call("shmdt", address)


def table(kind: str) -> list[dict[str, str]]:
    """The host's objects of one kind: "shm", "sem" or "msg"."""
    with open(f"/proc/sysvipc/{kind}") as file:
        columns, *rows = (line.split() for line in file)
    return [dict(zip(columns, row, strict=False)) for row in rows]
