"""Which processes are guests, and what they use. Linux only.

A scan reads only the processes that are new or the pool's, which costs a small part of a full one.
"""

import os
from collections.abc import Iterable
from typing import NamedTuple

_TICKS_PER_S = os.sysconf("SC_CLK_TCK")
_PAGE_MIB = os.sysconf("SC_PAGE_SIZE") / 2**20
_FULL_EVERY = 60  # scans; this bounds the harm of a pid that was reused between two


class Process(NamedTuple):
    name: str
    parent: int
    terminal: int  # the device number of the controlling one, or 0
    cpu_s: float  # with that of the children that it has reaped
    started_s: float  # after boot
    memory_mib: float


class TreeUsage(NamedTuple):
    cpu_s: float  # since the scan before
    memory_mib: float


def read_process(pid: int) -> Process | None:
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            head, _, tail = file.read(2048).rpartition(b") ")
    except OSError:
        return None
    fields = tail.split()
    if len(fields) < 22:
        return None
    return Process(
        os.fsdecode(head.partition(b"(")[2]),
        int(fields[1]),
        int(fields[4]),
        sum(map(int, fields[11:15])) / _TICKS_PER_S,
        int(fields[19]) / _TICKS_PER_S,
        int(fields[21]) * _PAGE_MIB,
    )


def arguments(pid: int) -> list[str]:
    try:
        with open(f"/proc/{pid}/cmdline", "rb") as file:
            return os.fsdecode(file.read()).split("\0")
    except OSError:
        return []


def descends_from(pid: int, roots: frozenset[int]) -> bool:
    """Whether the process is one of `roots`, or below one."""
    while pid > 0 and pid not in roots:
        process = read_process(pid)
        pid = process.parent if process else 0
    return pid > 0


def others_are_hidden() -> bool:
    """Whether /proc shows only this account's processes, as with the hidepid option."""
    return read_process(1) is None


class ProcessTable:
    def __init__(self) -> None:
        self.processes: dict[int, Process] = {}
        self._children: dict[int, list[int]] = {}
        self._scans = 0

    def scan(self, roots: Iterable[int], *, full: bool = False) -> None:
        """Learn of new and ended processes, and read those below `roots` again."""
        self._scans += 1
        pids = {int(name) for name in os.listdir("/proc") if name.isdigit()}
        known = {} if full or self._scans % _FULL_EVERY == 0 else self.processes
        reshaped = pids != known.keys()
        for pid in self.tree(roots) & pids | pids - known.keys():
            before, after = known.pop(pid, None), read_process(pid)
            if after:
                known[pid] = after
                reshaped |= before is None or before.parent != after.parent
        if reshaped:
            self.processes = {pid: process for pid, process in known.items() if pid in pids}
            self._children = {}
            for pid, process in self.processes.items():
                self._children.setdefault(process.parent, []).append(pid)

    def tree(self, roots: Iterable[int]) -> set[int]:
        found: set[int] = set()
        waiting = [pid for pid in roots if pid in self.processes]
        while waiting:
            pid = waiting.pop()
            if pid not in found and pid in self.processes:
                found.add(pid)
                waiting += self._children.get(pid, ())
        return found

    def tops(self, roots: Iterable[int]) -> set[int]:
        """Those of `roots` that are not below another."""
        live = {pid for pid in roots if pid in self.processes}
        return live - self.tree(child for pid in live for child in self._children.get(pid, ()))


class UsageMeter:
    """The usage of process trees from one call to the next."""

    def __init__(self) -> None:
        self._totals: dict[int, float] = {}
        self._measured_s = float("inf")

    def measure(
        self, table: ProcessTable, roots: Iterable[int], boot_s: float
    ) -> dict[int, TreeUsage]:
        usages, totals = {}, {}
        for root in roots:
            if members := [table.processes[pid] for pid in table.tree([root])]:
                total = totals[root] = sum(process.cpu_s for process in members)
                born_since = table.processes[root].started_s >= self._measured_s
                before = self._totals.get(root, 0.0 if born_since else total)
                memory_mib = sum(process.memory_mib for process in members)
                usages[root] = TreeUsage(max(total - before, 0.0), memory_mib)
        self._totals, self._measured_s = totals, boot_s
        return usages
