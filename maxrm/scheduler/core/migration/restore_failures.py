"""What becomes of a job whose image could not be restored, by the kind of the failure.

| Kind | The image | The job |
|---|---|---|
| disk_full, over_cap, link_broken | is kept | tries other hosts, and this one after a pause |
| host_unfit, job_blocked, unknown | is kept | tries other hosts, and is held once none is left |
| image_corrupt, image_missing | loses that copy | goes on from another copy or an earlier image |
| file_changed | goes, unless this host may be the cause | goes on from an earlier image |
"""

from dataclasses import dataclass
from itertools import takewhile

from msgspec.structs import replace

from maxrm.model.failures import AGAINST_THE_COPY, NO_ROOM
from maxrm.scheduler.core.execution import images
from maxrm.scheduler.core.migration import moves
from maxrm.scheduler.core.placement import constraints
from maxrm.scheduler.core.placement.demands import demand_of
from maxrm.scheduler.core.placement.selection import filter_hosts
from maxrm.scheduler.core.policy import Constraint
from maxrm.scheduler.core.state.jobs import Job, KeptImage, Phase
from maxrm.scheduler.core.state.leader import LeaderState, Run
from maxrm.scheduler.core.state.records import HostsForgiven
from maxrm.wire.messages.orders import AttemptEnded

_MOST_UNFIT_HOSTS = 10  # each try copies the whole image
_MOST_FAILURES = 200  # in a row, since each one stays in the job's history
_FIRST_PAUSE_S = 5.0
_LONGEST_PAUSE_S = 3600.0
# A host that is down or taken now may still restore the image later.
_EVER_ABLE = (*constraints.LASTING, constraints.passed_over, constraints.can_restore)


@dataclass(frozen=True, slots=True)
class Disposition:
    """What follows for a job from the end of its attempt."""

    phase: Phase
    reason: str = ""
    keep_images: bool = False
    retry: bool = False
    avoid_host: bool = False


def how_to_start_afresh(job: Job) -> str:
    return f"'maxrm checkpoint --discard {job.id}' starts it from the beginning instead"


def has_other_hosts(core: LeaderState, run: Run, rules: tuple[Constraint, ...]) -> bool:
    """Whether a host that has not failed the job, and that its user can reach, meets the rules."""
    demand = demand_of(core, run.submission, run.job)
    unreachable = (
        core.runners.unreachable.get(run.link.user, ()) if constraints.down in rules else ()
    )
    demand.avoid = (*run.job.avoid, run.link.host, *unreachable)
    return bool(filter_hosts(demand, core.hosts, rules).sum() >= demand.spec.host_count)


def restore_failed(core: LeaderState, run: Run, ended: AttemptEnded) -> Disposition:
    job, host = run.job, run.link.host
    reason = f"its image could not be restored on {host}: {ended.detail}"
    kept = run.image and images.find_image(job, run.image.image.id)
    if kept and (ended.kind in NO_ROOM or ended.kind == "link_broken"):
        return try_later(core, run, reason)
    moves.note_problem(core, run, reason)
    if kept and ended.kind in AGAINST_THE_COPY:
        if run.sent:  # or else the copy failed on its way here, and its source has been blamed
            images.drop_bad_copy(core, job, kept.image.id, host)
        if images.find_image(job, kept.image.id):
            return try_later(core, run, reason, free_tries=1)
    elif kept and ended.kind == "file_changed" and _may_be_outdated(run, kept):
        if _wants_second_opinion(core, run, kept):
            images.replace_image(core, job, kept, replace(kept, differs_on=host))
            return try_later(core, run, reason)
        if job.images == (kept,) and not run.submission.spec.restart:
            return _hold(core, job, reason)
        images.fire(core, job, "files changed", [kept])
    elif kept:
        images.drop_spare_copy(core, job, kept, host)
        if len(job.avoid) + 1 < _MOST_UNFIT_HOSTS and has_other_hosts(core, run, _EVER_ABLE):
            return Disposition("queued", reason, keep_images=True, avoid_host=True)
        return _hold(core, job, reason)
    return _without_image(core, run, reason)


def _may_be_outdated(run: Run, kept: KeptImage) -> bool:
    """Whether a file that differs may really have changed, and is not just another on this host.

    That is certain on the host that made the image, and likely if the job ran on after the image.
    """
    job = run.job
    last = next((each for each in job.attempts[::-1] if each.started_at is not None), None)
    is_last_moment = kept == job.images[-1] and last and last.outcome == "checkpointed"
    return run.link.host == kept.made_on or not is_last_moment


def _wants_second_opinion(core: LeaderState, run: Run, kept: KeptImage) -> bool:
    """Whether to try another free host before the image is dropped for a changed file."""
    host, free = run.link.host, (*constraints.ELIGIBLE, *constraints.ROOM)
    is_settled = host == kept.made_on or kept.differs_on not in ("", host)
    return not is_settled and has_other_hosts(core, run, free)


def try_later(
    core: LeaderState,
    run: Run,
    reason: str,
    free_tries: int = 0,
    first_pause_s: float = _FIRST_PAUSE_S,
) -> Disposition:
    """Keep the job off this host for a pause that doubles with each failure there."""
    job, host = run.job, run.link.host
    in_a_row = list(takewhile(lambda each: each.started_at is None, reversed(job.attempts)))
    if len(in_a_row) % _MOST_FAILURES == 0:
        return _hold(core, job, reason)
    if (count := sum(each.host == host for each in in_a_row) - free_tries) > 0:
        pause_s = min(first_pause_s * 2 ** min(count - 1, 20), _LONGEST_PAUSE_S)
        core.backoff.paused_hosts.setdefault(job.id, {})[host] = core.now.steady + pause_s
    return Disposition("queued", reason, keep_images=True)


def _hold(core: LeaderState, job: Job, reason: str) -> Disposition:
    _clear_avoided_hosts(core, job)
    if not job.images:
        return Disposition("held", f"{reason}; mend that and release it", keep_images=True)
    advice = f"its image is kept, so mend that and release it, or else {how_to_start_afresh(job)}"
    return Disposition("held", f"{reason}; {advice}", keep_images=True)


def _without_image(core: LeaderState, run: Run, reason: str) -> Disposition:
    """Decide what follows once the image has been dropped as bad or outdated."""
    _clear_avoided_hosts(core, run.job)
    if run.job.images:
        return Disposition("queued", f"{reason}; it goes on from another image", keep_images=True)
    if run.submission.spec.interactive:
        return Disposition("failed", reason)
    return Disposition(*without_work(run.submission.spec.restart, reason))


def without_work(may_restart: bool, reason: str) -> tuple[Phase, str]:
    """The phase and the reason of a job that has lost its last image."""
    if may_restart:
        return "queued", f"{reason}; it starts from the beginning"
    return "held", f"{reason}; release it to start from the beginning, or cancel it"


def _clear_avoided_hosts(core: LeaderState, job: Job) -> None:
    if job.avoid:
        core.record(HostsForgiven(job.id))
