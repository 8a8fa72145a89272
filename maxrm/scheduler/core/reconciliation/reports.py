"""Acts on what runners report, and brings each host in line with the journal."""

from maxrm.model.failures import AGAINST_THE_COPY
from maxrm.scheduler.core.execution import hooks, host_health, images, interactive, members, runs
from maxrm.scheduler.core.execution.links import (
    closed_times,
    extend_lease,
    last_renewal,
    link_to,
    send,
)
from maxrm.scheduler.core.execution.preemption import evict
from maxrm.scheduler.core.migration import mobility_reports, moves
from maxrm.scheduler.core.reconciliation import absent_images, endings
from maxrm.scheduler.core.reconciliation.lost_journal import may_be_restored
from maxrm.scheduler.core.reconciliation.report_validation import sanitise
from maxrm.scheduler.core.state.leader import LeaderState, Link, Run
from maxrm.scheduler.core.state.records import StraysNoted, SuspensionChanged, UsageCorrected
from maxrm.wire.messages.launcher import Reported
from maxrm.wire.messages.orders import (
    AttemptChanged,
    AttemptEnded,
    AttemptStarted,
    Checkpointed,
    CheckpointFailed,
    DropImages,
    ForgetAttempt,
    HookEnded,
    Renew,
    Roster,
    StopAttempt,
)

FORMER_MASTER_SILENT = "its scheduler was lost, and it has not answered since"


def handle_report(core: LeaderState, event: Reported) -> None:
    link, report = link_to(core, event.user, event.host), sanitise(event.report)
    if isinstance(report, Roster):
        _roster(core, link, report)
    elif isinstance(report, AttemptEnded):
        _ended(core, link, report)
    elif isinstance(report, HookEnded):
        hooks.note_end(core, link, report)
    elif (run := link.runs.get((report.job, report.attempt))) and run.sent:
        match report:
            case AttemptStarted():
                _started(core, run, report.remarks)
            case AttemptChanged():
                _changed(core, run, report)
            case Checkpointed():
                _checkpointed(core, run, report)
            case CheckpointFailed():
                _checkpoint_failed(core, run, report)


def _is_target(core: LeaderState, run: Run) -> bool:
    return core.runs[run.job.id] is not run.first


def _is_stopping(run: Run) -> bool:
    job = run.job
    return job.cancelling or job.requeuing or run.evicting or any(m.ended for m in run.members)


def _started(core: LeaderState, run: Run, remarks: tuple[str, ...]) -> None:
    if _is_target(core, run):
        moves.fire(core, core.migration.moves[run.job.id], "target restored")
    elif run.first is not run:
        was_awaited, run.has_begun = not run.has_begun, True
        if was_awaited and run.job.phase == "starting" and not _is_stopping(run.first):
            runs.advance(core, run.first)
    elif run.job.phase == "starting":
        endings.began(core, run, core.now.wall)
    mobility_reports.note_remarks(core, run, remarks)


def _changed(core: LeaderState, run: Run, report: AttemptChanged) -> None:
    job = run.job
    if report.note != run.note:
        run.note, core.state.touched[job.number] = report.note, run.submission
    if not report.started:
        if report.frozen != run.frozen:
            run.frozen, run.unwelcome_since = report.frozen, core.now.steady
        return
    _started(core, run, report.remarks)
    if report.mobility and run.attempt.movable:
        mobility_reports.note_mobility(core, run, report.mobility, report.ran_s)
    if (report.frozen == "owner", report.wanted_away) != (run.frozen == "owner", run.wanted_away):
        run.unwelcome_since, run.next_review_at = core.now.steady, 0.0
    run.frozen, run.wanted_away = report.frozen, report.wanted_away
    run.ran_s, run.cpu_s, run.load = report.ran_s, report.cpu_s, report.load
    if report.presence != run.presence:
        interactive.note_presence(core, run, report.presence)
    run.peak_memory_mib = max(run.peak_memory_mib, report.memory_mib)
    if run.members:
        if report.leaving:
            evict(core, run, run.frozen_because() or "its host has evicted it")
        members.pause_or_resume(core, run)
    is_steady = not (job.preempted or job.cancelling or job.phase == "starting")
    if is_steady and (reason := members.frozen_because(run)) != job.reason:
        core.record(SuspensionChanged(job.id, reason))
    is_news = report.image is not None and report.image.id != run.newest_image
    if (
        (kept := images.adopt(core, run, report.image))
        and is_news
        and job.id not in core.migration.moves
    ):
        images.back_up(core, job, kept)


def _checkpointed(core: LeaderState, run: Run, report: Checkpointed) -> None:
    state = moves.state_of_image(core, run, paused=report.paused)
    kept = None if _is_target(core, run) else images.adopt(core, run, report.image, state)
    if kept is None:
        return
    moves.note_problem(core, run, "")
    if move := core.migration.moves.get(report.job):
        moves.image_made(core, move, kept, paused=report.paused)
    else:
        images.back_up(core, run.job, kept)


def _checkpoint_failed(core: LeaderState, run: Run, report: CheckpointFailed) -> None:
    move = core.migration.moves.get(report.job)
    if report.kind == "rewritten":
        if move and move.source is run:
            moves.fire(core, move, "predump declined")
    elif move is None:
        moves.note_problem(core, run, report.reason)
    elif move.source is run:
        moves.fire(core, move, "dump failed", report.reason)


