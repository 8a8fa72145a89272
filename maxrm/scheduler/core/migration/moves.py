"""Checkpoints and moves: the step that is taken on entering each stage of `transitions.MOVES`.

The source is dumped and stays stopped. The target restores, and stays stopped too. Only then is
the new attempt recorded, the source killed and the target thawed. The stages are not journalled,
so after a take-over the source is simply thawed, and its user is told that the move failed.

Memory goes to the target while it is dumped. Where `first_copy.py` finds that it pays, a job is
also copied once while it runs on, so that only the pages changed since then travel while it is
stopped. That first image is the one that is kept, so the second one skips fsync.
"""

from collections.abc import Callable

from msgspec.structs import replace

from maxrm.model.cpus import CpuNeeds
from maxrm.model.jobs import Placement
from maxrm.scheduler.core.execution import images, runs
from maxrm.scheduler.core.execution.links import connect, mark_possible_orphans, send, send_clean_up
from maxrm.scheduler.core.migration import first_copy
from maxrm.scheduler.core.placement import constraints
from maxrm.scheduler.core.placement.demands import demand_of, require_restore
from maxrm.scheduler.core.placement.selection import place
from maxrm.scheduler.core.policy import Demand
from maxrm.scheduler.core.state.jobs import KeptImage
from maxrm.scheduler.core.state.leader import LeaderState, Move, Run
from maxrm.scheduler.core.state.records import (
    AttemptBegan,
    AttemptClosed,
    AttemptNumberUsed,
    AttemptPlaced,
    CheckpointProblemNoted,
    SavingChanged,
)
from maxrm.scheduler.core.state.transitions import MOVES, ImageState, MoveEvent, Stage
from maxrm.wire.messages.launcher import CopyImage, ExpectImage
from maxrm.wire.messages.orders import CheckpointAttempt, Image, SetPaused, StopAttempt

_LONGEST_S = 3600.0
_SOURCE_END_S = 5.0
_MOST_TARGETS = 3
_BEFORE_THE_PAUSE: tuple[Stage, ...] = ("connecting", "predumping", "precopying")
RETRY_S = 300.0
_SPEED_RETRY_S = 1800.0
IMAGE_DROPPED = "its image was dropped on the way"


def fire(core: LeaderState, move: Move, event: MoveEvent, problem: str = "") -> None:
    """Apply an event to a move. `problem` is what its user is told if the move then fails."""
    next_event: MoveEvent | None = event
    if problem and (move.stage, event) in MOVES:
        move.problem = problem
    while next_event and (stage := MOVES.get((move.stage, next_event))):
        move.stage, move.last_event = stage, next_event
        next_event = _STEPS[stage](core, move)


def begin(core: LeaderState, move: Move) -> None:
    job = move.source.job
    core.migration.moves[job.id] = move
    move.deadline = core.now.steady + _LONGEST_S
    note_saving(core, move.source)
    core.log(f"job {job.id} is being checkpointed on {move.source.link.host}: {move.why}")
    fire(core, move, "asked to move" if move.goal == "move" else "asked to save")


def abandon(core: LeaderState, move: Move) -> None:
    """Close a move whose source has ended, or is about to."""
    if move.source.job.cancelling:
        note_problem(core, move.source, "it was cancelled meanwhile")
    fire(core, move, "source ended")


def state_of_image(core: LeaderState, run: Run, *, paused: bool) -> ImageState:
    """Infer the state of an image that has just been made, since its report does not say."""
    move = core.migration.moves.get(run.job.id)
    if not paused:  # it is a periodic one, unless it answers a predump
        return "unproven" if run.predumped else "durable"
    is_for_move = move and move.goal == "move" and move.stage not in _BEFORE_THE_PAUSE
    return "in transit" if is_for_move else "unproven"


def image_made(core: LeaderState, move: Move, kept: KeptImage, *, paused: bool) -> None:
    """Fire the event that an image from the source means at this stage, if it means any."""
    is_awaited = move.stage == "predumping" or (
        move.stage == "dumping" and (paused or move.goal == "keep")
    )
    if not is_awaited:
        if move.image and kept.image.ran_s > move.image.image.ran_s:
            fire(core, move, "job ran on", "it ran on after its image was made")
        return
    move.image, move.dump_ended_at = kept, core.now.steady
    if move.for_speed and kept.image.connections:
        fire(core, move, "would cut connections", "a move for speed would cut its connections")
    elif move.stage == "predumping":
        fire(core, move, "predumped")
    elif move.goal == "keep":
        fire(core, move, "dumped to stay")
    elif move.goal == "park":
        fire(core, move, "dumped to queue")
    elif kept.image.holds_locks and move.source.may_queue:
        # The target cannot take the file locks while the source lives, so the job must queue.
        move.goal, move.source.must_leave = "park", True
        fire(core, move, "dumped to queue")
    else:
        fire(core, move, "dumped to move")


