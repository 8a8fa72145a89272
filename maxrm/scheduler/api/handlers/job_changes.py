"""Prepares requests that change jobs, by resolving ids such as `last` and times of night."""

import time
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from maxrm.model.errors import Refused
from maxrm.model.jobs import split_id
from maxrm.model.spec import JobSpec
from maxrm.model.tasks.expansion import check_largest_task
from maxrm.model.units import parse_moment
from maxrm.scheduler.api import job_lookup
from maxrm.scheduler.api.busy import Busy, await_hosts
from maxrm.scheduler.api.context import RequestContext
from maxrm.scheduler.core.events import Asked
from maxrm.scheduler.core.permissions import check_may_change
from maxrm.scheduler.core.placement.demands import should_be_movable
from maxrm.scheduler.core.queue.admission import without_removed_names
from maxrm.scheduler.core.queue.submissions import check_quota
from maxrm.scheduler.core.reservations.book import ReservationBook
from maxrm.scheduler.core.state.jobs import Submission
from maxrm.scheduler.core.state.quota import text_bytes
from maxrm.wire.rpc.requests import ChangeJobs, EditJob, MoveJob, RerunJob, SubmitJob

_USUAL_NIGHT = ("22:00", "06:00")
_DEPENDENCIES = ("after", "after_any", "after_failure", "after_start", "after_each")


def night_begins_at(context: RequestContext) -> float:
    """When the pool's quiet hours begin, or 22:00 until the curves know them."""
    now = time.time()
    evening, morning = (parse_moment(hour, now) for hour in _USUAL_NIGHT)
    return context.feed.quiet_start_at or (evening if evening < morning else now)


def resolve_spec(
    context: RequestContext, user: str, spec: JobSpec
) -> tuple[JobSpec, dict[str, bool]]:
    """The spec with ids and times resolved, and whether each ended dependency completed."""
    if spec.interactive or not context.core.state.ledger.facts:
        await_hosts(context)
    # These would be refused while no host has yet found out whether it can checkpoint.
    if (
        (spec.movable or (spec.interactive and should_be_movable(context.core, spec)))
        and not context.core.hosts.probed.any()
        and time.monotonic() < context.led_since + 15
    ):
        raise Busy
    if spec.at_night:
        spec = replace(spec, start_at=max(spec.start_at or 0, night_begins_at(context)))
    if not any(getattr(spec, field) for field in _DEPENDENCIES):
        return spec, {}
    ids = {
        field: job_lookup.resolve(context, user, getattr(spec, field)) for field in _DEPENDENCIES
    }
    # A single job corresponds to the whole of an array, on either side.
    arrays = [
        id for id in ids["after_each"] if spec.tasks and not job_lookup.look_up(context, id)[1]
    ]
    ids["after"] += tuple(id for id in ids["after_each"] if id not in arrays)
    ids["after_each"] = tuple(arrays)
    tasks = job_lookup.resolve(context, user, (f"{id}.{n}" for id in arrays for n in spec.tasks))
    named = [id for some in ids.values() for id in some]
    return replace(spec, **ids), job_lookup.endings(context, [*named, *tasks])


def prepare_submit(context: RequestContext, asked: Asked[SubmitJob]) -> Asked[Any]:
    spec, ended = resolve_spec(context, asked.user, asked.request.spec)
    return Asked(asked.id, asked.user, SubmitJob(spec), ended)


def prepare_change(context: RequestContext, asked: Asked[ChangeJobs]) -> Asked[Any]:
    ids = job_lookup.resolve(context, asked.user, asked.request.jobs)
    if not ids:
        raise Refused(f"name a job to {asked.request.action}")
    ended = job_lookup.endings(context, ids)
    if len(ended) == len(ids):
        check_may_change(context.core, asked.user, job_lookup.look_up(context, ids[0])[0])
    return Asked(asked.id, asked.user, replace(asked.request, jobs=ids), ended)


def prepare_edit(context: RequestContext, asked: Asked[EditJob]) -> Asked[Any]:
    changes = dict(asked.request.changes)
    if changes.pop("at_night", False):
        changes["start_at"] = night_begins_at(context)
    id = job_lookup.resolve_one(context, asked.user, asked.request.job)
    if submission := context.core.state.submissions.get(split_id(id)[0]):
        check_may_change(context.core, asked.user, submission)
        _check_edited_size(context, submission, changes)
    return Asked(asked.id, asked.user, EditJob(id, changes))


def _check_edited_size(
    context: RequestContext, submission: Submission, changes: dict[str, Any]
) -> None:
    """The core checks the edited spec, but an array's tasks and lines are not in that."""
    old = submission.spec
    try:
        new = msgspec.convert(asdict(old) | changes, JobSpec, builtin_types=(bytes,))
    except msgspec.ValidationError:
        return  # the core names the mistake
    new = replace(new, env=old.env | new.env)
    tasks = [task for task in submission.jobs if task is not None]
    lines = [job.line for job in submission.jobs.values() if job.line is not None]
    check_largest_task(new, tasks, lines)
    check_quota(context.core, submission.user, text_bytes(new, lines) - text_bytes(old, lines))
    context.core.state.stored_bytes.measure_again(submission)


def prepare_move(context: RequestContext, asked: Asked[MoveJob]) -> Asked[Any]:
    id = job_lookup.resolve_one(context, asked.user, asked.request.job)
    return Asked(asked.id, asked.user, replace(asked.request, job=id))


def prepare_rerun(context: RequestContext, asked: Asked[RerunJob]) -> Asked[Any]:
    """A job whose end is recorded never runs again; a copy of it is submitted."""
    id = job_lookup.resolve_one(context, asked.user, asked.request.job)
    failed_only, tasks = asked.request.failed_only, set(asked.request.tasks)
    submission, named = job_lookup.look_up_own(context, asked.user, id)
    if submission.spec.interactive:
        raise Refused(f"job {id} was interactive; start it again with 'maxrm run'")
    if not job_lookup.has_ended(context, id) and (named or not (failed_only or tasks)):
        raise Refused(f"job {id} has not ended; wait for it, or cancel it first")
    jobs = [named] if named else context.replica.history.jobs(submission.number)
    if tasks:
        jobs = [job for job in jobs if job.task in tasks]
        if others := tasks - {job.task for job in jobs}:
            raise Refused(f"job {id} has no task {min(others)} that has ended")
    if failed_only:
        jobs = [job for job in jobs if job.phase != "completed"]
    if not jobs:
        raise Refused(f"nothing of job {id} failed")
    reservation = submission.spec.reservation
    booked = context.core.state.part(ReservationBook).booked
    spec = replace(
        without_removed_names(context.core, job_lookup.whole_spec(context, submission, jobs)),
        reservation=reservation if reservation in booked else None,
        **dict.fromkeys(_DEPENDENCIES, ()),
        start_at=None,
        at_night=False,
        deadline=None,
        hold=False,
    )
    return Asked(asked.id, asked.user, SubmitJob(spec))
