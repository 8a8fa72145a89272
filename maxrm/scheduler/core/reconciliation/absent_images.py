"""Handles images on hosts that are away: waits for them, adopts them late, or gives them up."""

import math

from maxrm.model.units import format_duration
from maxrm.scheduler.core.accounting.limits import limit_reached
from maxrm.scheduler.core.execution import images
from maxrm.scheduler.core.migration.restore_failures import how_to_start_afresh
from maxrm.scheduler.core.placement import constraints, image_choice
from maxrm.scheduler.core.placement.demands import demand_of
from maxrm.scheduler.core.placement.selection import filter_hosts
from maxrm.scheduler.core.reconciliation import endings
from maxrm.scheduler.core.state.jobs import WAITING, Job, KeptImage
from maxrm.scheduler.core.state.leader import LeaderState, Link, Run
from maxrm.wire.messages.orders import AttemptChanged, AttemptEnded, Image, Roster


def expect_image(core: LeaderState, run: Run) -> None:
    """Before an attempt is given up as lost, note the image that its host should have made.

    A host saves its jobs when it sleeps or shuts down, but its report may not get out in time.
    """
    job, spec, host = run.job, run.submission.spec, core.hosts.by_name.get(run.link.host)
    is_saved = run.can_be_dumped and not (spec.interactive or spec.checkpoint_signal)
    if not (host and host.sample.owner == "asleep" and is_saved and job.phase != "starting"):
        return
    ran_s = job.saved_s + run.ran_s
    if ran_s > (job.images[-1].image.ran_s if job.images else 0):
        made_at = core.now.wall - (core.now.steady - host.silent_since)
        image = Image(id="", job=job.id, size_mib=0, made_at=made_at, ran_s=ran_s)
        expected = KeptImage(image, host.name, (host.name,), "expected")
        images.keep_only(core, job, (*job.images, expected))


def adopt_late_image(core: LeaderState, link: Link, report: AttemptChanged | AttemptEnded) -> None:
    """Keep the image of an attempt that was given up as lost, if the job has not run since."""
    job, image = _own_job(core, link, report.job), report.image
    if not (
        job and image and image.id and image.job == job.id and _is_last_attempt(job, link, report)
    ):
        return
    if isinstance(report, AttemptEnded) and report.exit_code is not None:
        return  # the program ran on to an exit of its own
    made = [kept for kept in job.images if kept.state != "expected"]
    if any(kept.image.id == image.id or kept.image.ran_s >= image.ran_s for kept in made):
        return
    images.fire(core, job, "host answered", job.images)
    synced = isinstance(report, AttemptEnded) and report.outcome == "checkpointed"
    images.add(core, job, image, link.host, "durable" if synced else "unproven")
    images.back_up(core, job, job.images[-1])
    core.log(f"{link.host} is back with a newer image of job {job.id}")
    core.dirty = True
    if (run := core.runs.get(job.id)) and not run.sent:
        endings.withdraw(core, run, "not_started", f"{link.host} is back with a newer image")


def _is_last_attempt(job: Job, link: Link, report: AttemptChanged | AttemptEnded) -> bool:
    """Whether the report is of the last attempt that may have run, and its work is still wanted."""
    ran = (a for a in job.attempts[::-1] if a.started_at is not None or a.outcome == "lost")
    last = next(ran, None)
    if last is None or last.number <= job.discarded_attempt:
        return False
    return (last.number, last.host, last.outcome) == (report.attempt, link.host, "lost")


def reconcile_roster(core: LeaderState, link: Link, roster: Roster) -> None:
    """Adopt the copies that a roster lists, and stop expecting images that it does not list."""
    for job_id, id in roster.images:
        job = _own_job(core, link, job_id)
        kept = images.find_image(job, id) if job and id else None
        if (
            job
            and kept
            and link.host not in kept.hosts
            and not image_choice.holders(core, job, kept)
        ):
            images.add_copy(core, job, kept, link.host, synced=False)
            core.dirty = True
    if (link.user, link.host) not in core.state.ledger.strays:
        return  # a host is listed there from its lease's expiry until it has answered
    for job in list(core.state.imaged.values()):
        expected = [k for k in job.images if k.state == "expected" and k.made_on == link.host]
        if expected and _own_job(core, link, job.id):
            images.fire(core, job, "host answered", expected)
            core.dirty = True
            if not job.images and job.phase in WAITING:
                endings.lose_work(core, job, f"{link.host} is back without an image of it")


def _own_job(core: LeaderState, link: Link, id: str) -> Job | None:
    job = core.state.find(id)
    return job if job and core.state.user_of(job) == link.user else None


def expire_waits(core: LeaderState) -> None:
    """Start a job afresh if waiting for its images costs more, but only once a host is free."""
    for job in [job for job in core.state.imaged.values() if job.phase == "queued"]:
        if image_choice.newest_reachable(core, job):
            continue
        if any(image_choice.wait_left_s(core, job, kept, None) > 0 for kept in job.images):
            continue
        submission = core.state.submissions[job.number]
        demand = demand_of(core, submission, job)
        demand.image_from, demand.avoid = None, core.runners.unreachable.get(submission.user, ())
        demand.expected_memory_mib = submission.spec.memory_mib or 0
        free = filter_hosts(demand, core.hosts, (*constraints.ELIGIBLE, *constraints.ROOM))
        if free.any() and not limit_reached(core, submission):
            images.fire(core, job, "waiting costs more", job.images)
            endings.lose_work(core, job, "its image has been out of reach for too long")


def reason_to_wait(core: LeaderState, job: Job) -> str:
    """Why the job waits for a host that has its image, or "" if it does not."""
    kept = image_choice.best_image(core, job)
    if image_choice.holders(core, job, kept):
        return ""
    where = "should be" if kept.state == "expected" else "is"
    reason = f"waits for {', '.join(kept.hosts)}, where its image {where}"
    fallback = image_choice.newest_reachable(core, job)
    left_s = image_choice.wait_left_s(core, job, kept, fallback)
    other_course = "goes on from an earlier image" if fallback else "starts from the beginning"
    if left_s <= 0:
        reason += f"; it {other_course} as soon as another host is free"
    elif left_s < math.inf:
        at_stake_s = kept.image.ran_s - (fallback.image.ran_s if fallback else 0)
        reason += (
            f", since that is cheaper than doing {format_duration(round(at_stake_s))} of work"
            f" again; in {format_duration(math.ceil(left_s))} it {other_course}"
        )
    return f"{reason}; {how_to_start_afresh(job)}"
