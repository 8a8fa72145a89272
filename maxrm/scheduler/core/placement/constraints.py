"""Constraints: the rules that say which hosts a job may go to.

A constraint takes a job and the host table. It returns a mask of the hosts that it allows, or None
if it does not apply to the job. `maxrm why` shows its name, so released names never change.

To add one:

1. Write the function here. `min_speed` is an example that reads a column of `HostTable`, and `tag`
   one that tests each host's settings.
2. List it in one of the groups at the end of this file, or else in a `Policy.constraints`. A rule
   of ELIGIBLE or ROOM binds interactive jobs only if it is in INTERACTIVE_FALLBACK too.
3. Give it words for the user: in `refusals.py` if it is part of LASTING, or else in `reasons.py`.
   The desktop program has its own, in `_RULED_OUT` of `maxrm/gui/submit/placement.py`.
4. If it reads a new field of `JobSpec`, add that to `_shape` in `../state/lanes.py`. Otherwise
   jobs that differ only in that field would wait behind each other. docs/architecture.md lists the
   other places for a new field.
"""

from copy import copy

import numpy as np
from msgspec.structs import asdict, replace

from maxrm.model.hosts import HostFacts
from maxrm.model.spec import JobSpec
from maxrm.scheduler.core.hosts import BoolArray, Host, HostTable
from maxrm.scheduler.core.placement.reservation_filter import reserved
from maxrm.scheduler.core.policy import Constraint, Demand

_SAME_ARCH = {"amd64": "x86_64", "x64": "x86_64", "arm64": "aarch64"}


def host(job: Demand, hosts: HostTable) -> BoolArray | None:
    return hosts.named([job.spec.host]) if job.spec.host else None


def exclude(job: Demand, hosts: HostTable) -> BoolArray | None:
    return ~hosts.named(job.spec.exclude) if job.spec.exclude else None


def tag(job: Demand, hosts: HostTable) -> BoolArray | None:
    if not job.spec.tags:
        return None
    wanted = frozenset(tag.lower() for tag in job.spec.tags)
    return hosts.where(("tags", wanted), lambda host: wanted.issubset(host.config.tags))


def queue(job: Demand, hosts: HostTable) -> BoolArray | None:
    return named_or_tagged(hosts, job.queue_hosts) if job.queue_hosts else None


def named_or_tagged(hosts: HostTable, listed: tuple[str, ...]) -> BoolArray:
    words = {word.lower() for word in listed}
    return hosts.where(
        ("queue", listed),
        lambda host: not words.isdisjoint((host.name.lower(), *host.config.tags)),
    )


def os(job: Demand, hosts: HostTable) -> BoolArray | None:
    wanted = job.spec.os
    if wanted is None or wanted.lower() == "any":
        return None
    return hosts.where(("os", wanted), lambda host: _runs(host.facts, wanted))


def _runs(facts: HostFacts, wanted: str) -> bool:
    """`linux`, `debian`, `Debian 12` and `linux debian 12` all name Linux, release Debian 12.4."""
    words, system = " ".join(wanted.lower().split()), f" {facts.os} {facts.release} ".lower()
    return not facts.os or f" {words} " in system or f" {words}." in system


def arch(job: Demand, hosts: HostTable) -> BoolArray | None:
    wanted = _arch(job.spec.arch or "any")
    if wanted == "any":
        return None
    return hosts.where(("arch", wanted), lambda host: _arch(host.facts.arch) in (wanted, ""))


def _arch(name: str) -> str:
    return _SAME_ARCH.get(name.lower(), name.lower())


def cpus(job: Demand, hosts: HostTable) -> BoolArray:
    return hosts.cpus >= job.spec.cpus


def memory(job: Demand, hosts: HostTable) -> BoolArray | None:
    return hosts.memory_mib >= job.spec.memory_mib if job.spec.memory_mib else None


def min_speed(job: Demand, hosts: HostTable) -> BoolArray | None:
    return hosts.speed >= job.spec.min_speed if job.spec.min_speed else None


def gpus(job: Demand, hosts: HostTable) -> BoolArray | None:
    return hosts.gpus >= job.spec.gpus if job.spec.gpus else None


def gpu_memory(job: Demand, hosts: HostTable) -> BoolArray | None:
    size, count = job.spec.gpu_memory_mib, job.spec.gpus
    if not size:
        return None
    return hosts.where(
        ("gpu_memory", size, count),
        lambda host: sum(gpu.memory_mib >= size for gpu in host.facts.gpus) >= count,
    )


def alternatives(job: Demand, hosts: HostTable) -> BoolArray | None:
    if not job.spec.alternatives:
        return None
    masks = []
    for each in job.spec.alternatives:
        named = hosts.by_lower_name.get((each.host or "").lower())
        needs = asdict(replace(each, host=named.name) if named else each)
        part = copy(job)
        part.spec, part.queue_hosts = JobSpec(command=(), **needs), ()
        masks.append(_lasting(part, hosts))
    either: BoolArray = np.logical_or.reduce(masks)
    return either


