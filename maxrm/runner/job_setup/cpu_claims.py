"""Shares out a host's CPUs among the jobs of all users and pools, with no service in between.

A job claims a CPU by binding an abstract socket that is named after it. The kernel gives a name to
one process at a time, whoever its user is, and frees it when that process dies. Each CPU has
numbered levels. The first job on a CPU holds level 0, and a job takes level 1 only if it finds
level 0 of every CPU taken, as happens on a host that declares more CPUs than it has.
"""

import _socket  # the plain sockets cost a short job less than those of `socket`
import errno
import os
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from itertools import chain, product
from typing import NamedTuple

_MAX_LEVELS = 1024
_BUSY = 0.5  # the share of a CPU's time from which it counts as being in use


class CpuLoad(NamedTuple):
    """The shares of a CPU's recent time for which it was in use."""

    total: float
    normal: float  # by the kernel and by processes that are not nice, so not by guests


class _Claim(NamedTuple):
    level: int
    name: _socket.socket


@cache
def host_cpus() -> dict[int, int]:
    """The CPUs that jobs may use, each with its place among the hyperthreads of its core."""
    return number_hyperthreads(os.sched_getaffinity(0))


def number_hyperthreads(
    cpus: Iterable[int], folder: str = "/sys/devices/system/cpu"
) -> dict[int, int]:
    """Number the CPUs of each core from 0. The result lists the first CPU of every core first."""
    cores: dict[str, list[int]] = {}
    for cpu in sorted(cpus):
        try:
            with open(f"{folder}/cpu{cpu}/topology/thread_siblings_list") as file:
                siblings = file.read()
        except OSError:
            siblings = str(cpu)
        cores.setdefault(siblings, []).append(cpu)
    places = sorted((place, cpu) for core in cores.values() for place, cpu in enumerate(core))
    return {cpu: place for place, cpu in places}


class CpuClaims:
    """The CPUs that one job holds. `cpus` is the result of `host_cpus`."""

    def __init__(self, cpus: Mapping[int, int], prefix: str = "maxrm-cpu") -> None:
        self._cpus = cpus
        self._prefix = prefix
        self._claims: dict[int, _Claim] = {}  # the oldest first

    @property
    def held(self) -> frozenset[int]:
        return frozenset(self._claims)

    def take(self, count: int, preferred: Collection[int] = ()) -> None:
        """Claim the CPUs that have the fewest jobs, and use whole cores before hyperthreads.

        Among equals, those in `preferred` come first. If names cannot be bound, none is held.
        """
        order = sorted(self._cpus, key=lambda cpu: (self._cpus[cpu], cpu not in preferred))
        places: Iterable[tuple[int, int]] = ((n, cpu) for n in range(_MAX_LEVELS) for cpu in order)
        if count == 1 and len(preferred) == 1 and self._cpus.keys() >= set(preferred):
            # With no CPU free, a job that stays where it is starts sooner. `spread_out` follows.
            (here,) = preferred
            places = chain(product([0], order), ((n, here) for n in range(1, _MAX_LEVELS)))
        free = (place for place in places if place[1] not in self._claims)
        for _ in range(min(count, len(order))):
            if self._claim_first(free) is None:
                self.release()
                return

    def release(self) -> None:
        while self._claims:
            self._claims.popitem()[1].name.close()

    def spread_out(self, loads: Mapping[int, CpuLoad], guest: bool) -> None:
        """Leave shared CPUs and shared cores for those that other jobs have freed."""
        idle = self._idle(loads)
        # A guest is better off with half a CPU than with what the owner's work leaves of one.
        taken = {cpu for cpu, load in loads.items() if guest and load.normal >= _BUSY}
        for cpu, claim in list(self._claims.items()):
            if claim.level:
                others = [c for c in self._cpus if c not in self._claims and c not in taken]
                self._swap(cpu, [cpu, *others], claim.level)
            elif place := self._cpus[cpu]:
                self._swap(cpu, [other for other in idle if self._cpus[other] < place])

    def avoid_other_work(self, loads: Mapping[int, CpuLoad], own_use: float) -> None:
        """Trade a CPU that is used by something else, such as the owner's work, for an idle one.

        `own_use` is how many CPUs the job itself kept busy while `loads` were measured.
        """
        held = {cpu: loads[cpu] for cpu in self._claims if cpu in loads}
        if sum(load.total for load in held.values()) - own_use >= _BUSY:
            # Where the loads look alike, the oldest claim goes, so that each is tried in turn.
            busiest = max(held, key=lambda cpu: round(held[cpu].normal * 4))
            self._swap(busiest, self._idle(loads))

    def _idle(self, loads: Mapping[int, CpuLoad]) -> list[int]:
        free = (cpu for cpu in self._cpus if cpu in loads and cpu not in self._claims)
        return [cpu for cpu in free if loads[cpu].total < _BUSY]

    def _swap(self, cpu: int, candidates: Iterable[int], below_level: int = 1) -> None:
        old = self._claims[cpu]
        gained = self._claim_first(product(range(below_level), candidates))
        if gained is None:
            return
        old.name.close()
        if gained != cpu:
            del self._claims[cpu]

    def _claim_first(self, places: Iterable[tuple[int, int]]) -> int | None:
        """Claim the first of these pairs of a level and a CPU that is free, and return the CPU."""
        try:
            name = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
        except OSError:
            return None
        for level, cpu in places:
            try:
                name.bind(f"\0{self._prefix}-{cpu}-{level}")
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    break
            else:
                self._claims[cpu] = _Claim(level, name)
                return cpu
        name.close()
        return None
