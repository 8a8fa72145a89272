"""Passes the result of an image's copy on to the job's images, and to whatever waits for it."""

from maxrm.model.failures import AGAINST_THE_COPY, NO_ROOM
from maxrm.scheduler.core.execution import images, runs
from maxrm.scheduler.core.migration import first_copy, moves
from maxrm.scheduler.core.placement import image_choice
from maxrm.scheduler.core.reconciliation import endings
from maxrm.scheduler.core.reconciliation.report_validation import sanitise
from maxrm.scheduler.core.state.leader import LeaderState, Move, Run
from maxrm.wire.messages.launcher import ImageCopied

_MOST_BACKUP_HOSTS = 3


def image_copied(core: LeaderState, event: ImageCopied) -> None:
    id, event = event.image.id, sanitise(event)
    copy = core.migration.copies.pop((id, event.target), None)
    if copy is None:
        return
    job = core.state.find(event.image.job)
    kept = images.find_image(job, id) if job else None
    if not event.problem and not kept:
        images.drop_copy(core, copy.user, id, event.target)
    if job is None:
        return
    if kept and not event.problem:
        images.add_copy(core, job, kept, event.target, synced=copy.sync)
    elif event.problem and event.kind in AGAINST_THE_COPY:
        images.drop_bad_copy(core, job, id, event.source)

    run, move = core.runs.get(job.id), core.migration.moves.get(job.id)
    move = move if move and move.image and move.image.image.id == id else None
    if run and _waits_for(run, event):
        _fetched(core, run, event)
    elif move and move.stage in ("precopying", "copying"):
        _reached_target(core, move, event)
    elif kept and event.kind in NO_ROOM and len(copy.failed) + 1 < _MOST_BACKUP_HOSTS:
        if not images.back_up(core, job, kept, (*copy.failed, event.target)) and move:
            moves.fire(core, move, "copy ended")
    elif move and event.kind in AGAINST_THE_COPY and not images.find_image(job, id):
        moves.fire(core, move, "image lost", event.problem)
    elif move:
        moves.fire(core, move, "copy ended")
    if job.phase in ("queued", "held") and kept and not job.images:
        endings.lose_work(core, job, f"its image is lost: {event.problem}")


def _waits_for(run: Run, event: ImageCopied) -> bool:
    """Whether this attempt is to be restored from the copy, and has not had its order yet."""
    needs = run.image and (run.image.image.id, run.link.host) == (event.image.id, event.target)
    return bool(needs) and run.job.phase == "starting" and not run.ordered


def _fetched(core: LeaderState, run: Run, event: ImageCopied) -> None:
    """After a failure that may be the source's, the image's other holders are tried in turn."""
    job = run.job
    if job.cancelling:
        return
    kept = images.find_image(job, event.image.id)
    if event.problem:
        run.failed_sources.append(event.source)
    untried = kept and set(image_choice.holders(core, job, kept)).difference(run.failed_sources)
    if (kept and not event.problem) or (untried and event.kind not in NO_ROOM):
        runs.advance(core, run)
    else:
        run.sent = False  # a new leader supposes that it was, but not without its image
        problem = event.problem or moves.IMAGE_DROPPED
        endings.withdraw(core, run, "restore_failed", problem, event.kind)


def _reached_target(core: LeaderState, move: Move, event: ImageCopied) -> None:
    if not (move.target and move.target.link.host == event.target):
        return
    if not images.find_image(move.source.job, event.image.id):
        moves.fire(core, move, "image lost", event.problem or moves.IMAGE_DROPPED)
    elif event.problem and (move.stage == "copying" or event.kind in NO_ROOM):
        moves.target_failed(core, move, event.problem)
    else:  # a move does without a first copy that failed
        if not event.problem and len(move.tried) == 1:
            first_copy.note_copied(core, move)
        if move.stage == "precopying" and not event.problem:
            move.precopied = event.image.id
        moves.fire(core, move, "copy ended")
