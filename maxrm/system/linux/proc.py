"""Reads /proc. A function raises OSError unless its docstring names another result.

The node daemon and the monitor slave import this on every workstation, so keep its imports light.
"""

import os
from collections.abc import Container
from contextlib import suppress
from typing import NamedTuple

DELETED = " (deleted)"  # /proc appends this to the path of a file that has lost its name

_PAGE_MIB = os.sysconf("SC_PAGE_SIZE") / 2**20
_TICKS_PER_S = os.sysconf("SC_CLK_TCK")
_LISTENING = " 00010000 "  # the flags of a listening socket in /proc/net/unix


class Process(NamedTuple):
    """The fields of /proc/PID/stat that maxrm uses."""

    pid: int
    name: str
    state: bytes  # such as b"R", b"T" for stopped or b"Z" for a zombie
    parent: int
    session: int
    terminal: int  # the device number of its controlling terminal, or 0
    cpu_s: float  # includes the children that it has reaped
    start_ticks: int  # clock ticks from boot to its start
    resident_mib: float

    @property
    def started_s(self) -> float:
        """Seconds from boot to its start."""
        return self.start_ticks / _TICKS_PER_S


class Mapping(NamedTuple):
    """A range of a process's addresses that shows a file, or memory that has a name."""

    pid: int
    start: int
    end: int
    permissions: str  # such as "rw-p", or "r--s" if it is shared
    offset: int
    device: str
    inode: int
    path: str

    @property
    def size(self) -> int:
        return self.end - self.start

    @property
    def is_shared(self) -> bool:
        return self.permissions.endswith("s")

    @property
    def protection(self) -> int:
        """The permissions as mmap and mprotect take them."""
        return sum(1 << bit for bit in range(3) if self.permissions[bit] != "-")


class Descriptor(NamedTuple):
    pid: int
    fd: int
    target: str  # a path, or a name such as "socket:[123]"

    @property
    def link(self) -> str:
        return f"/proc/{self.pid}/fd/{self.fd}"

    def details(self) -> list[tuple[str, str]]:
        """The lines of its fdinfo file, each split at its first colon."""
        with open(f"/proc/{self.pid}/fdinfo/{self.fd}") as file:
            return [(key, value.strip()) for key, _, value in (x.partition(":") for x in file)]

    def flags_and_offset(self) -> tuple[int, int]:
        details = dict(self.details())
        return int(details["flags"], 8), int(details["pos"])


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def read_process(pid: int) -> Process | None:
    """Return None if the process is gone or hidden. The id may be that of a thread."""
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            head, _, tail = file.read(2048).rpartition(b")")
        words = tail.split()
        return Process(
            pid,
            os.fsdecode(head.partition(b"(")[2]),
            words[0],
            int(words[1]),
            int(words[3]),
            int(words[4]),
            sum(map(int, words[11:15])) / _TICKS_PER_S,
            int(words[19]),
            int(words[21]) * _PAGE_MIB,
        )
    except (OSError, IndexError):
        return None


def descends_from(pid: int, roots: Container[int]) -> bool:
    """Whether the process is one of `roots`, or a descendant of one."""
    while pid > 0 and pid not in roots:
        process = read_process(pid)
        pid = process.parent if process else 0
    return pid > 0


def others_are_hidden() -> bool:
    """Whether /proc shows only this account's processes, as with the hidepid option."""
    return read_process(1) is None


def expects_signal(pid: int, number: int) -> bool:
    """Whether the process catches or blocks the signal. False if the process is gone."""
    try:
        status = fields(pid)
    except OSError:
        return False
    return bool((int(status[b"SigCgt"], 16) | int(status[b"SigBlk"], 16)) >> (number - 1) & 1)


def is_exiting(pid: int) -> bool:
    """Whether the process is gone, or has already given up its memory."""
    try:
        with open(f"/proc/{pid}/statm", "rb") as file:
            return file.read(2) == b"0 "
    except OSError:
        return True


