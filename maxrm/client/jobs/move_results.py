"""Judges from a job's attempts whether a checkpoint or a move that was asked for took place."""

from maxrm.model.jobs import Attempt, JobInfo

_SAVED = ("migrated", "checkpointed")


def why_not_saved(before: JobInfo, after: JobInfo) -> str:
    """Why the job was not checkpointed, or "" if it was."""
    source = _attempts_since(before, after)[0]
    if after.checkpoint_problem or source.outcome in (None, *_SAVED):
        return after.checkpoint_problem
    return _describe_interruption(source, after)


def why_not_moved(before: JobInfo, after: JobInfo, to: str | None) -> str:
    """Why the job has not gone on from its saved work at the host asked for, or "" if it has."""
    source, *later = _attempts_since(before, after)
    if source.outcome is None:
        return after.checkpoint_problem or f"the move was interrupted, and it is on {source.host}"
    if source.outcome not in _SAVED:
        return _describe_interruption(source, after)
    hosts = [attempt.host for attempt in later if attempt.started_at is not None]
    if any(host.lower() == to.lower() if to else host != source.host for host in hosts):
        return ""
    place = f"it went on at {hosts[-1]}" if hosts else f"it is {after.state}"
    return f"it was saved but not moved{f' to {to}' if to else ''}, and {place}" + (
        f": {cause}" if (cause := after.checkpoint_problem or after.reason) else ""
    )


def _attempts_since(before: JobInfo, after: JobInfo) -> tuple[Attempt, ...]:
    """The attempt that the request was about, and those that followed it."""
    is_placed = before.attempts and before.attempts[-1].outcome is None
    return after.attempts[len(before.attempts) - bool(is_placed) :] or after.attempts[-1:]


def _describe_interruption(source: Attempt, after: JobInfo) -> str:
    if after.ended:
        return f"it ended meanwhile ({after.state})"
    return f"it was {source.outcome} on {source.host} meanwhile, and is now {after.state}"
