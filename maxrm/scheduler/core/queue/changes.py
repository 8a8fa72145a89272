"""Cancels, holds, releases and edits jobs, and cancels those of a user who leaves the pool."""

from typing import Any

import msgspec

from maxrm.model.errors import InvalidInput, Refused
from maxrm.model.jobs import split_id
from maxrm.model.spec import JobSpec
from maxrm.scheduler.core.events import Asked, MembershipChanged
from maxrm.scheduler.core.execution import images, members
from maxrm.scheduler.core.execution.links import connect, renew_soon, send
from maxrm.scheduler.core.migration import moves
from maxrm.scheduler.core.permissions import (
    check_admin_may_edit,
    check_may_change,
    check_same_files,
    own_submission,
)
from maxrm.scheduler.core.queue.admission import admit, without_removed_names
from maxrm.scheduler.core.reconciliation import endings
from maxrm.scheduler.core.state.jobs import PLACED, WAITING, Job, Phase, Submission
from maxrm.scheduler.core.state.leader import LeaderState, Run
from maxrm.scheduler.core.state.records import (
    CancelAsked,
    RequeueAsked,
    SubmissionChanged,
    UserJoined,
    UserLeft,
    WaitingJobsChanged,
)
from maxrm.wire.messages.orders import StopAttempt
from maxrm.wire.rpc.requests import ChangeJobs, EditJob

_EDITABLE_WHILE_RUNNING = {
    "name", "priority", "retries", "max_running", "deadline", "estimate_s", "time_limit_s",
    "on_end", "mail", "mail_only_failure", "labels",
}  # fmt: skip
_EDITABLE = _EDITABLE_WHILE_RUNNING | {
    "cpus", "memory_mib", "gpus", "gpu_memory_mib", "os", "arch", "tags",
    "min_speed", "host", "exclude", "cluster", "overflow", "reservation", "start_at", "queue",
    "account", "movable", "restart", "checkpoint_every_s", "checkpoint_signal", "output", "error",
    "env", "input", "folder", "cpu_baseline", "nodes", "uses",
}  # fmt: skip
_FIXED_ONCE_STARTED = {
    "queue", "account", "restart", "movable", "cluster", "output", "error", "input", "env",
    "folder", "cpu_baseline", "nodes", "uses",
}  # fmt: skip


def change_jobs(core: LeaderState, asked: Asked[ChangeJobs]) -> None:
    action, ids = asked.request.action, asked.request.jobs
    live = [id for id in dict.fromkeys(ids) if id not in asked.ended]
    for id in live:
        check_may_change(core, asked.user, core.state.submissions[split_id(id)[0]])
    if action == "cancel":
        for id in live:
            cancel(core, id, f"cancelled by {asked.user}")
        return
    if action == "requeue":
        _requeue(core, [job for id in live for job in _jobs(core, id)], ids[0])
        return
    chosen = [id for id in live if any(job.phase in WAITING for job in _jobs(core, id))]
    if not chosen and (action == "hold" or not live):
        state = "has started, and only a waiting job can be held" if live else "has ended"
        raise Refused(f"job {(live or ids)[0]} {state}")
    for id in chosen:
        if action == "hold":
            _change(core, id, ("queued",), "held", f"held by {asked.user}")
        else:
            _change(core, id, ("held",), "queued", "")
    core.dirty = True


def _requeue(core: LeaderState, jobs: list[Job], named: str) -> None:
    """Stop running jobs, so that they start afresh under the same ids."""
    placed = [core.runs[job.id] for job in jobs if job.phase in PLACED]
    if not placed:
        raise Refused(f"job {named} is not running" + "; 'maxrm rerun' runs it anew" * (not jobs))
    if any(run.submission.spec.interactive or not run.submission.spec.restart for run in placed):
        raise Refused(f"job {named} is interactive, or may not restart")
    for run in placed:
        core.record(RequeueAsked(run.job.id))
        _stop(core, run)


def _jobs(core: LeaderState, id: str) -> list[Job]:
    number, task = split_id(id)
    jobs = core.state.submissions[number].jobs if number in core.state.submissions else {}
    return list(jobs.values()) if task is None else [jobs[task]] if task in jobs else []


