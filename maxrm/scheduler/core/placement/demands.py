"""Builds the Demand, which is what constraints, terms and priorities see of a job."""

from collections.abc import Collection

from msgspec.structs import replace

from maxrm.model.cpus import CpuNeeds
from maxrm.model.spec import JobSpec
from maxrm.scheduler.core.accounting.estimates import UNKNOWN_RUN_S, Experience, remaining_s
from maxrm.scheduler.core.accounting.fair_share import MANY_JOBS, FairShares
from maxrm.scheduler.core.placement.image_choice import best_image
from maxrm.scheduler.core.policy import Demand
from maxrm.scheduler.core.state.jobs import Job, KeptImage, Submission, kind_of
from maxrm.scheduler.core.state.lanes import Lane
from maxrm.scheduler.core.state.leader import LeaderState

_START_FAILURES_TO_AVOID = 3


def should_be_movable(core: LeaderState, spec: JobSpec) -> bool:
    """Whether the job is to be movable on a host that can checkpoint."""
    if spec.gpus or spec.host_count > 1 or (spec.interactive and spec.interactive.x11):
        return False
    if spec.movable is not None:
        return spec.movable
    if spec.interactive:
        return spec.interactive.detached
    if spec.checkpoint_signal:
        return False
    return len(core.hosts) > 1 or bool(spec.checkpoint_every_s)


def demand_of(
    core: LeaderState,
    submission: Submission,
    job: Job,
    lane: Lane | None = None,
    shares: FairShares | None = None,
) -> Demand:
    """Describe a job. Without `shares` the result can place the job, but cannot rank it."""
    spec, user, now = submission.spec, submission.user, core.now.wall
    kind = lane.kind if lane else kind_of(spec)
    queue, experience = core.queue(spec.queue), core.state.part(Experience)
    run_s, memory_mib = experience.expect(user, kind, spec, core.policy(queue).learns)
    queued_at = max(submission.submitted_at, spec.start_at or 0)
    waited_s = max(now - queued_at, 0)
    if job.attempts:
        queued_at = job.attempts[-1].ended_at or now
        if run_s is not None:  # an interrupted attempt gives a lower bound on the run time
            cut_s = [a.ran_s * a.speed for a in job.attempts if a.outcome in ("evicted", "lost")]
            run_s = max(run_s, 2 * max(cut_s, default=0))
    demand = Demand(
        spec=spec,
        user=user,
        number=job.number,
        now=now,
        waited_s=waited_s,
        queued_s=max(now - queued_at, 0),
        expected_run_s=remaining_s(
            UNKNOWN_RUN_S if run_s is None else run_s, job.saved_s, spec.time_limit_s
        ),
        run_time_known=run_s is not None,
        expected_memory_mib=memory_mib,
        movable=should_be_movable(core, spec),
        queue_hosts=queue.hosts,
        avoid=_hosts_to_avoid(core, job, user),
    )
    if job.images:
        require_restore(core, demand, job, best_image(core, job))
        demand.expected_memory_mib = max([memory_mib, *(a.peak_memory_mib for a in job.attempts)])
    if demand.movable and experience.unmovable:
        demand.likely_unmovable = (user, kind) in experience.unmovable
    if (
        core.migration.queued_moves
        and job.phase == "queued"
        and (queued_move := core.migration.queued_moves.get(job.id))
    ):
        if queued_move.wanted_host:
            demand.spec = replace(spec, host=queued_move.wanted_host)
        elif not spec.host:
            demand.avoid = {*demand.avoid, queued_move.left}
    if shares:
        demand.fair_share = shares.of(submission)
        demand.unserved_s = max(now - lane.first_since, 0) if lane else 0.0
        demand.aged_s = demand.waited_s
        if core.state.unfinished[user] >= MANY_JOBS:
            # If all of a user's jobs aged, the oldest large batch would get the whole pool.
            demand.aged_s = min(demand.waited_s, max(now - core.use.last_start.get(user, 0), 0))
            demand.crowds_others = shares.someone_is_left_out
    return demand


def require_restore(core: LeaderState, demand: Demand, job: Job, kept: KeptImage) -> None:
    """Make the demand that of a job which is to go on from this image."""
    demand.image_from, demand.movable = core.state.ledger.facts.get(kept.made_on), True
    if needs := kept.image.cpu:
        demand.cpu_needs = needs if job.cpu_baseline else replace(needs, baseline="")
    elif demand.image_from:  # CRIU restores an image of release 0.1.0 only with the same registers
        demand.cpu_needs = CpuNeeds(demand.image_from.cpu_flags, fixed_registers=True)


def _hosts_to_avoid(core: LeaderState, job: Job, user: str) -> Collection[str]:
    unreachable, start_failures = (
        core.runners.unreachable.get(user),
        core.backoff.start_failures.get(job.number),
    )
    paused = core.backoff.paused_hosts.get(job.id, ()) if core.backoff.paused_hosts else ()
    if not (unreachable or start_failures or paused):
        return job.avoid
    # An array avoids a host that keeps failing to start its tasks, as long as others run them.
    failing = [
        host for host, count in (start_failures or {}).items() if count >= _START_FAILURES_TO_AVOID
    ]
    working = (
        start_failures
        and 0 in start_failures.values()
        and core.state.submissions[job.number].placed()
    )
    return {*job.avoid, *paused, *(unreachable or ()), *(failing if working else ())}
