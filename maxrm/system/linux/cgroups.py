"""A control group for an attempt, where the user is root or has been delegated some.

It adds limits on memory, processes and CPU time that the kernel enforces between samples, and stops
or kills all processes in one step. A job runs without it too.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

ROOT = "/sys/fs/cgroup"  # where systemd mounts version 2

_PERIOD_US = 100_000
_LEAST_QUOTA_US, _LONGEST_PERIOD_US = 1000, 1_000_000  # the kernel's bounds


class CgroupParents(NamedTuple):
    """The groups under which one may make groups that have each controller."""

    cpu: str | None = None
    memory: str | None = None
    freezer: str | None = None  # any version 2 group has one


def group_of(pid: int) -> str:
    """The folder of the process's version 2 group. Raises OSError."""
    return ROOT + _read(f"/proc/{pid}/cgroup").rpartition("0::")[2].strip()


def controllers_of(group: str) -> list[str]:
    """The controllers that a version 2 group may pass on to its children."""
    with suppress(OSError):
        return _read(f"{group}/cgroup.controllers").split()
    return []


def take_over(group: str) -> CgroupParents:
    """Prepare a delegated group, whose only process is the caller, to hold the attempts' groups."""
    wanted = {"cpu", "memory", "pids"}.intersection(controllers_of(group))
    try:
        os.mkdir(f"{group}/runner")  # a group with processes of its own cannot pass controllers on
        _write(f"{group}/runner/cgroup.procs", "0")
        _write(f"{group}/cgroup.subtree_control", " ".join(f"+{name}" for name in wanted))
    except OSError:
        return CgroupParents()
    cpu, memory = (group if name in wanted else None for name in ("cpu", "memory"))
    return CgroupParents(cpu, memory, freezer=group)


def find_parents(proc: str = "/proc/self") -> CgroupParents:
    """The best that the caller's present groups allow."""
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
        self.can_throttle = self._cpu is not None and self._cpu == self._freezer  # version 2

    def make_idle(self) -> None:
        if self._cpu and not self._set(self._cpu, "cpu.idle", 1):
            self._set(self._cpu, "cpu.weight", 1)  # cpu.idle came with Linux 5.15

    def limit_memory(self, mib: int) -> None:
        if self._memory:
            self._set(self._memory, "memory.max", mib * 2**20)
            self._set(self._memory, "memory.swap.max", 0)
            self._set(self._memory, "memory.oom.group", 1)

    def limit_cpus(self, cpus: float | None) -> None:
        """None lifts the limit, and 0 leaves the least that the kernel allows, which is 0.1%."""
        if self._cpu and self.can_throttle:
            quota = "max" if cpus is None else round(cpus * _PERIOD_US)
            limit = f"{quota} {_PERIOD_US}" if quota else f"{_LEAST_QUOTA_US} {_LONGEST_PERIOD_US}"
            self._set(self._cpu, "cpu.max", limit)

    def limit_processes(self) -> None:
        """Allow half of what the user may have, so that a runaway job leaves room for a login."""
        limits, folder = [], self._freezer or ""
        while (folder := os.path.dirname(folder)).startswith(ROOT):
            with suppress(OSError, ValueError):
                limits.append(int(_read(f"{folder}/pids.max")))
        if self._freezer and limits:
            self._set(self._freezer, "pids.max", min(limits) // 2)

    def make_freezer(self) -> None:
        if self._freezer:
            self._set(self._freezer, "cgroup.freeze", 0)

    def kill(self) -> None:
        if self._freezer and self._freezer in self._made:
            self._set(self._freezer, "cgroup.kill", 1)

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

    def _set(self, folder: str, name: str, value: int | str) -> bool:
        try:
            if folder not in self._made:
                os.makedirs(folder, exist_ok=True)
                self._made.add(folder)
            _write(f"{folder}/{name}", str(value))
        except OSError:
            return False
        return True


def _read(path: str) -> str:
    with open(path, encoding="utf-8", errors="surrogateescape") as file:
        return file.read()


def _write(path: str, text: str) -> None:
    with open(path, "wb", buffering=0) as file:
        file.write(text.encode())
