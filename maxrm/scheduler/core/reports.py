"""Acts on what runners report, and brings each host in line with the journal."""

from maxrm.scheduler.core import endings, findings, images, moves, runs, standing
from maxrm.scheduler.core.context import Core, Link, Run, on
from maxrm.scheduler.core.links import closed_times, extend_lease, link_to, send
from maxrm.scheduler.core.lost_journal import may_come_back
from maxrm.scheduler.core.plausible import plausible
from maxrm.scheduler.core.records import StraysNoted, SuspensionChanged, UsageCorrected
from maxrm.wire.launcher import ImageCopied, Reported
from maxrm.wire.orders import (
    AttemptChanged,
    AttemptEnded,
    AttemptStarted,
    Checkpointed,
    CheckpointFailed,
    DropImages,
    ForgetAttempt,
    Renew,
    Roster,
    StopAttempt,
)

SUSPECT = "its scheduler was lost, and it has not answered since"


@on(Reported)
def reported(core: Core, event: Reported) -> None:
    link, report = link_to(core, event.user, event.host), plausible(event.report)
    if isinstance(report, Roster):
        _roster(core, link, report)
    elif isinstance(report, AttemptEnded):
        _ended(core, link, report)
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


def _is_target(core: Core, run: Run) -> bool:
    return core.runs[run.job.id] is not run


def _started(core: Core, run: Run, remarks: tuple[str, ...]) -> None:
    if _is_target(core, run):
        moves.restored(core, core.moves[run.job.id])
    elif run.job.phase == "starting":
        endings.began(core, run, core.now.wall)
    findings.note_remarks(core, run, remarks)


def _changed(core: Core, run: Run, report: AttemptChanged) -> None:
    job = run.job
    if report.note != run.note:
        run.note, core.state.touched[job.number] = report.note, run.submission
    if not report.started:
        if report.frozen != run.frozen:
            run.frozen, run.unwelcome_since = report.frozen, core.now.steady
        return
    _started(core, run, report.remarks)
    if report.mobility and run.attempt.movable:
        findings.note_mobility(core, run, report.mobility, report.ran_s)
    if (report.frozen == "owner", report.wanted_away) != (run.frozen == "owner", run.wanted_away):
        run.unwelcome_since, run.next_look_at = core.now.steady, 0.0
    run.frozen, run.wanted_away = report.frozen, report.wanted_away
    run.ran_s, run.cpu_s = report.ran_s, report.cpu_s
    run.peak_memory_mib = max(run.peak_memory_mib, report.memory_mib)
    if not job.preempted and not job.cancelling and run.frozen_because() != job.reason:
        core.record(SuspensionChanged(job.id, run.frozen_because()))
    is_news = report.image is not None and report.image.id != run.newest_image
    if images.adopt(core, run, report.image) and is_news and job.id not in core.moves:
        images.back_up(core, job)


def _checkpointed(core: Core, run: Run, report: Checkpointed) -> None:
    kept = None if _is_target(core, run) else images.adopt(core, run, report.image)
    if kept is None:
        return
    moves.note_problem(core, run, "")
    move = core.moves.get(report.job)
    if move and move.stage == "dumping" and (report.paused or move.goal == "keep"):
        moves.dumped(core, move, kept)
    elif move and move.stage == "warming" and move.target:
        moves.warm(core, move, kept)
    elif not move:
        images.back_up(core, run.job)


def _checkpoint_failed(core: Core, run: Run, report: CheckpointFailed) -> None:
    move = core.moves.get(report.job)
    if move and move.source is run and move.stage in ("warming", "dumping"):
        run.dump_failed = True
        moves.give_up(core, move, report.reason)
        run.next_look_at = 0.0
    elif not move:
        moves.note_problem(core, run, report.reason)


def _ended(core: Core, link: Link, report: AttemptEnded) -> None:
    run = link.runs.get((report.job, report.attempt))
    if run and _is_target(core, run):
        run.sent = False
        moves.target_failed(core, core.moves[report.job], report.detail or report.outcome)
    elif run:
        findings.note_remarks(core, run, report.remarks)
        if report.outcome == "completed":
            findings.note_completion(core, run, report.ran_s)
        endings.end(core, run, report)
    else:
        _correct_usage(core, link, report)
    send(core, link, ForgetAttempt(report.job, report.attempt))


def _correct_usage(core: Core, link: Link, report: AttemptEnded) -> None:
    job = core.state.find(report.job)
    if job is None or core.state.submissions[job.number].user != link.user:
        return
    for attempt in job.attempts:
        same = (attempt.number, attempt.host) == (report.attempt, link.host)
        if same and report.cpu_s > attempt.cpu_s:
            peak_mib = max(attempt.peak_memory_mib, report.peak_memory_mib)
            core.record(UsageCorrected(job.id, attempt.number, report.cpu_s, peak_mib))


