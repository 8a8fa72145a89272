"""The processes of a job, as its supervisor sees them in the namespace's own /proc."""

import os
import signal
import time
from contextlib import suppress
from typing import NamedTuple

from maxrm.migrate.errors import CheckpointError

DELETED = " (deleted)"

_STOP_WITHIN_S = 10.0
_NUDGE_S = 0.05
_MOST_ROUNDS = 50


class Process(NamedTuple):
    pid: int
    parent: int
    state: str
    name: str


class Descriptor(NamedTuple):
    link: str  # in /proc
    target: str


class Mapping(NamedTuple):
    pid: int
    addresses: str  # as map_files names them
    permissions: str
    inode: int
    path: str


class Holdings(NamedTuple):
    """What stopped processes have open, and the files that they have mapped."""

    descriptors: list[Descriptor]
    mappings: list[Mapping]


def living() -> list[Process]:
    """All but the supervisor and zombies, oldest first."""
    found = []
    for pid in sorted(int(name) for name in os.listdir("/proc") if name.isdigit()):
        with suppress(FileNotFoundError, ProcessLookupError), open(f"/proc/{pid}/stat", "rb") as f:
            head, _, tail = f.read().decode(errors="replace").rpartition(") ")
            state, parent, _ = tail.split(" ", 2)
            if pid != 1 and state not in "ZX":
                found.append(Process(pid, int(parent), state, head.partition("(")[2]))
    return found


def stop_all() -> list[Process]:
    """Stop every process of the namespace, and return them once they have stopped."""
    began = nudged = time.monotonic()
    told: set[int] = set()
    while True:
        processes = living()
        moving = {process.pid: process for process in processes if process.state != "T"}
        if not moving:
            return processes
        now = time.monotonic()
        if now - began > _STOP_WITHIN_S:
            name = next(iter(moving.values())).name
            raise CheckpointError(f"its process {name} waits for a disk or a debugger")
        # Parents stop first, or a shell would see its command stop and take the terminal back.
        due = [p for p in moving.values() if p.parent not in moving and p.pid not in told]
        _signal(due, signal.SIGSTOP)
        told.update(process.pid for process in due)
        if now - nudged > _NUDGE_S:
            # The parent of a vfork cannot stop until its child has gone on to exec.
            waiting = {process.pid for process in moving.values() if process.state == "D"}
            _signal([child for child in processes if child.parent in waiting], signal.SIGCONT)
            nudged, told = now, set()
        time.sleep(0.001)


def stop_for_dump() -> list[Process]:
    """As `stop_all`, and no process has a second SIGSTOP waiting for it.

    In getting rid of that one, CRIU would swallow any lower signal that waits, such as SIGCHLD,
    and then fail. Only SIGCONT withdraws it, so such a process runs for an instant.
    """
    for _ in range(_MOST_ROUNDS):
        processes = stop_all()
        twice = [process for process in processes if _stop_is_pending(process.pid)]
        if not twice:
            return processes
        for process in twice:
            _signal([process], signal.SIGCONT)
            _signal([process], signal.SIGSTOP)
        time.sleep(_NUDGE_S)
    raise CheckpointError("something keeps sending it signals")


def _stop_is_pending(pid: int) -> bool:
    masks = _status(pid, b"SigPnd:", b"ShdPnd:")
    return any(int(mask, 16) >> (signal.SIGSTOP - 1) & 1 for mask in masks)


def _status(pid: int, *keys: bytes) -> list[bytes]:
    with open(f"/proc/{pid}/status", "rb") as file:
        return [line.split()[1] for line in file if line.startswith(keys)]


def _signal(processes: list[Process], number: int) -> None:
    for process in processes:
        with suppress(ProcessLookupError):
            os.kill(process.pid, number)


def require_one_tree(processes: list[Process], root: int) -> None:
    """CRIU would leave out, without a word, whatever does not descend from the root."""
    if all(process.pid != root for process in processes):
        raise CheckpointError("the job has just ended")
    for process in processes:
        if process.parent == 1 and process.pid != root:
            raise CheckpointError(
                f"its background process {process.name} has outlived its parent, "
                "and would be left behind"
            )


def holdings(processes: list[Process]) -> Holdings:
    held = Holdings([], [])
    for process in processes:
        if not os.access(f"/proc/{process.pid}/fd", os.R_OK, effective_ids=True):
            raise CheckpointError(f"its process {process.name} forbids reading its memory")
        for fd in os.listdir(f"/proc/{process.pid}/fd"):
            link = f"/proc/{process.pid}/fd/{fd}"
            held.descriptors.append(Descriptor(link, os.readlink(link)))
        with open(f"/proc/{process.pid}/maps", "rb") as file:
            for line in file:
                fields = os.fsdecode(line).removesuffix("\n").split(maxsplit=5)
                if len(fields) == 6 and fields[5].startswith("/"):
                    addresses = "-".join(f"{int(end, 16):x}" for end in fields[0].split("-"))
                    mapping = Mapping(process.pid, addresses, fields[1], int(fields[4]), fields[5])
                    held.mappings.append(mapping)
    return held


def memory_bytes(processes: list[Process]) -> int:
    """The private memory that an image must hold, at the least."""
    return 1024 * sum(
        int(kib) for p in processes for kib in _status(p.pid, b"RssAnon:", b"VmSwap:")
    )