def _change(core: LeaderState, id: str, was: tuple[Phase, ...], phase: Phase, reason: str) -> None:
    number, task = split_id(id)
    core.record(WaitingJobsChanged(number, was, phase, reason, core.now.wall, task))


def cancel(core: LeaderState, id: str, reason: str) -> None:
    """End a job, a task or a whole array, in whatever state."""
    jobs = _jobs(core, id)
    placed = [core.runs[job.id] for job in jobs if job.phase in PLACED]
    for job in jobs:
        if job.images and job.phase in WAITING:
            images.keep_only(core, job, ())
    if len(placed) < len(jobs):
        _change(core, id, WAITING, "cancelled", reason)
    for run in placed:
        if not run.job.cancelling:
            core.record(CancelAsked(run.job.id))
        _stop(core, run)
    if jobs and jobs[0].number not in core.state.submissions:
        core.backoff.start_failures.pop(jobs[0].number, None)
    core.dirty = True


def _stop(core: LeaderState, run: Run) -> None:
    members.pause_or_resume(core, run)
    if move := core.migration.moves.get(run.job.id):
        moves.abandon(core, move)
    if run.sent:
        send(core, run.link, StopAttempt(*run.key, "cancelled"))
        connect(core, run.link)
    else:
        endings.withdraw(core, run, "cancelled", "")


def edit_job(core: LeaderState, asked: Asked[EditJob]) -> None:
    id, changes = asked.request.job, asked.request.changes
    submission = own_submission(core, asked.user, id)
    if split_id(id)[1] is not None:
        raise Refused(f"an array's tasks are edited together: edit {submission.number}")
    _check_editable(submission, changes)
    if asked.user != submission.user:
        check_admin_may_edit(core, submission, changes)
    try:
        fields = msgspec.structs.asdict(without_removed_names(core, submission.spec)) | changes
        spec = msgspec.convert(fields, JobSpec, builtin_types=(bytes,))
        spec = msgspec.structs.replace(spec, env=submission.spec.env | spec.env)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"a new value is wrong: {error}") from None
    spec = admit(core, submission.user, spec)[0].spec
    here = [core.runs[job.id] for job in submission.jobs.values() if job.phase in PLACED]
    if here:  # placed jobs count against their queue and account until they end
        spec = msgspec.structs.replace(
            spec, queue=submission.spec.queue, account=submission.spec.account
        )
    if asked.user != submission.user:
        check_same_files(submission, spec)
    told = dict.fromkeys(run.link for run in here if "time_limit_s" in changes)
    if len(here) == len(submission.jobs) and any(k.host not in core.hosts.by_name for k in told):
        raise Refused(f"job {id} is with a cluster, so its time limit can no longer change")
    gated = submission.gated or ("start_at" in changes and (spec.start_at or 0) > core.now.wall)
    core.record(SubmissionChanged(submission.number, gated, spec))
    for link in told:
        renew_soon(core, link)
    core.dirty = True


def _check_editable(submission: Submission, changes: dict[str, Any]) -> None:
    number = submission.number
    started = submission.started_at is not None or submission.placed()
    for field in changes:
        if field not in _EDITABLE:
            raise InvalidInput(
                f"{field} cannot be edited; cancel the job and submit it anew", field
            )
        all_running = submission.placed() == len(submission.jobs)
        if (started and field in _FIXED_ONCE_STARTED) or (
            all_running and field not in _EDITABLE_WHILE_RUNNING
        ):
            raise Refused(f"job {number} has started, so its {field} can no longer change")


def add_or_remove_user(core: LeaderState, event: MembershipChanged) -> None:
    if event.key is not None:
        if event.key not in core.state.ledger.keys:
            core.record(UserJoined(event.user, event.key))
            core.log(f"{event.user} joined")
        return
    for submission in [s for s in core.state.submissions.values() if s.user == event.user]:
        cancel(core, str(submission.number), f"{event.user} left the pool")
    core.record(UserLeft(event.user))
    core.log(f"{event.user} left")