def _ended(core: LeaderState, link: Link, report: AttemptEnded) -> None:
    link.stopping.discard((report.job, report.attempt))
    run = link.runs.get((report.job, report.attempt))
    if run and _is_target(core, run):
        run.sent = False
        if run.image and report.kind in AGAINST_THE_COPY:
            images.drop_bad_copy(core, run.job, run.image.image.id, link.host)
        moves.target_failed(core, core.migration.moves[report.job], report.detail or report.outcome)
    elif run:
        mobility_reports.note_remarks(core, run, report.remarks)
        if report.outcome == "completed":
            mobility_reports.note_completion(core, run, report.ran_s)
        endings.end(core, run, report)
        if run.key in link.runs and run.members:
            return  # it is acknowledged when the other members have ended
    else:
        moves.thaw_if_waiting(core, report.job)
        _correct_usage(core, link, report)
        absent_images.adopt_late_image(core, link, report)
    send(core, link, ForgetAttempt(report.job, report.attempt))


def _correct_usage(core: LeaderState, link: Link, report: AttemptEnded) -> None:
    job = core.state.find(report.job)
    if job is None or core.state.user_of(job) != link.user:
        return
    for attempt in job.attempts:
        same = (attempt.number, attempt.host) == (report.attempt, link.host)
        if same and report.cpu_s > attempt.cpu_s:
            peak_mib = max(attempt.peak_memory_mib, report.peak_memory_mib)
            core.record(UsageCorrected(job.id, attempt.number, report.cpu_s, peak_mib))


def _roster(core: LeaderState, link: Link, roster: Roster) -> None:
    _opened(core, link, roster.clock)
    expected = list(link.runs.values())
    stale = [live for live in roster.live if (live.job, live.attempt) not in link.runs]
    for live in stale:
        save = may_be_restored(core, live.job)
        send(core, link, StopAttempt(live.job, live.attempt, "evicted" if save else "lost"))
        absent_images.adopt_late_image(core, link, live)
    for ended in roster.ended:
        _ended(core, link, ended)
    absent_images.reconcile_roster(core, link, roster)
    present = {(live.job, live.attempt): live for live in roster.live}
    for run in expected:
        if run.key in link.runs and not run.ended:
            _reconcile(core, run, present.get(run.key))
    unlisted = [(job, id) for job, id in roster.images if not _is_listed(core, link, job, id)]
    # An attempt that runs here may have made an image that it is yet to report.
    here = {job for job, _ in link.runs}
    if unwanted := tuple(id for job, id in unlisted if job not in here):
        send(core, link, DropImages(unwanted))
    arriving = any(_is_target(core, run) for run in link.runs.values()) or any(
        target == link.host for _, target in core.migration.copies
    )
    suspected = bool(
        _may_be_too_old(link, roster) or stale or unlisted or arriving or link.stopping
    )
    if suspected != ((link.user, link.host) in core.state.ledger.strays):
        core.record(StraysNoted(link.user, link.host, suspected))
    lease_s = core.config.lease_s
    extend_lease(core, link, lease_s)
    sent = [run for run in link.runs.values() if run.sent]
    leases = tuple((*run.key, moves.is_paused(core, run)) for run in sent)
    limits_s = tuple(run.time_limit_s for run in sent)
    core.runners.renewals += 1
    closed = closed_times(core, link.host)
    send(core, link, Renew(roster.clock, lease_s, leases, closed, limits_s, last_renewal(core)))


def _may_be_too_old(link: Link, roster: Roster) -> bool:
    """Whether the Roster may have been made before an orphan appeared on its host.

    If the runner does not tell, only the first Roster after that moment is distrusted.
    """
    if link.orphans_since is None:
        return False
    is_newer = roster.renewal is not None and roster.renewal > link.orphans_since
    if is_newer or roster.renewal is None:
        link.orphans_since = None
    return not is_newer


def _opened(core: LeaderState, link: Link, clock: float) -> None:
    link.clock, link.connecting, link.failures, link.problem = clock, False, 0, ""
    if link.host in core.runners.unreachable.get(link.user, ()):
        core.runners.unreachable[link.user].remove(link.host)
        core.dirty = True
    host = core.hosts.by_name.get(link.host)
    if host and host.set_aside == FORMER_MASTER_SILENT:
        host_health.reinstate(core, host)


def _reconcile(core: LeaderState, run: Run, live: AttemptChanged | None) -> None:
    job = run.job
    is_called_off = job.cancelling or job.requeuing
    if run.members and run.sent and members.is_released(run):
        members.release(core, run)
    elif live and run.sent:
        _changed(core, run, live)
        if is_called_off or run.evicting:
            send(core, run.link, StopAttempt(*run.key, "cancelled" if is_called_off else "evicted"))
    elif run.members and not run.sent and _is_stopping(run):
        endings.withdraw(core, run, "cancelled" if is_called_off else "evicted", "")
    elif _is_target(core, run):
        moves.fire(core, core.migration.moves[job.id], "target answered")
    elif is_called_off:
        # Its order to start may still be on the way; the host answers this one either way.
        send(core, run.link, StopAttempt(*run.key, "cancelled"))
    elif job.phase == "starting" and run.attempt.restored and not run.image:
        run.sent = False
        endings.withdraw(core, run, "restore_failed", moves.IMAGE_DROPPED)
    elif job.phase == "starting":
        runs.advance(core, run)
    else:
        endings.withdraw(core, run, "lost", "the host has no record of it; it may have rebooted")


def _is_listed(core: LeaderState, link: Link, job_id: str, image: str) -> bool:
    """Whether the scheduler expects this host to hold the image."""
    if may_be_restored(core, job_id):
        return True
    job = core.state.find(job_id)
    if job is None or core.state.user_of(job) != link.user:
        return False
    kept = images.find_image(job, image)
    return (image, link.host) in core.migration.copies or bool(kept and link.host in kept.hosts)