def target_failed(core: LeaderState, move: Move, problem: str) -> None:
    assert move.target
    move.problem = f"it could not go on at {move.target.link.host}: {problem}"
    _drop_target(core, move)
    fire(core, move, "target failed")


def is_paused(core: LeaderState, run: Run) -> bool:
    """Whether the scheduler wants this attempt stopped."""
    move = core.migration.moves.get(run.job.id)
    if move and move.goal != "keep" and (run is move.target or move.stage not in _BEFORE_THE_PAUSE):
        return True
    return run.job.preempted or run.paused or run.job.id in core.migration.thaws_due_at


def thaw_if_waiting(core: LeaderState, job_id: str) -> None:
    """Let a moved job run, which had waited for its source's connections to close.

    It may connect again at once, and a peer such as a ZeroMQ router ignores a second connection
    for as long as it has the first.
    """
    if core.migration.thaws_due_at.pop(job_id, None) and (run := core.runs.get(job_id)):
        send(core, run.link, SetPaused(*run.key, is_paused(core, run)))


def find_target(
    core: LeaderState, run: Run, wanted: str | None = None, tried: list[str] | None = None
) -> tuple[Demand, Placement]:
    """Where the job could go on now. A host that is `wanted` overrides the job's pin."""
    demand = demand_of(core, run.submission, run.job)
    demand.avoid = {*demand.avoid, run.link.host, *(tried or ())}
    demand.expected_memory_mib = max(demand.expected_memory_mib, run.peak_memory_mib)
    move = core.migration.moves.get(run.job.id)
    if move and move.image:
        require_restore(core, demand, run.job, move.image)
    elif run.attempt.movable and (facts := core.state.ledger.facts.get(run.link.host)):
        # The image that it will make is expected to be like the last one from this host.
        last = next((k.image.cpu for k in run.job.images[::-1] if k.made_on == facts.name), None)
        demand.image_from, demand.movable = facts, True
        demand.cpu_needs = CpuNeeds(
            facts.cpu_flags, run.job.cpu_baseline, bool(last and last.fixed_registers)
        )
    if wanted:
        demand.spec = replace(demand.spec, host=wanted)
    policy = core.policy(core.queue(demand.spec.queue))
    rules = (*constraints.ELIGIBLE, *policy.constraints, *constraints.ROOM)
    return demand, place(demand, core.hosts, rules, policy.terms)


def note_saving(core: LeaderState, run: Run) -> None:
    """Journal that a job is being saved, so that a new leader can report the failure."""
    note_problem(core, run, "")
    if not run.job.saving:
        core.record(SavingChanged(run.job.id, True))


def note_problem(core: LeaderState, run: Run, problem: str) -> None:
    core.state.touched[run.job.number] = run.submission
    if problem != run.job.checkpoint_problem:
        core.record(CheckpointProblemNoted(run.job.id, problem))


# The steps. One that is complete at once returns the event that follows from it.


def _connect(core: LeaderState, move: Move) -> MoveEvent | None:
    """Choose a target and open its link, which must happen before the source stops."""
    if not _has_target(core, move):
        return "no target left"
    if not _is_connected(core, move):
        return None
    source = move.source
    hurried = source.frozen or source.wanted_away or source.job.preempted
    # An attempt gets one predump at most while some image is not known to be on disk. Only then
    # can the oldest of several such images be dropped safely.
    is_in_doubt = source.predumped and any(k.state == "unproven" for k in source.job.images)
    pays = first_copy.is_worth_it(core, move) and not (hurried or is_in_doubt)
    return "ready to predump" if pays else "ready to dump"


def _dump(core: LeaderState, move: Move) -> None:
    source, is_first = move.source, move.stage == "predumping"
    move.image, move.dump_began_at = None, core.now.steady
    source.predumped |= is_first
    if target := move.target:
        size_mib = first_copy.size_mib(move)
        image = Image(id="", job=source.job.id, size_mib=size_mib, made_at=0, ran_s=0)
        route = source.link.host, target.link.host
        copy = CopyImage(source.link.user, image, *route, sync=not move.precopied)
        core.instructions.append(ExpectImage(copy))
    order = CheckpointAttempt(
        *source.key,
        pause=not is_first and move.goal != "keep",
        in_transit=move.goal == "move",
        useful_for_s=first_copy.duration_s(core, move) if is_first else 0.0,
    )
    send(core, source.link, order)


def _copy(core: LeaderState, move: Move) -> MoveEvent | None:
    job, kept = move.source.job, _image(move)
    if kept is None:
        move.problem = move.problem or IMAGE_DROPPED
        return "image lost"
    if not _has_target(core, move):
        return "no target left"
    assert move.target
    if move.target.link.host in kept.hosts:
        return "copy ended"
    if _is_connected(core, move):
        images.copy(core, job, kept, move.target.link.host, sync=not _can_skip_sync(move))
    return None


def _restore(core: LeaderState, move: Move) -> None:
    assert move.target
    move.target.image = move.image
    runs.advance(core, move.target, paused=True)


