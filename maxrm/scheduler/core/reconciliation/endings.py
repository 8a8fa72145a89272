"""Decides what becomes of a job when its attempt ends."""

import signal

from msgspec.structs import replace

from maxrm.model.failures import FailureKind
from maxrm.model.jobs import Outcome
from maxrm.model.units import format_duration, format_size
from maxrm.scheduler.core.execution import host_health, images, members, runs
from maxrm.scheduler.core.execution.interactive import start_now_or_fail
from maxrm.scheduler.core.execution.links import send
from maxrm.scheduler.core.execution.preemption import evict
from maxrm.scheduler.core.migration import moves, restore_failures
from maxrm.scheduler.core.migration.restore_failures import Disposition
from maxrm.scheduler.core.placement import constraints
from maxrm.scheduler.core.state.jobs import OVER, Job
from maxrm.scheduler.core.state.leader import LeaderState, QueuedMove, Run
from maxrm.scheduler.core.state.records import (
    AttemptBegan,
    AttemptClosed,
    CpuBaselineExceeded,
    WaitingJobsChanged,
    WorkLost,
)
from maxrm.wire.messages.orders import AttemptEnded, ForgetAttempt

_NEVER_RAN: tuple[Outcome, ...] = ("not_started", "bad_output", "output_full", "restore_failed")
MOST_HOSTS_TRIED = 100  # or a mistyped command would log in to every host of a large pool
_MOST_LOSSES = 10
_MOST_INSTANT_SAVES = 100
_DEPARTURE_S = 120.0
_HUNG_FILES_S = 60.0  # longer than it takes to find that the next host hangs too


def withdraw(
    core: LeaderState, run: Run, outcome: Outcome, detail: str, kind: FailureKind = "unknown"
) -> None:
    """End an attempt without a report from its host, using the last figures that the host gave."""
    ended = AttemptEnded(*run.key, outcome, detail=detail, kind=kind)
    end(core, run, _with_last_figures(run, ended))


def _with_last_figures(run: Run, ended: AttemptEnded) -> AttemptEnded:
    return replace(ended, ran_s=run.ran_s, cpu_s=run.cpu_s, peak_memory_mib=run.peak_memory_mib)


def end(core: LeaderState, run: Run, ended: AttemptEnded) -> None:
    if ended.outcome == "lost" and not ended.ran_s:  # its figures died with its supervisor
        ended = _with_last_figures(run, ended)
    if run.members:
        _end_member(core, run, ended)
    else:
        _close(core, run, ended, run)


def _end_member(core: LeaderState, run: Run, ended: AttemptEnded) -> None:
    """Stop the other members, and close the attempt once the last has ended."""
    if run.ended:
        return
    runs.count(core, run, -1)  # its room is free, though a lost member may keep the job waiting
    run.ended, run.cpus, run.memory_mib, run.gpus, core.dirty = ended, 0, 0, (), True
    runs.count(core, run, +1)
    if not members.is_released(run):
        evict(core, run, ended.detail)
    for member in run.members:
        if not member.ended and (members.is_released(run) or not member.sent):
            members.release(core, member)
    if joint := members.joint_end(run):
        for member in run.members:
            send(core, member.link, ForgetAttempt(*member.key))
        _close(core, run.first, joint[1], joint[0])


