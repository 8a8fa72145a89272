"""Starts interactive jobs at once or fails them at once. Only a detached one may queue later."""

from collections.abc import Callable

from maxrm.model.errors import Refused
from maxrm.scheduler.core.execution import preemption, runs
from maxrm.scheduler.core.placement import constraints
from maxrm.scheduler.core.placement.demands import demand_of
from maxrm.scheduler.core.placement.reasons import obstacles
from maxrm.scheduler.core.placement.selection import place
from maxrm.scheduler.core.policy import Demand
from maxrm.scheduler.core.state.jobs import Job
from maxrm.scheduler.core.state.leader import LeaderState, Run
from maxrm.scheduler.core.state.records import JobDetached, WaitingJobsChanged
from maxrm.wire.messages.orders import Presence


def plan_start(core: LeaderState, demand: Demand) -> Callable[[Job], None]:
    """Find a free host, or else one where batch jobs can be preempted, or else an occupied one.

    Nothing changes until the returned function is called. Raises Refused if there is no host at
    all.
    """
    hosts, policy = core.hosts, core.policy(core.queue(demand.spec.queue))
    eligible = (*constraints.ELIGIBLE, *policy.constraints)
    placement = place(demand, hosts, (*eligible, *constraints.ROOM), policy.terms)
    room = None if placement.best else preemption.plan_preemption(core, demand)
    if room:
        placement = preemption.placement_on(core, demand, room)
    if not placement.best:
        occupied = (*constraints.INTERACTIVE_FALLBACK, *policy.constraints)
        placement = place(demand, hosts, occupied, policy.terms)
    if not placement.best:
        raise Refused(
            f"no host can take it now: {obstacles(core, demand, placement)}; "
            "'maxrm submit' would wait for one"
        )

    def start(job: Job) -> None:
        if room:
            preemption.preempt(core, room, job.id)
        runs.start(core, job, demand, hosts.by_name[placement.best[0].host], placement)

    return start


def start_now_or_fail(core: LeaderState, job: Job) -> None:
    """Try another host for an interactive job that one host could not start."""
    try:
        start = plan_start(core, demand_of(core, core.state.submissions[job.number], job))
    except Refused as refusal:
        reason = job.reason or str(refusal)
        core.record(WaitingJobsChanged(job.number, ("queued",), "failed", reason, core.now.wall))
    else:
        start(job)


def note_presence(core: LeaderState, run: Run, presence: Presence) -> None:
    """Record that a job does without its client. While it is idle, others may have its CPUs."""
    if not run.submission.spec.interactive:
        return
    run.presence, core.state.touched[run.job.number] = presence, run.submission
    if presence and not run.job.detachable:
        core.record(JobDetached(run.job.id))
    host = core.hosts.by_name.get(run.link.host)
    is_limited = host and host.sample.lend_cpus is not None  # that limit counts idle guests too
    cpus = 0 if presence == "idle" and not is_limited else run.attempt.cpus
    if cpus != run.cpus:
        runs.count(core, run, -1)
        run.cpus, core.dirty = cpus, True
        runs.count(core, run, +1)