def _back_up(core: LeaderState, move: Move) -> MoveEvent | None:
    _drop_target(core, move)
    kept = _image(move)
    if kept is None:
        move.problem = IMAGE_DROPPED
        return "image lost"
    return None if images.back_up(core, move.source.job, kept) else "copy ended"


def _stop(core: LeaderState, move: Move) -> None:
    send(core, move.source.link, StopAttempt(*move.source.key, "migrated"))


def _commit_move(core: LeaderState, move: Move) -> None:
    source, target, at = move.source, move.target, core.now.wall
    assert target and move.image
    job, saved_s = source.job, move.image.image.ran_s
    if _can_skip_sync(move):
        images.fire(core, job, "carried the job", [move.image])
    del core.migration.moves[job.id]
    runs.vacate(core, source)
    core.record(
        AttemptClosed(
            job.id,
            at,
            "migrated",
            "queued",
            detail=move.why,
            ran_s=max(saved_s - job.saved_s, 0),
            cpu_s=source.cpu_s,
            peak_memory_mib=source.peak_memory_mib,
            saved_s=saved_s,
        )
    )
    core.record(AttemptPlaced(job.id, target.attempt, job.leased, saved_s=saved_s))
    core.record(AttemptBegan(job.id, at))
    core.runs[job.id], target.attempt = target, job.attempts[-1]
    send_clean_up(core, source.link, StopAttempt(*source.key, "migrated"))
    if move.image.image.connections:
        core.migration.thaws_due_at[job.id] = core.now.steady + _SOURCE_END_S
    else:
        send(core, target.link, SetPaused(*target.key, False))
    core.log(f"job {job.id} moved from {source.link.host} to {target.link.host}")


def _fail(core: LeaderState, move: Move) -> None:
    """Let the job stay. If the targets or the image were at fault, the next try is delayed."""
    source = move.source
    _stay(core, move)
    note_problem(core, source, move.problem)
    source.dump_failed |= move.last_event == "dump failed"
    would_recur = move.last_event in ("no target left", "image lost")
    source.next_review_at = core.now.steady + RETRY_S if would_recur else 0.0


def _decline(core: LeaderState, move: Move) -> None:
    _stay(core, move)
    move.source.next_speed_move_at = core.now.steady + _SPEED_RETRY_S


def _close(core: LeaderState, move: Move) -> None:
    job = move.source.job
    del core.migration.moves[job.id]
    core.record(SavingChanged(job.id, False))
    _drop_target(core, move)


_STEPS: dict[Stage, Callable[[LeaderState, Move], MoveEvent | None]] = {
    "connecting": _connect,
    "predumping": _dump,
    "precopying": _copy,
    "dumping": _dump,
    "copying": _copy,
    "restoring": _restore,
    "backing up": _back_up,
    "parking": _back_up,
    "stopping": _stop,
    "moved": _commit_move,
    "failed": _fail,
    "declined": _decline,
    "closed": _close,
}


def _stay(core: LeaderState, move: Move) -> None:
    """Let the job go on where it is. An image that was made on the way is kept like any other."""
    source = move.source
    _close(core, move)
    source.must_leave = False
    send(core, source.link, SetPaused(*source.key, source.job.preempted))
    if kept := _image(move):
        images.back_up(core, source.job, kept)
    core.log(f"job {source.job.id} stays on {source.link.host}: {move.problem}")


def _image(move: Move) -> KeptImage | None:
    """The move's image with its present copies, or None if it has been dropped."""
    return move.image and images.find_image(move.source.job, move.image.image.id)


def _can_skip_sync(move: Move) -> bool:
    """Whether the image need not be synced, since the one that was copied ahead of it is."""
    ahead = images.find_image(move.source.job, move.precopied)
    return bool(ahead and move.image and move.image.image.id != move.precopied)


def _has_target(core: LeaderState, move: Move) -> bool:
    """Pick the best host that has not been tried, unless the move has a target."""
    if move.target:
        return True
    job = move.source.job
    demand, placement = find_target(core, move.source, move.wanted_host, move.tried)
    if not placement.best or len(move.tried) >= _MOST_TARGETS:
        move.problem = move.problem or "no other host is free for it"
        return False
    host = core.hosts.by_name[placement.best[0].host]
    attempt = runs.new_attempt(job, demand, host, placement)
    attempt.restored = True
    core.record(AttemptNumberUsed(job.id, attempt.number))
    move.tried.append(host.name)
    move.target = runs.occupy(core, job, attempt, demand)
    mark_possible_orphans(core, move.target.link)
    return True


def _is_connected(core: LeaderState, move: Move) -> bool:
    """Whether the target's link is open. If not, it is opened, and "target answered" follows."""
    assert move.target
    connect(core, move.target.link)
    return move.target.link.clock is not None


def _drop_target(core: LeaderState, move: Move) -> None:
    target, move.target = move.target, None
    if target:
        runs.vacate(core, target)
        if target.sent:
            send_clean_up(core, target.link, StopAttempt(*target.key, "lost"))
