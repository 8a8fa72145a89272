"""System V semaphores. A restore makes them again beside the job's segments; see `system_v`."""

import ctypes
import errno
import os
import struct
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from maxrm.migrate.inventory import Inventory
from maxrm.migrate.resources.system_v import CREATE_NEW, REMOVE, table
from maxrm.system.linux import libc, proc
from maxrm.system.linux.ptrace import Call, TracedProcess

_LAST_USER, _GET_ALL, _SET_ALL = 11, 13, 17
_NO_WAIT, _UNDO = 0o4000, 0x1000
_HALF_RANGE = 1 << 14


class SemaphoreSet(Struct, array_like=True):
    id: int
    key: int
    mode: int
    values: list[int]


def blockers(started_at: float) -> Iterator[str]:
    for row in table("sem"):
        is_older = int(row["ctime"]) < int(started_at) <= int(row["otime"])
        if is_older and _is_used_by_job(int(row["semid"]), int(row["nsems"])):
            yield "it shares System V semaphores with a program outside the job; start both in one"


def save(started_at: float) -> list[SemaphoreSet]:
    """The sets that were made since the job began, unless only other programs have used them."""
    found = []
    for row in table("sem"):
        id, key, count = (int(row[column]) for column in ("semid", "key", "nsems"))
        is_unused = row["otime"] == "0" and int(row["cuid"]) == os.geteuid()
        if int(row["ctime"]) >= int(started_at) and (is_unused or _is_used_by_job(id, count)):
            values = (ctypes.c_ushort * count)()
            libc.call("semctl", id, 0, _GET_ALL, values)
            found.append(SemaphoreSet(id, key, int(row["perms"], 8), list(values)))
    return found


def transient_blocker(held: Inventory, started_at: float) -> str | None:
    """The SEM_UNDO adjustments that the kernel makes when a process exits cannot be saved."""
    sets = [each for each in save(started_at) if _is_used_by_job(each.id, len(each.values))]
    for member in held.processes if sets else ():
        with TracedProcess(member.pid) as process:
            if any(_would_undo(process, s.id, n) for s in sets for n in range(len(s.values))):
                return f"its process {member.name} holds a System V semaphore with SEM_UNDO"
    return None


def restore(sets: list[SemaphoreSet]) -> None:
    for each in sets:
        proc.write_setting("/proc/sys/kernel/sem_next_id", str(each.id))
        libc.call("semget", each.key, len(each.values), CREATE_NEW | each.mode)
        libc.call(
            "semctl", each.id, 0, _SET_ALL, (ctypes.c_ushort * len(each.values))(*each.values)
        )


def remove_left_behind(sets: list[SemaphoreSet]) -> None:
    for each in sets:
        if _is_used_by_job(each.id, len(each.values)):
            with suppress(OSError):
                libc.call("semctl", each.id, 0, REMOVE)


def _is_used_by_job(id: int, count: int) -> bool:
    """Whether a process of the job used one last. Those outside its namespace have the id 0."""
    with suppress(OSError):
        return any(libc.call("semctl", id, number, _LAST_USER) for number in range(count))
    return False


def _would_undo(process: TracedProcess, id: int, number: int) -> bool:
    """Whether the process has a SEM_UNDO adjustment, which no system call reports.

    The adjustment is a 16-bit number that must never overflow. So one atomic operation takes it to
    both of its limits and back, which only works from zero.
    """
    steps = (
        (_HALF_RANGE,) * 2 + (-_HALF_RANGE,) * 3 + (1 - _HALF_RANGE, _HALF_RANGE - 1, _HALF_RANGE)
    )
    operations = b"".join(
        struct.pack("Hhh", number, abs(step), _NO_WAIT | _UNDO * (step > 0))
        + struct.pack("Hhh", number, -abs(step), _NO_WAIT | _UNDO * (step < 0))
        for step in steps
    )
    try:
        process.call(Call.SEMOP, id, process.put(operations), 2 * len(steps))
    except OSError as error:
        if error.errno == errno.ERANGE:
            return True
        raise
    return False