def _roster(core: Core, link: Link, roster: Roster) -> None:
    _opened(core, link, roster.clock)
    expected = list(link.runs.values())
    stale = [live for live in roster.live if (live.job, live.attempt) not in link.runs]
    for live in stale:
        save = may_come_back(core, live.job)
        send(core, link, StopAttempt(live.job, live.attempt, "evicted" if save else "lost"))
    for ended in roster.ended:
        _ended(core, link, ended)
    present = {(live.job, live.attempt): live for live in roster.live}
    for run in expected:
        if run.key in link.runs:
            _reconcile(core, run, present.get(run.key))
    unwanted = tuple(id for job, id in roster.images if not _wanted(core, link, job, id))
    if unwanted:
        send(core, link, DropImages(unwanted))
    arriving = any(_is_target(core, run) for run in link.runs.values()) or any(
        target == link.host for _, target in core.copies
    )
    suspected, link.doubted = bool(stale or unwanted or arriving or link.doubted), False
    if suspected != ((link.user, link.host) in core.state.ledger.strays):
        core.record(StraysNoted(link.user, link.host, suspected))
    lease_s = core.config.lease_s
    extend_lease(core, link, lease_s)
    sent = [run for run in link.runs.values() if run.sent]
    leases = tuple((*run.key, moves.is_paused(core, run)) for run in sent)
    limits_s = tuple(run.submission.spec.time_limit_s for run in sent)
    send(core, link, Renew(roster.clock, lease_s, leases, closed_times(core, link.host), limits_s))


def _opened(core: Core, link: Link, clock: float) -> None:
    link.clock, link.connecting, link.failures, link.problem = clock, False, 0, ""
    if link.host in core.unreachable.get(link.user, ()):
        core.unreachable[link.user].remove(link.host)
        core.dirty = True
    host = core.hosts.by_name.get(link.host)
    if host and host.set_aside == SUSPECT:
        standing.take_back(core, host)


def _reconcile(core: Core, run: Run, live: AttemptChanged | None) -> None:
    job = run.job
    if live and run.sent:
        _changed(core, run, live)
        if job.cancelling or run.evicting:
            send(
                core, run.link, StopAttempt(*run.key, "cancelled" if job.cancelling else "evicted")
            )
    elif _is_target(core, run):
        moves.proceed(core, core.moves[job.id])
    elif job.cancelling:
        # Its order to start may still be on the way; the host answers this one either way.
        send(core, run.link, StopAttempt(*run.key, "cancelled"))
    elif job.phase == "starting":
        runs.advance(core, run)
    else:
        endings.withdraw(core, run, "lost", "the host has no record of it; it may have rebooted")


def _wanted(core: Core, link: Link, job_id: str, image: str) -> bool:
    if may_come_back(core, job_id):
        return True
    job = core.state.find(job_id)
    if job is None or core.state.submissions[job.number].user != link.user:
        return False
    kept = images.find_image(job, image)
    # An attempt that runs here may have made an image that it is yet to report.
    runs_here = any(id == job_id for id, _ in link.runs)
    return runs_here or (image, link.host) in core.copies or bool(kept and link.host in kept.hosts)


@on(ImageCopied)
def image_copied(core: Core, event: ImageCopied) -> None:
    id = event.image.id
    user = core.copies.pop((id, event.target), None)
    if user is None:
        return
    job = core.state.find(event.image.job)
    kept = images.find_image(job, id) if job else None
    if job is None or kept is None:
        if not event.problem:
            images.drop_copy(core, user, id, event.target)
        move = core.moves.get(event.image.job)
        if job and move and move.stage == "copying" and move.image and move.image.image.id == id:
            moves.dumped(core, move, job.images[-1])  # a newer one took its place on the way
        return
    if not event.problem:
        images.note_copy(core, job, kept, event.target)
    run, move = core.runs.get(job.id), core.moves.get(job.id)
    if move and move.stage == "warming":
        moves.warmed(core, move, event)
    elif move and move.stage == "copying" and move.image and move.image.image.id == id:
        if move.target is None:
            moves.backed_up(core, move)
        elif move.target.link.host == event.target and event.problem:
            moves.target_failed(core, move, event.problem)
        elif move.target.link.host == event.target:
            moves.proceed(core, move)
    elif run and job.phase == "starting" and run.link.host == event.target:
        if not event.problem:
            runs.advance(core, run)
        elif run.image and run.image.image.id == id and event.target not in kept.hosts:
            run.sent = False  # a new leader supposes that it was, but not without its image
            _could_not_fetch(core, run, event)


def _could_not_fetch(core: Core, run: Run, event: ImageCopied) -> None:
    """With a second copy, the first is blamed; with none, it counts as a failed restore."""
    kept = images.find_image(run.job, event.image.id)
    source = core.links.get((run.link.user, event.source))
    if kept and len(kept.hosts) > 1:
        images.distrust(core, run.job, event.image.id, event.source)
        runs.advance(core, run)
    elif source and source.problem:
        endings.withdraw(core, run, "not_started", f"its image is out of reach: {event.problem}")
    else:
        endings.withdraw(core, run, "restore_failed", event.problem)
