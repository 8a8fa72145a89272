"""Puts an attempt's processes in its control group, and keeps that group's limits current."""

import time

from maxrm.runner.process_tree import ProcessTree
from maxrm.system.linux.cgroups import Cgroup
from maxrm.wire.messages.orders import Launch

# Moving a process to a group waits for a grace period of the kernel, which takes longer than all
# the rest of a start. So a job is moved only after it has started, and a very short one never is.
_JOIN_AFTER_S = 0.1
_MOST_ROUNDS = 5  # of moving the processes that were forked during the last round


class CgroupLimits:
    def __init__(self, cgroup: Cgroup, launch: Launch, tree: ProcessTree) -> None:
        self._cgroup, self._launch, self._tree = cgroup, launch, tree
        self.join_after_s = _JOIN_AFTER_S if launch.memory_mib is None else 0.0
        self.has_joined = False
        self._cpus = None if launch.all_cpus else launch.cpus
        self._throttle: float | None = None
        self._throttled_at = 0.0

    @property
    def throttled_s(self) -> float:
        """For how long the job has had next to no CPU time."""
        return time.monotonic() - self._throttled_at if self._throttle == 0 else 0.0

    def join(self, *, idle: bool) -> None:
        """Set the limits, and move the job's processes. Their later children are born there."""
        cgroup, self.has_joined = self._cgroup, True
        if idle:
            cgroup.make_idle()
        if self._launch.memory_mib is not None:
            cgroup.limit_memory(self._launch.memory_mib)
        cgroup.limit_cpus(self._cpus)
        cgroup.limit_processes()
        cgroup.make_freezer()
        self._throttle = None
        moved: set[int] = set()
        for _ in range(_MOST_ROUNDS):
            if not (pids := [p.pid for p in self._tree.members() if p.pid not in moved]):
                break
            for pid in pids:
                cgroup.add_process(pid)
            moved.update(pids)

    def throttle(self, cpus: float | None) -> None:
        """Allow the job this many CPUs' worth of time. None gives it back what it asked for."""
        if self.has_joined and self._cgroup.can_throttle and cpus != self._throttle:
            self._throttle, self._throttled_at = cpus, time.monotonic()
            self._cgroup.limit_cpus(self._cpus if cpus is None else cpus)