def _close(core: LeaderState, run: Run, ended: AttemptEnded, cause: Run) -> None:
    """`cause` is the run itself, or that member of it whose end this is."""
    job, now = run.job, core.now.wall
    outcome: Outcome = "checkpointed" if ended.outcome == "migrated" else ended.outcome
    at = now if ended.ended_at is None else min(max(ended.ended_at, run.since), now)
    if job.phase == "starting" and run.sent and (ended.ran_s or _ran(ended)):
        began(core, run, max(at - ended.ran_s, min(run.since, at)))
    elif job.phase == "starting" and run.sent and outcome == "lost":
        _drop_later_images(core, run)  # it may have run unseen
    at = max(at, run.attempt.started_at or at)
    move = core.migration.moves.get(job.id)
    if move:
        moves.abandon(core, move)
    is_synced = ended.outcome == "checkpointed"
    made = images.adopt(core, run, ended.image, "durable" if is_synced else "unproven")
    for each in run.on_each_host:
        runs.vacate(core, each)
    del core.runs[job.id]

    if outcome == "evicted" and ended.kind == "host_unfit":
        core.record(CpuBaselineExceeded(job.id))
    fate = _disposition(core, cause, ended, outcome)
    saved_itself = outcome == "checkpointed" and ended.exit_code is not None  # after any image
    if not fate.keep_images or fate.phase in OVER or saved_itself:
        images.fire(core, job, "job is done with it", job.images)
    saved_s = job.images[-1].image.ran_s if job.images else 0.0
    spec = run.submission.spec
    has_own_state = spec.checkpoint_signal or spec.checkpoint_exit_code is not None
    if fate.keep_images and not job.images and has_own_state:
        saved_s = job.saved_s + (ended.ran_s if outcome == "checkpointed" else 0)
    core.record(
        AttemptClosed(
            job.id,
            at,
            outcome,
            fate.phase,
            fate.reason,
            ended.detail or (move.why if move and outcome == "checkpointed" else ""),
            ended.exit_code if fate.phase in OVER else None,
            ended.signal if fate.phase in OVER else None,
            ended.ran_s,
            ended.cpu_s,
            ended.peak_memory_mib,
            job.saved_s if outcome == "completed" else saved_s,
            fate.retry,
            fate.avoid_host,
            "" if cause is run else cause.link.host,
        )
    )
    if not run.submission.jobs:
        core.backoff.start_failures.pop(job.number, None)
    if run.must_leave and job.phase == "queued":
        wanted = move.wanted_host if move else None
        core.migration.queued_moves[job.id] = QueuedMove(
            run.link.host, wanted, core.now.steady + _DEPARTURE_S
        )
    if made and made in job.images:
        core.migration.backups_due[job.id] = made.image.id
    if outcome == "output_full" and run.submission.counts.get("queued"):
        core.record(WaitingJobsChanged(job.number, ("queued",), "held", _no_room(ended), now))
    if job.phase == "queued" and spec.interactive and not job.images:
        start_now_or_fail(core, job)


def began(core: LeaderState, run: Run, at: float) -> None:
    job = run.job
    if not run.attempt.restored:
        host_health.note_start(core, run)
    if core.migration.queued_moves:
        core.migration.queued_moves.pop(job.id, None)
    if start_failures := core.backoff.start_failures.get(job.number):
        start_failures[run.link.host] = 0
    if job.images:
        _drop_later_images(core, run)
    core.record(AttemptBegan(job.id, at))


def _drop_later_images(core: LeaderState, run: Run) -> None:
    """Drop images newer than the attempt's starting point, since the job's logs roll back."""
    job = run.job
    later = [k for k in job.images if not run.attempt.restored or k.image.ran_s > job.saved_s]
    images.fire(core, job, "job went on without it", later)


def lose_work(core: LeaderState, job: Job, reason: str) -> None:
    """Record that a waiting job has lost its last image."""
    spec = core.state.submissions[job.number].spec
    may_restart = spec.restart and job.phase == "queued" and not spec.interactive
    phase, reason = restore_failures.without_work(may_restart, reason)
    core.record(WorkLost(job.id, reason, phase))
    core.dirty = True


def _ran(ended: AttemptEnded) -> bool:
    return ended.outcome not in (*_NEVER_RAN, "lost", "cancelled", "evicted")


def _disposition(core: LeaderState, run: Run, ended: AttemptEnded, outcome: Outcome) -> Disposition:
    job, spec, host = run.job, run.submission.spec, run.link.host
    if job.requeuing and not job.cancelling:
        return Disposition("queued", "it was requeued")
    if outcome == "completed":
        return Disposition("completed", ended.detail)
    if job.cancelling or outcome == "cancelled":
        return Disposition("cancelled")
    match outcome:
        case "checkpointed" if ended.idled and job.detachable:
            reason = f"{ended.detail}, so it was saved; 'maxrm attach {job.id}' takes it up again"
            return Disposition("held", reason, keep_images=True)
        case "abandoned" | "evicted" if ended.idled:
            return Disposition("cancelled", ended.detail)
        case "abandoned":
            return Disposition("cancelled", "its client went away")
        case "bad_output":
            return Disposition("failed", ended.detail)
        case "not_started":
            return _not_started(core, run, ended)
        case "failed" | "time_limit" | "memory_limit":
            reason = _failure(run, ended)
            if job.failures < spec.retries:
                return Disposition("queued", f"to be tried again: {reason}", retry=True)
            return Disposition("failed", reason)
        case _ if spec.interactive and not _is_saved_whole(run, outcome):
            return Disposition("failed", f"it was {outcome} on {host}: {ended.detail}".rstrip(": "))
        case "checkpointed" if _is_in_checkpoint_loop(run, ended):
            return Disposition(
                "held", "it keeps asking at once to be started again", keep_images=True
            )
        case "checkpointed":
            return Disposition("queued", keep_images=True)
        case "restore_failed":
            return restore_failures.restore_failed(core, run, ended)
        case "output_full" if job.phase == "starting" or spec.restart:
            return Disposition("held", _no_room(ended), keep_images=True)
        case "output_full":
            return Disposition("failed", ended.detail)
        case _:
            return _interrupted(run, ended)


