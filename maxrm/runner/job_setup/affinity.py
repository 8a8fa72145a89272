"""Keeps a job's threads on as many CPUs as it asked for, and moves them to better ones."""

import os
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from maxrm.runner.job_setup.cpu_claims import CpuClaims, CpuLoad, host_cpus
from maxrm.runner.process_tree import ProcessTree, threads_of
from maxrm.system.linux import libc
from maxrm.system.linux.proc import Process

_REVIEW_S = 0.9  # a little under the time between two samples of a job


class _Ticks(NamedTuple):
    """One CPU's counters in /proc/stat."""

    normal: int
    nice: int
    idle: int


class _CpuSample(NamedTuple):
    at: float
    job_cpu_s: float
    ticks: dict[int, _Ticks]


class Affinity:
    """The CPUs of one attempt. With a `count` of None the job may use all, and nothing is done."""

    def __init__(self, tree: ProcessTree, count: int | None) -> None:
        self._tree = tree
        self._count = count
        self._all = host_cpus().keys()
        self._claims = CpuClaims(host_cpus())
        self._cpus: frozenset[int] = frozenset()  # where its threads are, even while it is frozen
        self._reading: _CpuSample | None = None

    def claim(self) -> None:
        """Choose the CPUs of a job that is about to start or to be thawed."""
        if self._count is None:
            return
        before = self._cpus
        # The kernel has just woken this process on the CPU that it found least busy.
        self._claims.take(self._count, before or (libc.current_cpu(),))
        self._cpus = self._claims.held or before
        if before and self._cpus != before:
            self._rebind_threads(self._tree.members())

    def release(self) -> None:
        """Let other jobs have the CPUs of a job that is frozen or has ended."""
        self._claims.release()
        self._reading = None

    @contextmanager
    def inherited(self) -> Iterator[None]:
        """A process that the calling thread starts during the block inherits the job's CPUs."""
        if not self._confined:
            yield
            return
        _set(0, self._cpus)
        try:
            yield
        finally:
            _set(0, self._all)

    def confine_restored(self, members: list[Process]) -> None:
        """Set every thread of a job that was just restored, and is still frozen."""
        self.claim()
        for thread in threads_of(members):
            _set(thread, self._cpus or self._all)
        self.release()

    @contextmanager
    def lifted(self) -> Iterator[None]:
        """Let the threads of a frozen or dying job use any CPU meanwhile.

        A dump and an exit both need those threads to run, and a guest's hardly do on a CPU that
        the owner is using.
        """
        masks = _masks(self._tree.members()) if self._confined else {}
        for thread in masks:
            _set(thread, self._all)
        try:
            yield
        finally:
            for thread, mask in masks.items():
                _set(thread, mask)

    def lift(self, members: list[Process]) -> None:
        """Let these processes use any CPU from now on."""
        if self._confined:
            for thread in threads_of(members):
                _set(thread, self._all)

    def review(self, members: list[Process], job_cpu_s: float, guest: bool) -> None:
        """Move a running job to better CPUs, if there are any. Call it with each sample."""
        before, now = self._reading, time.monotonic()
        if not self._claims.held or (before and now - before.at < _REVIEW_S):
            return
        self._reading = _CpuSample(now, job_cpu_s, _read_ticks())
        loads = _loads(before.ticks, self._reading.ticks) if before else {}
        if before:
            own_use = (job_cpu_s - before.job_cpu_s) / (now - before.at)
            self._claims.avoid_other_work(loads, own_use)
        if self._claims.held == self._cpus:
            self._claims.spread_out(loads, guest)
        if self._claims.held != self._cpus:
            self._cpus, self._reading = self._claims.held, None
        if self._confined:
            self._rebind_threads(members)

    @property
    def _confined(self) -> bool:
        return 0 < len(self._cpus) < len(self._all)

    def _rebind_threads(self, members: list[Process]) -> None:
        """Bring back the threads that are bound to other CPUs than the job's.

        A program's own binding stands if it is within the job's CPUs. So does one to more CPUs
        than the job has, since the kernel then finds the free ones.
        """
        for thread, mask in _masks(members).items():
            if len(mask) <= len(self._cpus) and not mask <= self._cpus:
                _set(thread, self._cpus)


def _set(thread: int, cpus: Collection[int]) -> None:
    with suppress(OSError):  # the thread has ended, or the CPUs have been taken offline
        os.sched_setaffinity(thread, cpus)


def _masks(members: list[Process]) -> dict[int, set[int]]:
    masks = {}
    for thread in threads_of(members):
        with suppress(OSError):
            masks[thread] = os.sched_getaffinity(thread)
    return masks


def _read_ticks() -> dict[int, _Ticks]:
    ticks = {}
    with suppress(OSError, ValueError), open("/proc/stat", "rb") as file:
        file.readline()  # the sum of all CPUs
        while (line := file.readline()).startswith(b"cpu"):
            cpu, user, nice, system, idle, iowait, *_ = map(int, line[3:].split())
            ticks[cpu] = _Ticks(user + system, nice, idle + iowait)
    return ticks


def _loads(before: dict[int, _Ticks], after: dict[int, _Ticks]) -> dict[int, CpuLoad]:
    loads = {}
    for cpu in before.keys() & after.keys():
        normal, nice, idle = (new - old for new, old in zip(after[cpu], before[cpu], strict=True))
        if (span := normal + nice + idle) > 0:
            loads[cpu] = CpuLoad((normal + nice) / span, normal / span)
    return loads
