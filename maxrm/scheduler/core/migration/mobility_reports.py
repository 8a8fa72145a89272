"""Handles hosts' reports on whether a job can move, and learns which kinds of job cannot."""

from maxrm.scheduler.core.accounting.estimates import (
    Experience,
    KindFoundMovable,
    KindFoundUnmovable,
)
from maxrm.scheduler.core.state.jobs import kind_of
from maxrm.scheduler.core.state.leader import LeaderState, Run
from maxrm.scheduler.core.state.records import RemarksNoted
from maxrm.wire.messages.orders import Mobility

_MARGIN_S = 60.0


def note_remarks(core: LeaderState, run: Run, remarks: tuple[str, ...]) -> None:
    """Record the host's remarks on the restore of the present attempt. Every roster has them."""
    if remarks and remarks != run.attempt.remarks:
        core.record(RemarksNoted(run.job.id, remarks))


def note_mobility(core: LeaderState, run: Run, found: Mobility, ran_s: float) -> None:
    """Apply a host's finding. Call this before `run.ran_s` is set to `ran_s`.

    One job with a blocker marks its kind as unmovable. Most such jobs are free of blockers at
    first, so the mark is only taken away by a job that gets past the point where it was made.
    """
    was_blocked = run.is_blocked
    if (run.mobility or found).blockers:
        run.blocked_s += max(ran_s - run.ran_s, 0)
    if found != run.mobility:
        run.mobility, core.state.touched[run.job.number] = found, run.submission
    unmovable = core.state.part(Experience).unmovable
    if found.blockers and not was_blocked:
        run.cleared_its_kind = False
        if _key(run) not in unmovable:
            core.record(KindFoundUnmovable(*_key(run), ran_s))
    elif not found.blockers and unmovable:
        blocked_after_s = unmovable.get(_key(run))
        if blocked_after_s is not None and ran_s > blocked_after_s + _MARGIN_S:
            _clear_kind(core, run, ran_s)


def note_completion(core: LeaderState, run: Run, ran_s: float) -> None:
    """A job that completed without a blocker shows that jobs of its kind can move."""
    unmovable = core.state.part(Experience).unmovable
    if unmovable and run.mobility and not run.is_blocked and _key(run) in unmovable:
        _clear_kind(core, run, ran_s)


def _clear_kind(core: LeaderState, run: Run, ran_s: float) -> None:
    """Mark the kind as movable: once an attempt, and only if it mostly had no blocker."""
    if not run.cleared_its_kind and run.blocked_s <= ran_s / 2:
        run.cleared_its_kind = True
        core.record(KindFoundMovable(*_key(run)))
        core.dirty = True


def _key(run: Run) -> tuple[str, str]:
    return run.submission.user, kind_of(run.submission.spec)