def _is_saved_whole(run: Run, outcome: Outcome) -> bool:
    """Whether an interactive job may wait. It cannot go back in time, as its input is not kept."""
    has_not_run = run.job.phase == "starting" and outcome in ("restore_failed", "evicted")
    return (
        run.job.detachable and bool(run.job.images) and (outcome == "checkpointed" or has_not_run)
    )


def _is_in_checkpoint_loop(run: Run, ended: AttemptEnded) -> bool:
    count = len(run.job.attempts)
    if ended.ran_s >= 1 or count % _MOST_INSTANT_SAVES:
        return False
    return all(attempt.ran_s < 1 for attempt in run.job.attempts[-_MOST_INSTANT_SAVES:])


def _failure(run: Run, ended: AttemptEnded) -> str:
    spec = run.submission.spec
    if ended.outcome == "time_limit":
        return f"it reached its time limit of {format_duration(spec.time_limit_s or 0)}"
    if ended.outcome == "memory_limit":
        return f"it went over its memory limit of {format_size(spec.memory_mib or 0)}"
    if ended.signal:
        names = {known.value: known.name for known in signal.Signals}
        return ended.detail or f"killed by {names.get(ended.signal, f'signal {ended.signal}')}"
    return ended.detail or f"exit status {ended.exit_code}"


def _no_room(ended: AttemptEnded) -> str:
    return f"{ended.detail or 'no room for its output'}; make room, then release it"


def _not_started(core: LeaderState, run: Run, ended: AttemptEnded) -> Disposition:
    reason = f"{ended.detail} (on {run.link.host})"
    if not run.sent:  # the link failed, and the host is avoided until the link works again
        return Disposition("queued", reason, keep_images=True)
    if ended.kind == "files_hung" and not run.submission.spec.interactive:
        # The file server may be down for every host, so the job must not run out of hosts.
        return restore_failures.try_later(core, run, reason, first_pause_s=_HUNG_FILES_S)
    if run.submission.is_array:
        start_failures = core.backoff.start_failures.setdefault(run.job.number, {})
        start_failures[run.link.host] = start_failures.get(run.link.host, 0) + 1
    if not run.submission.spec.cluster and restore_failures.has_other_hosts(
        core, run, constraints.USABLE
    ):
        if len(run.job.avoid) + 1 < MOST_HOSTS_TRIED:
            return Disposition("queued", reason, keep_images=True, avoid_host=True)
        reason += f"; {MOST_HOSTS_TRIED} hosts were tried, so name a fit one with --host or --tag"
    if run.job.images or run.job.saved_s:
        return Disposition("held", f"{reason}; its work is kept, so mend that and release it", True)
    return Disposition("failed", reason)


def _interrupted(run: Run, ended: AttemptEnded) -> Disposition:
    job = run.job
    reason = f"it was {ended.outcome} on {run.link.host}: {ended.detail}".rstrip(": ")
    if run.submission.spec.restart:
        if sum(attempt.outcome == "lost" for attempt in job.attempts) + 1 >= _MOST_LOSSES:
            return Disposition(
                "held", f"{reason}; it keeps being lost, so it is held", keep_images=True
            )
        return Disposition("queued", reason, keep_images=True)
    if ended.outcome == "evicted" and (job.images or job.phase == "starting"):
        return Disposition("queued", reason, keep_images=True)
    if job.images:
        advice = "it may have finished unseen; release it to go on from its last checkpoint"
        return Disposition("held", f"{reason}; {advice}", keep_images=True)
    return Disposition("failed", f"{reason}; it may not restart")