def passed_over(job: Demand, hosts: HostTable) -> BoolArray | None:
    """Leave out the hosts that the job avoids, such as those that failed to start it."""
    return ~hosts.named(job.avoid) if job.avoid else None


def can_restore(job: Demand, hosts: HostTable) -> BoolArray | None:
    """An image needs the same OS and architecture, and a CPU that meets its `CpuNeeds`."""
    source, needs = job.image_from, job.cpu_needs
    if source is None:
        return None

    def compatible(host: Host) -> bool:
        facts = host.facts
        same_system = (facts.os, facts.arch) == (source.os, source.arch)
        return same_system and not (needs and needs.objection(facts.cpu_flags))

    key = ("image", source.os, source.arch, needs)
    return hosts.where(key, compatible) & hosts.can_checkpoint


def can_checkpoint(job: Demand, hosts: HostTable) -> BoolArray | None:
    """A job that asks to be movable waits for a host that allows it, if it could use one."""
    if not job.movable:
        return None
    if job.spec.movable and (able := hosts.can_checkpoint & _lasting(job, hosts)).any():
        return able
    return hosts.probed


def _lasting(job: Demand, hosts: HostTable) -> BoolArray:
    masks = [mask for rule in LASTING if (mask := rule(job, hosts)) is not None]
    every: BoolArray = np.logical_and.reduce(masks)
    return every


def down(job: Demand, hosts: HostTable) -> BoolArray:
    return hosts.up


def drained(job: Demand, hosts: HostTable) -> BoolArray:
    return hosts.open


def owner(job: Demand, hosts: HostTable) -> BoolArray:
    """The owner must be known to be away, unless the job is their own and pinned to their host."""
    pinned = hosts.by_name.get(job.spec.host or "")
    return hosts.unclaimed if pinned and pinned.config.owner == job.user else hosts.vacant


def owner_expected(job: Demand, hosts: HostTable) -> BoolArray | None:
    """A job that an owner's return would kill avoids hosts whose owner is likely to return.

    The risk that it accepts grows as it waits, so it does not wait for ever.
    """
    spec = job.spec
    is_ended = spec.gpus or (spec.host_count > 1 and spec.restart)
    at_stake = is_ended and not spec.checkpoint_signal and job.run_time_known
    in_a_hurry = spec.interactive or spec.host or spec.deadline
    if not at_stake or in_a_hurry or not hosts.knows_rhythm:
        return None
    in_all = min(_BEARABLE_RISK + job.queued_s / _ANY_RISK_AFTER_S, 1.0)
    bearable: float = 1 - (1 - in_all) ** (1 / spec.host_count)  # any one owner ends the whole job
    return hosts.return_probability(within_s=job.expected_run_s / hosts.speed) <= bearable


_BEARABLE_RISK = 0.2
_ANY_RISK_AFTER_S = 7 * 86_400


def claimed(job: Demand, hosts: HostTable) -> BoolArray:
    return hosts.unclaimed


def free_cpus(job: Demand, hosts: HostTable) -> BoolArray:
    enough: BoolArray = hosts.free_cpus >= job.spec.cpus
    if job.spec.exclusive:
        enough[hosts.jobs > 0] = False
    return enough


def free_memory(job: Demand, hosts: HostTable) -> BoolArray | None:
    """A job whose memory is only an estimate can always start on a host that has no other job."""
    if not job.expected_memory_mib:
        return None
    enough: BoolArray = hosts.free_memory_mib >= job.expected_memory_mib
    return enough if job.spec.memory_mib else enough | (hosts.jobs == 0)


def free_gpus(job: Demand, hosts: HostTable) -> BoolArray | None:
    if not job.spec.gpus:
        return None
    enough: BoolArray = hosts.free_gpus >= job.spec.gpus
    for row in np.flatnonzero(enough) if job.spec.gpu_memory_mib else ():
        enough[row] = len(hosts.rows[row].free_gpus(job.spec.gpu_memory_mib or 0)) >= job.spec.gpus
    return enough


# The groups. Rules apply in this order, and `why` blames the first one that removes a host.
# What the pool file alone decides.
DECLARED: tuple[Constraint, ...] = (host, exclude, tag, queue)
# What can be checked before a host has been measured.
NAMED = (*DECLARED, os, arch)
# What does not change with time. A job that no host passes these for is refused when submitted.
LASTING = (*NAMED, cpus, memory, min_speed, gpus, gpu_memory, alternatives)
# The hosts that are up, and that could start or restore the job.
USABLE = (*LASTING, passed_over, down, can_restore, can_checkpoint)
# Those of them that no admin, reservation or owner keeps from it now.
ELIGIBLE = (*USABLE, drained, reserved, owner)
# Whether a host has room. Only these can be cured by preemption, or by waiting for jobs to end.
ROOM: tuple[Constraint, ...] = (free_cpus, free_memory, free_gpus)
# The last resort of an interactive job: beside an owner, or on CPUs that are taken.
INTERACTIVE_FALLBACK = (*USABLE, drained, reserved, claimed, free_memory, free_gpus)
