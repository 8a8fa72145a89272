"""A control group for an attempt, where the user is root or has been delegated some.

It adds a memory limit that the kernel enforces between samples, a CPU share that is idle against
every other group, and a freezer that stops all processes in one step. Nothing else depends on it.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple


class CgroupParents(NamedTuple):
    """The groups under which one may make groups that have each controller."""

    cpu: str | None = None
    memory: str | None = None
    freezer: str | None = None  # any version 2 group has one


def find_parents(proc: str = "/proc/self") -> CgroupParents:
    try:
        mounts = [line.split() for line in _read(f"{proc}/mounts").splitlines()]
        groups = [line.split(":", 2) for line in _read(f"{proc}/cgroup").splitlines()]
    except OSError:
        return CgroupParents()
    own = {name: path for _, names, path in groups for name in names.split(",")}
    cpu = memory = freezer = None
    for _, point, kind, options, *_ in mounts:
        if kind == "cgroup2" and "" in own:
            writable = _writable_ancestors(point, own[""])
            freezer = writable[-1] if writable else None
            for folder in writable:
                with suppress(OSError):
                    offered = _read(f"{folder}/cgroup.subtree_control").split()
                    if {"cpu", "memory"} & set(offered):
                        # A process is in one version 2 group, so all must come from one place.
                        cpu = folder if "cpu" in offered else cpu
                        memory = folder if "memory" in offered else None
                        freezer = folder
                        break
        elif kind == "cgroup" and "cpu" in options.split(",") and "cpu" in own:
            cpu = next(iter(_writable_ancestors(point, own["cpu"])), cpu)
    return CgroupParents(cpu, memory, freezer)


def _writable_ancestors(point: str, own: str) -> list[str]:
    """List them topmost first, because a group is idle only relative to its siblings."""
    parts = [part for part in own.split("/") if part]
    folders = [os.path.join(point, *parts[:depth]) for depth in range(len(parts) + 1)]
    return [folder for folder in folders if os.access(f"{folder}/cgroup.procs", os.W_OK)]


class Cgroup:
    """The groups of one supervisor. A setting that the host refuses is skipped."""

    def __init__(self, parents: CgroupParents, supervisor: int) -> None:
        name = f"maxrm-{supervisor:x}"
        self._cpu, self._memory, self._freezer = (
            parent and f"{parent}/{name}" for parent in parents
        )
        self._made: set[str] = set()

    @property
    def in_use(self) -> bool:
        return bool(self._made)

    def make_idle(self) -> None:
        if self._cpu and not self._set(self._cpu, "cpu.idle", 1):
            self._set(self._cpu, "cpu.weight", 1)  # cpu.idle came with Linux 5.15

    def limit_memory(self, mib: int) -> None:
        if self._memory:
            self._set(self._memory, "memory.max", mib * 2**20)
            self._set(self._memory, "memory.swap.max", 0)
            self._set(self._memory, "memory.oom.group", 1)

    def make_freezer(self) -> None:
        if self._freezer:
            self._set(self._freezer, "cgroup.freeze", 0)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """No member runs or forks during the block. Each handles its signals first afterwards."""
        freezer = self._freezer if self._freezer in self._made else None
        if freezer:
            self._set(freezer, "cgroup.freeze", 1)
        try:
            yield
        finally:
            if freezer:
                self._set(freezer, "cgroup.freeze", 0)

    def add_process(self, pid: int) -> None:
        for folder in list(self._made):
            self._set(folder, "cgroup.procs", pid)

    def ran_out_of_memory(self) -> bool:
        if self._memory not in self._made:
            return False
        try:
            events = dict(map(str.split, _read(f"{self._memory}/memory.events").splitlines()))
        except OSError:
            return False
        # oom_kill alone also counts kills for a shortage on the whole host.
        return events.get("oom", "0") != "0" and events.get("oom_kill", "0") != "0"

    def remove(self) -> None:
        for folder in filter(None, {self._cpu, self._memory, self._freezer}):
            with suppress(OSError):
                os.rmdir(folder)
        self._made.clear()

    def _set(self, folder: str, name: str, value: int) -> bool:
        try:
            if folder not in self._made:
                os.makedirs(folder, exist_ok=True)
                self._made.add(folder)
            with open(f"{folder}/{name}", "wb", buffering=0) as file:
                file.write(b"%d" % value)
        except OSError:
            return False
        return True


def _read(path: str) -> str:
    with open(path, encoding="utf-8", errors="surrogateescape") as file:
        return file.read()