def fields(pid: int, name: str = "status") -> dict[bytes, bytes]:
    """Read a file of `key: value` lines in /proc/PID. The id may be that of a thread."""
    return _read_fields(f"/proc/{pid}/{name}")


def memory_figures() -> dict[bytes, bytes]:
    """Read /proc/meminfo, which describes the whole host."""
    return _read_fields("/proc/meminfo")


def _read_fields(path: str) -> dict[bytes, bytes]:
    with open(path, "rb") as file:
        return {key: value.strip() for key, _, value in (line.partition(b":") for line in file)}


def threads(pid: int) -> list[int]:
    """The ids of the process's threads. The list is empty if the process is gone."""
    try:
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    except (FileNotFoundError, ProcessLookupError):
        return []


def mappings(pid: int) -> list[Mapping]:
    found = []
    with open(f"/proc/{pid}/maps", "rb") as file:
        for line in file:
            words = line.removesuffix(b"\n").split(maxsplit=5)
            if len(words) == 6:
                span, permissions, offset, device, inode, path = map(os.fsdecode, words)
                start, end = (int(address, 16) for address in span.split("-"))
                found.append(
                    Mapping(pid, start, end, permissions, int(offset, 16), device, int(inode), path)
                )
    return found


def descriptors(pid: int) -> list[Descriptor]:
    found = []
    for name in os.listdir(f"/proc/{pid}/fd"):
        with suppress(FileNotFoundError):
            found.append(Descriptor(pid, int(name), os.readlink(f"/proc/{pid}/fd/{name}")))
    return found


def arguments(pid: int) -> list[str]:
    with open(f"/proc/{pid}/cmdline", "rb") as file:
        return os.fsdecode(file.read()).split("\0")


def listening_unix_sockets() -> list[tuple[str, int]]:
    """The address and inode of each one that has a name. An abstract address begins with "@"."""
    with open("/proc/net/unix", encoding="utf-8", errors="replace") as file:
        rows = [line.split(None, 7) for line in file if _LISTENING in line]
    named = (row for row in rows if len(row) == 8 and row[6].isdecimal())
    return [(row[7].rstrip("\n"), int(row[6])) for row in named]


def write_setting(path: str, text: str) -> None:
    """Write a file of /proc, which needs its whole value in one call."""
    fd = os.open(path, os.O_WRONLY)
    try:
        os.write(fd, text.encode())
    finally:
        os.close(fd)


class Descendants:
    """Lists this process's descendants. To keep track of them all, it must adopt orphans."""

    def __init__(self) -> None:
        self._self = os.getpid()
        self._unrelated: set[tuple[str, int]] = set()

    def __call__(self) -> list[Process]:
        """List them with parents before their children. Zombies are included."""
        # Other processes never become descendants, so each is read once.
        # The inode tells a process from a later one with the same pid.
        with os.scandir("/proc") as entries:
            present = {(entry.name, entry.inode()) for entry in entries if entry.name.isdigit()}
        self._unrelated &= present
        unsorted = {key: read_process(int(key[0])) for key in present - self._unrelated}
        children: dict[int, list[Process]] = {}
        for process in sorted(filter(None, unsorted.values())):
            children.setdefault(process.parent, []).append(process)
        members = children.pop(self._self, [])
        for process in members:
            members += children.pop(process.pid, [])
        # A process whose parent vanished during the scan may be ours, so it is read next time.
        known = {0, *(int(name) for name, _ in self._unrelated)}
        known.update(process.pid for process in unsorted.values() if process)
        doubtful = [p for parent in children.keys() - known for p in children.pop(parent)]
        for process in doubtful:
            doubtful += children.pop(process.pid, [])
        others = {process.pid for family in children.values() for process in family}
        self._unrelated.update(key for key in unsorted if int(key[0]) in others)
        return members
