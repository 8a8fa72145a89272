"""What /proc says of a process. Unless it says otherwise, each function raises OSError."""

import os
from contextlib import suppress
from typing import NamedTuple

DELETED = " (deleted)"  # /proc appends this to the path of a file that has lost its name

_PAGE_MIB = os.sysconf("SC_PAGE_SIZE") / 2**20
_TICK_S = 1 / os.sysconf("SC_CLK_TCK")


class Process(NamedTuple):
    pid: int
    state: bytes
    parent: int
    session: int
    cpu_s: float  # with that of the children that it has reaped
    resident_mib: float
    name: str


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


def read_process(pid: int) -> Process | None:
    """None if it is gone."""
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            head, _, tail = file.read(1024).rpartition(b")")
        fields, name = tail.split(), os.fsdecode(head.partition(b"(")[2])
        cpu_s = sum(map(int, fields[11:15])) * _TICK_S
        resident_mib = int(fields[21]) * _PAGE_MIB
        return Process(pid, fields[0], int(fields[1]), int(fields[3]), cpu_s, resident_mib, name)
    except (OSError, IndexError):
        return None


def fields(pid: int, name: str = "status") -> dict[bytes, bytes]:
    """A file of `key: value` lines. The id may be that of a thread."""
    return _read_fields(f"/proc/{pid}/{name}")


def memory_figures() -> dict[bytes, bytes]:
    """Those of the whole host."""
    return _read_fields("/proc/meminfo")


def _read_fields(path: str) -> dict[bytes, bytes]:
    with open(path, "rb") as file:
        return {key: value.strip() for key, _, value in (line.partition(b":") for line in file)}


def threads(pid: int) -> list[int]:
    """The ids of its threads, or none if it is gone."""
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


class Descendants:
    """Lists this process's descendants. To keep track of them all, it must adopt orphans."""

    def __init__(self) -> None:
        self._self = os.getpid()
        self._strangers: set[tuple[str, int]] = set()

    def __call__(self) -> list[Process]:
        """Parents before their children. Zombies are included."""
        # A stranger never becomes a descendant, so it is read once. A reused pid has a new inode.
        with os.scandir("/proc") as entries:
            present = {(entry.name, entry.inode()) for entry in entries if entry.name.isdigit()}
        self._strangers &= present
        unsorted = {key: read_process(int(key[0])) for key in present - self._strangers}
        children: dict[int, list[Process]] = {}
        for process in sorted(filter(None, unsorted.values())):
            children.setdefault(process.parent, []).append(process)
        members = children.pop(self._self, [])
        for process in members:
            members += children.pop(process.pid, [])
        # One whose parent vanished during the scan may be ours, and is read again next time.
        known = {0, *(int(name) for name, _ in self._strangers)}
        known.update(process.pid for process in unsorted.values() if process)
        doubtful = [p for parent in children.keys() - known for p in children.pop(parent)]
        for process in doubtful:
            doubtful += children.pop(process.pid, [])
        others = {process.pid for family in children.values() for process in family}
        self._strangers.update(key for key in unsorted if int(key[0]) in others)
        return members
