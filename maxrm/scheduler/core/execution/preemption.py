"""Preempts jobs for urgent and interactive ones, and best-effort jobs for any other."""

from dataclasses import dataclass, field

import numpy as np

from maxrm.model.jobs import Placement
from maxrm.model.spec import JobSpec
from maxrm.scheduler.core.execution import members
from maxrm.scheduler.core.execution.links import send
from maxrm.scheduler.core.hosts import BoolArray, Host, HostTable
from maxrm.scheduler.core.placement import constraints
from maxrm.scheduler.core.placement.selection import filter_hosts, place
from maxrm.scheduler.core.policy import Constraint, Demand
from maxrm.scheduler.core.state.leader import LeaderState, Run
from maxrm.scheduler.core.state.records import SuspensionChanged
from maxrm.wire.messages.orders import SetPaused, StopAttempt

_HOSTS_LOOKED_AT = 50


@dataclass(frozen=True, slots=True)
class PreemptionPlan:
    host: Host
    suspend: list[Run]
    evict: list[Run]  # for their memory or GPUs; some may be on their way already


@dataclass(slots=True)
class Suspended:
    """The jobs that were suspended for others, and resume once their hosts have room."""

    jobs: set[str] = field(default_factory=set)


def rank(core: LeaderState, spec: JobSpec) -> int:
    """A job's rank for preemption. It preempts only jobs of a lower rank."""
    return 2 if spec.interactive else _queue_rank(core, spec.queue)


def _queue_rank(core: LeaderState, name: str | None) -> int:
    queue = core.queue(name)
    return 2 if queue.urgent else 0 if queue.best_effort else 1


def plan_preemption(
    core: LeaderState, demand: Demand, *more_rules: Constraint
) -> PreemptionPlan | None:
    """Find the host where the fewest jobs must be preempted."""
    hosts, own = core.hosts, rank(core, demand.spec)
    weaker = [cpus for name, cpus in hosts.batch_cpus.items() if _queue_rank(core, name) < own]
    if not weaker or demand.spec.host_count > 1 or demand.spec.exclusive:
        return None
    yielding = np.sum(weaker, axis=0)
    promising = (yielding > 0) & (yielding + hosts.free_cpus >= demand.spec.cpus)
    if not promising.any():
        return None
    policy = core.policy(core.queue(demand.spec.queue))
    rules = (*constraints.ELIGIBLE, *policy.constraints, *more_rules)
    rooms: list[PreemptionPlan] = []
    for row in (filter_hosts(demand, hosts, rules) & promising).nonzero()[0]:
        if room := _plan_on(core, demand, own, hosts.rows[row]):
            rooms.append(room)
        if len(rooms) == _HOSTS_LOOKED_AT:
            break
    return min(
        rooms,
        key=lambda room: (sum(not run.evicting for run in room.evict), len(room.suspend)),
        default=None,
    )


def placement_on(core: LeaderState, demand: Demand, room: PreemptionPlan) -> Placement:
    def preemption(job: Demand, hosts: HostTable) -> BoolArray:
        return hosts.named([room.host.name])

    policy = core.policy(core.queue(demand.spec.queue))
    rules = (*constraints.ELIGIBLE, *policy.constraints, preemption)
    return place(demand, core.hosts, rules, policy.terms)


def _plan_on(core: LeaderState, demand: Demand, own: int, host: Host) -> PreemptionPlan | None:
    spec, here = demand.spec, core.runs_on[host.name].values()
    spared = spec.interactive and spec.interactive.inside
    weaker = [
        run
        for run in here
        if rank(core, run.submission.spec) < own
        and run.job.phase != "starting"
        and run.link.clock is not None
        and run.job.id not in core.migration.moves
        and run.job.id != spared
        and not run.members
    ]
    weaker.sort(key=lambda run: (not run.evicting, rank(core, run.submission.spec), -run.since))
    cpus = _idle_cpus(core, host)
    memory_mib = core.hosts.free_memory_mib[host.row] - (spec.memory_mib or 0)
    gpu_mib = spec.gpu_memory_mib or 0
    gpus = len(host.free_gpus(gpu_mib)) - spec.gpus
    big_enough = {n for n, gpu in enumerate(host.facts.gpus) if gpu.memory_mib >= gpu_mib}
    room = PreemptionPlan(host, [], [])
    for run in weaker:
        needed = spec.memory_mib and memory_mib < 0 and max(run.memory_mib, run.peak_memory_mib)
        its_gpus = len(big_enough.intersection(run.gpus))
        if (needed or (gpus < 0 and its_gpus)) and _may_evict(core, run):
            room.evict.append(run)
            memory_mib += max(run.memory_mib, run.peak_memory_mib)
            gpus += its_gpus
            cpus += 0 if run.job.preempted else run.cpus
    for run in weaker:
        if cpus < spec.cpus and not run.job.preempted and run not in room.evict:
            room.suspend.append(run)
            cpus += run.cpus
    fits = cpus >= spec.cpus and gpus >= 0 and (memory_mib >= 0 or not spec.memory_mib)
    if not (room.suspend or room.evict or spec.interactive):
        # If CPUs are free, the job lacks only its estimated memory, which justifies no preemption.
        fits = fits and core.hosts.free_cpus[host.row] < spec.cpus
    return room if fits and not (spec.interactive and spec.gpus and room.evict) else None


def _may_evict(core: LeaderState, run: Run) -> bool:
    """Whether eviction loses no work, or the job accepted the loss by its choice of queue."""
    spec = run.submission.spec
    saves = run.can_be_dumped and not run.job.checkpoint_problem
    return saves or bool(spec.checkpoint_signal) or (rank(core, spec) == 0 and spec.restart)


def _idle_cpus(core: LeaderState, host: Host) -> float:
    """The free CPUs and those of suspended jobs, which stay allocated so that they can resume."""
    stopped = sum(run.cpus for run in core.runs_on[host.name].values() if run.job.preempted)
    return float(core.hosts.free_cpus[host.row]) + stopped


def evict(core: LeaderState, run: Run, why: str) -> None:
    if run.evicting:
        return
    for each in run.on_each_host:
        each.evicting = True
    members.pause_or_resume(core, run)  # a paused member could not save its state
    for each in run.on_each_host:
        if each.sent or not each.members:
            send(core, each.link, StopAttempt(*each.key, "evicted"))
    core.log(f"job {run.job.id} must leave {run.link.host}: {why}")


def preempt(core: LeaderState, room: PreemptionPlan, for_job: str) -> None:
    for run in room.evict:
        evict(core, run, f"job {for_job} needs its room")
    for run in room.suspend:
        core.record(SuspensionChanged(run.job.id, f"preempted by job {for_job}", preempted=True))
        core.memory(Suspended).jobs.add(run.job.id)
        send(core, run.link, SetPaused(*run.key, True))


def resume_preempted(core: LeaderState) -> None:
    suspended = core.memory(Suspended).jobs
    if not suspended:
        return
    stopped = [run for id in suspended if (run := core.runs.get(id)) and run.job.preempted]
    suspended.clear()
    for run in sorted(stopped, key=lambda run: (run.since, run.key)):
        host = core.hosts.by_name.get(run.link.host)
        if run.job.id in core.migration.moves or (host and _idle_cpus(core, host) < run.cpus):
            suspended.add(run.job.id)
        else:
            core.record(SuspensionChanged(run.job.id, run.frozen_because()))
            send(core, run.link, SetPaused(*run.key, False))
