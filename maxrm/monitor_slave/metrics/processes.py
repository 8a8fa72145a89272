"""The table of the host's processes, and the usage of the guests among them.

A scan reads only the processes that are new or the pool's, which costs a small part of a full one.
"""

from collections.abc import Iterable
from typing import NamedTuple

from maxrm.system.linux import proc
from maxrm.system.linux.proc import Process

_FULL_EVERY = 60  # scans; this bounds the harm of a pid that was reused between two


class TreeUsage(NamedTuple):
    cpu_s: float  # since the scan before
    memory_mib: float


class ProcessTable:
    def __init__(self) -> None:
        self.processes: dict[int, Process] = {}
        self._children: dict[int, list[int]] = {}
        self._scans = 0

    def scan(self, roots: Iterable[int], *, full: bool = False) -> None:
        """Learn of new and ended processes, and read those below `roots` again."""
        self._scans += 1
        pids = set(proc.pids())
        known = {} if full or self._scans % _FULL_EVERY == 0 else self.processes
        reshaped = pids != known.keys()
        for pid in self.tree(roots) & pids | pids - known.keys():
            before, after = known.pop(pid, None), proc.read_process(pid)
            if after:
                known[pid] = after
            reshaped |= before is None or after is None or before.parent != after.parent
        if reshaped:
            self.processes = {pid: process for pid, process in known.items() if pid in pids}
            self._read_orphans()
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

    def _read_orphans(self) -> None:
        """A process whose parent has ended has a new one, which tells whether it is a guest's."""
        table, done = self.processes, set[int]()
        while orphans := {pid for pid in table if table[pid].parent not in table} - done:
            done |= orphans
            for pid in orphans:
                del table[pid]
                if process := proc.read_process(pid):
                    table[pid] = process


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
                memory_mib = sum(process.resident_mib for process in members)
                usages[root] = TreeUsage(max(total - before, 0.0), memory_mib)
        self._totals, self._measured_s = totals, boot_s
        return usages
