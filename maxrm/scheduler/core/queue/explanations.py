"""Explains why a job waits, by the same rules as a scheduling pass. It changes nothing."""

from maxrm.model.errors import Refused
from maxrm.model.jobs import Explanation, Placement
from maxrm.model.units import format_moment
from maxrm.scheduler.core.accounting.fair_share import FairShares
from maxrm.scheduler.core.accounting.limits import limit_reached, over_soft_limit
from maxrm.scheduler.core.execution.clusters import cluster_reason
from maxrm.scheduler.core.migration.migration_cost import expected_stay_s
from maxrm.scheduler.core.migration.restore_failures import how_to_start_afresh
from maxrm.scheduler.core.placement import constraints
from maxrm.scheduler.core.placement.backfill import earliest_resource, earliest_room
from maxrm.scheduler.core.placement.demands import demand_of
from maxrm.scheduler.core.placement.reasons import obstacles
from maxrm.scheduler.core.placement.refusals import refuse_impossible
from maxrm.scheduler.core.placement.selection import filter_hosts, place
from maxrm.scheduler.core.policy import Demand
from maxrm.scheduler.core.reconciliation import absent_images
from maxrm.scheduler.core.state.jobs import Job, Submission
from maxrm.scheduler.core.state.leader import LeaderState


def deferral_reason(submission: Submission, now: float) -> str:
    start_at, ids = submission.spec.start_at, submission.awaited()
    if start_at and start_at > now:
        return f"starts at {format_moment(start_at)}"
    more = f" and {len(ids) - 3} more" if len(ids) > 3 else ""
    return f"waits for job {', '.join(ids[:3])}{more}" if ids else ""


def placement_now(core: LeaderState, demand: Demand) -> Placement:
    policy = core.policy(core.queue(demand.spec.queue))
    rules = (*constraints.ELIGIBLE, *policy.constraints, *constraints.ROOM)
    return place(demand, core.hosts, rules, policy.terms)


def queue_reason(
    core: LeaderState, submission: Submission, job: Job, placement: Placement | None = None
) -> str:
    if reason := limit_reached(core, submission):
        return reason
    if job.images and (reason := absent_images.reason_to_wait(core, job)):
        return reason
    if submission.spec.cluster:
        return cluster_reason(core, submission.user, submission.spec.cluster)
    demand = demand_of(core, submission, job)
    placement = placement or placement_now(core, demand)
    if not placement.best:
        try:
            refuse_impossible(demand, core.hosts)
        except Refused as refusal:  # the pool has changed since it was submitted
            if not submission.spec.overflow:
                return f"{refusal}; edit or cancel it"
        wanted = "hosts" if demand.spec.host_count > 1 else "a host"
        reason = f"waits for {wanted}: {obstacles(core, demand, placement)}"
        if job.images and not placement.removed.keys().isdisjoint({"passed_over", "can_restore"}):
            reason += f"; its image is kept, and {how_to_start_afresh(job)}"
        return reason
    if over_soft_limit(core, submission):
        return f"{submission.user} is over their soft limit, so others go first"
    return "jobs that are ahead of it go first"


def explain_waiting(core: LeaderState, submission: Submission, job: Job, id: str) -> Explanation:
    shares = FairShares(core.state, core.use, core.config, core.now.wall)
    is_in_line = job.phase == "queued" and not submission.gated
    lane = core.state.waiting.lane_of(submission, job) if is_in_line else None
    demand = demand_of(core, submission, job, lane, shares)
    placement, start_at = placement_now(core, demand), None
    if job.phase == "held":
        summary = f"{job.reason or 'it was submitted on hold'}; 'maxrm release {id}' lets it go"
    elif submission.gated:
        summary = deferral_reason(submission, core.now.wall)
        start_at = None if submission.awaited() else submission.spec.start_at
    else:
        summary = queue_reason(core, submission, job, placement)
        summary += f" (before: {job.reason})" if job.reason else ""
        if not (job.images and absent_images.reason_to_wait(core, job)):
            start_at = expected_start_at(core, demand, _cpu_s_ahead(core, submission, job))
    priorities = core.policy(core.queue(demand.spec.queue)).priorities
    return Explanation(
        job=id,
        state="held" if job.phase == "held" else "deferred" if submission.gated else "queued",
        summary=summary,
        placement=None if submission.spec.cluster else placement,
        priority={rule.__name__: weight * rule(demand) for rule, weight in priorities.items()},
        expected_run_s=demand.expected_run_s if demand.run_time_known else None,
        expected_start_at=None if submission.spec.cluster else start_at,
    )


def _cpu_s_ahead(core: LeaderState, submission: Submission, job: Job) -> float:
    """The work of the same user's older waiting jobs; other users' turns cannot be foreseen."""
    cpu_s, place = 0.0, (job.number, job.task or 0)
    for lane in core.state.waiting.window():
        first = lane.first()
        if lane.user == submission.user and first.number <= job.number:
            demand = demand_of(core, core.state.submissions[first.number], first, lane)
            older = sum((j.number, j.task or 0) < place for j in lane.jobs.values())
            cpu_s += older * demand.spec.total_cpus * demand.expected_run_s
    return cpu_s


def expected_start_at(core: LeaderState, demand: Demand, cpu_s_ahead: float = 0.0) -> float | None:
    """Estimate when a vacant host will have room, or else when an owner will leave."""
    eligible = filter_hosts(demand, core.hosts, constraints.ELIGIBLE)
    if holds := earliest_room(core, demand, eligible):
        resources = (earliest_resource(core, demand, name) for name in demand.spec.uses)
        in_s = max([holds[0].in_s, *(hold.in_s for hold in resources)])
        return demand.now + in_s + cpu_s_ahead / float(core.hosts.cpus[eligible].sum())
    occupied = filter_hosts(demand, core.hosts, constraints.INTERACTIVE_FALLBACK).nonzero()[0][:200]
    hosts = [core.hosts.rows[row] for row in occupied]
    stays_s = [expected_stay_s(host) for host in hosts if host.sample.owner == "present"]
    return demand.now + min(stays_s) if stays_s else None
