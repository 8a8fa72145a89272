"""The processes of an attempt: every descendant of its supervisor."""

import os
import signal
import time
from contextlib import suppress
from typing import NamedTuple

from maxrm.runner import linux

_PAGE_MIB = os.sysconf("SC_PAGE_SIZE") / 2**20
_STOPPING_S = 2.0
_TICK_S = 1 / os.sysconf("SC_CLK_TCK")


class Process(NamedTuple):
    pid: int
    state: bytes
    parent: int
    session: int
    cpu_s: float  # with that of the children that it has reaped
    resident_mib: float  # with the pages of mapped files


def read_process(pid: int) -> Process | None:
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            fields = file.read(1024).rpartition(b")")[2].split()
        cpu_s = sum(map(int, fields[11:15])) * _TICK_S
        resident_mib = int(fields[21]) * _PAGE_MIB
        return Process(pid, fields[0], int(fields[1]), int(fields[3]), cpu_s, resident_mib)
    except (OSError, IndexError):
        return None


def send(pid: int, number: int) -> None:
    """Signal a process, or with a negative number a group, unless it is gone or out of reach."""
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def kill_marked(mark: int) -> bool:
    """Kill what a dead supervisor left behind. True if nothing of it was still alive."""
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    found = [read_process(pid) for pid in pids if linux.is_marked(pid, mark)]
    for process in filter(None, found):
        send(process.pid, signal.SIGKILL)
    return not any(process and process.state != b"Z" for process in found)


class ProcessTree:
    """Finds, signals, measures and reaps this process's descendants. It must adopt orphans."""

    def __init__(self) -> None:
        self.leader = 0  # the job's first process, which leads a session and a group
        self.status: int | None = None  # the leader's, as `wait` gives it
        self.reaped_cpu_s = 0.0
        self.reaped_peak_mib = 0.0
        self._self = os.getpid()
        self._strangers: set[tuple[str, int]] = set()

    def members(self) -> list[Process]:
        """Parents before their children."""
        # A stranger never becomes a descendant, so it is read once. A reused pid has a new inode.
        with os.scandir("/proc") as entries:
            present = {(entry.name, entry.inode()) for entry in entries if entry.name.isdigit()}
        self._strangers &= present
        unsorted = {key: read_process(int(key[0])) for key in present - self._strangers}
        children: dict[int, list[Process]] = {}
        for process in filter(None, unsorted.values()):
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

    def freeze(self) -> None:
        self._signal_all(signal.SIGSTOP)

    def freeze_unnoticed(self) -> None:
        """Slower: a shell that saw its child stop would take the terminal back from it."""
        deadline = time.monotonic() + _STOPPING_S
        for member in self.members():
            send(member.pid, signal.SIGSTOP)
            while _is_awake(member.pid) and time.monotonic() < deadline:
                time.sleep(0.001)
        self.freeze()

    def kill(self) -> None:
        self._signal_all(signal.SIGKILL)

    def thaw(self) -> None:
        # Children first, so that no shell finds one of its children stopped.
        for process in reversed(self.members()):
            send(process.pid, signal.SIGCONT)

    def warn(self) -> None:
        for process in self.members():
            send(process.pid, signal.SIGTERM)

    def expecting(self, number: int) -> list[int]:
        """The processes that catch the signal, or wait for it."""
        return [process.pid for process in self.members() if _expects(process.pid, number)]

    def ask(self, number: int) -> None:
        """Signal the processes that expect it, sparing their wrappers; or else the leader."""
        for pid in self.expecting(number) or ([self.leader] if self.status is None else []):
            send(pid, number)

    def signal_group(self, number: int) -> None:
        if self.leader and self.status is None:
            send(-self.leader, number)

    def reap(self) -> bool:
        """Collect the dead. True if no process is left."""
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return True
            if not pid:
                return False
            self.reaped_cpu_s += usage.ru_utime + usage.ru_stime
            self.reaped_peak_mib = max(self.reaped_peak_mib, usage.ru_maxrss / 1024)
            if pid == self.leader and self.status is None:
                self.status = status

    def _signal_all(self, number: int) -> None:
        """For signals after which a process cannot fork, so that the search comes to an end."""
        if self._self == 1:
            send(-1, number)  # in a PID namespace, all but its first process
            return
        self.signal_group(number)
        done: set[int] = set()
        while fresh := [process.pid for process in self.members() if process.pid not in done]:
            for pid in fresh:
                send(pid, number)
            done.update(fresh)


def threads_of(members: list[Process]) -> list[int]:
    threads: list[int] = []
    for process in members:
        with suppress(OSError):
            threads += map(int, os.listdir(f"/proc/{process.pid}/task"))
    return threads


def used_memory_mib(process: Process) -> float:
    """Its anonymous and shared memory. Pages of mapped files can be dropped, and do not count."""
    try:
        return _sum_mib(_fields(process.pid, "status"), b"RssAnon", b"RssShmem")
    except (OSError, KeyError):  # it has ended
        return 0.0


def fair_memory_mib(members: list[Process]) -> float:
    """The memory in use, with shared pages counted once. It is much slower to read than the sum."""
    total = 0.0
    for process in members:
        try:
            total += _sum_mib(_fields(process.pid, "smaps_rollup"), b"Pss_Anon", b"Pss_Shmem")
        except (OSError, KeyError):  # it has ended, or hides its maps
            total += used_memory_mib(process)
    return total


def _sum_mib(fields: dict[bytes, bytes], *names: bytes) -> float:
    return sum(int(fields[name].split()[0]) for name in names) / 1024


def _is_awake(pid: int) -> bool:
    process = read_process(pid)
    return process is not None and process.state in b"RS"


def _expects(pid: int, number: int) -> bool:
    try:
        status = _fields(pid, "status")
    except OSError:
        return False
    return bool((int(status[b"SigCgt"], 16) | int(status[b"SigBlk"], 16)) >> (number - 1) & 1)


def _fields(pid: int, name: str) -> dict[bytes, bytes]:
    with open(f"/proc/{pid}/{name}", "rb") as file:
        return {key: value for key, _, value in (line.partition(b":") for line in file)}
