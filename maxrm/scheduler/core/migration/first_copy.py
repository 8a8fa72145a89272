"""Decides whether a job is copied once ahead of its move, by how long earlier moves took.

That first copy stops the job for one more dump. It pays if sending all of the memory would keep
the job stopped for longer than that.
"""

from maxrm.scheduler.core.state.leader import CopySpeed, LeaderState, Move

_LEAST_MIB = 64
_UNMEASURED = CopySpeed(dump_s=1 / 500, copy_s=1 / 110)  # as on a link of 1 Gbit/s


def size_mib(move: Move) -> int:
    return max(move.source.memory_mib, move.source.peak_memory_mib)


def is_worth_it(core: LeaderState, move: Move) -> bool:
    """The job's host has the last word, as only it can see how quickly the memory changes."""
    speed = _speed(core, move)
    return size_mib(move) >= _LEAST_MIB and speed.copy_s >= 2 * speed.dump_s


def duration_s(core: LeaderState, move: Move) -> float:
    return size_mib(move) * _speed(core, move).copy_s


def note_copied(core: LeaderState, move: Move) -> None:
    """Learn from the copy that has just reached the target, if it had to send everything."""
    assert move.image and move.target
    image, hosts = move.image.image, (move.source.link.host, move.target.link.host)
    others = (kept for kept in move.source.job.images if kept.image.id != image.id)
    if image.size_mib < _LEAST_MIB or any(set(hosts) <= set(kept.hosts) for kept in others):
        return
    dump_s, copy_s = move.dump_ended_at - move.dump_began_at, core.now.steady - move.dump_ended_at
    speed = CopySpeed(dump_s / image.size_mib, copy_s / image.size_mib)
    core.migration.speeds |= dict.fromkeys(hosts, speed)


def _speed(core: LeaderState, move: Move) -> CopySpeed:
    """That of the slower host, among those that have been measured."""
    assert move.target
    measured = (core.migration.speeds.get(run.link.host) for run in (move.source, move.target))
    return max(filter(None, measured), key=lambda speed: speed.copy_s, default=_UNMEASURED)
