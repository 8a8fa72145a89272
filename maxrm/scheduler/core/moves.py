"""Checkpoints and moves.

The source is dumped and stays stopped. The target restores, and stays stopped too. Only then is
the new attempt recorded, the source killed and the target thawed. Nothing before that record is
journalled but the image, so after a take-over the source is simply thawed.

A big job that still runs first warms its target: an image is made and copied without a pause, so
that only the pages changed since then travel while the job is stopped. That first image is the one
that is kept, so the pause waits for no disk.
"""

from msgspec.structs import replace

from maxrm.model.jobs import Placement
from maxrm.scheduler.core import constraints, images, runs
from maxrm.scheduler.core.context import Core, Move, Run
from maxrm.scheduler.core.demands import demand_of
from maxrm.scheduler.core.jobs import KeptImage
from maxrm.scheduler.core.links import connect, send, send_clean_up, suspect_strays
from maxrm.scheduler.core.placement import place
from maxrm.scheduler.core.policy import Demand
from maxrm.scheduler.core.records import (
    AttemptBegan,
    AttemptClosed,
    AttemptNumberUsed,
    AttemptPlaced,
    CheckpointProblemNoted,
)
from maxrm.wire.launcher import ImageCopied
from maxrm.wire.orders import CheckpointAttempt, SetPaused, StopAttempt

_LONGEST_S = 3600.0
_MOST_TARGETS = 3
_WORTH_WARMING_MIB = 64
_BEFORE_THE_PAUSE = ("connecting", "warming")
RETRY_S = 300.0
_SPEED_RETRY_S = 1800.0


def is_paused(core: Core, run: Run) -> bool:
    """Whether the scheduler wants this attempt stopped."""
    move = core.moves.get(run.job.id)
    if move and move.goal != "keep" and (run is move.target or move.stage not in _BEFORE_THE_PAUSE):
        return True
    return run.job.preempted


def find_target(
    core: Core, run: Run, wanted: str | None = None, tried: list[str] | None = None
) -> tuple[Demand, Placement]:
    """Where the job could go on now. A host that is `wanted` overrides the job's pin."""
    demand = demand_of(core, run.submission, run.job)
    demand.avoid = {*demand.avoid, run.link.host, *(tried or ())}
    demand.expected_memory_mib = max(demand.expected_memory_mib, run.peak_memory_mib)
    if run.attempt.movable:
        demand.image_from, demand.movable = core.state.ledger.facts.get(run.link.host), True
    if wanted:
        demand.spec = replace(demand.spec, host=wanted)
    policy = core.policy(core.queue(demand.spec.queue))
    rules = (*constraints.ELIGIBLE, *policy.constraints, *constraints.ROOM)
    return demand, place(demand, core.hosts, rules, policy.terms)


def begin(core: Core, move: Move) -> None:
    job = move.source.job
    core.moves[job.id] = move
    move.deadline = core.now.steady + _LONGEST_S
    note_problem(core, move.source, "")
    core.log(f"job {job.id} is being checkpointed on {move.source.link.host}: {move.why}")
    if move.goal == "move":
        _next_target(core, move, "no other host is free for it")
    else:
        _dump(core, move)


def note_problem(core: Core, run: Run, problem: str) -> None:
    core.state.touched[run.job.number] = run.submission
    if problem != run.job.checkpoint_problem:
        core.record(CheckpointProblemNoted(run.job.id, problem))


def _next_target(core: Core, move: Move, problem: str) -> None:
    job = move.source.job
    demand, placement = find_target(core, move.source, move.wanted_host, move.tried)
    if not placement.best or len(move.tried) >= _MOST_TARGETS:
        give_up(core, move, problem)
        return
    host = core.hosts.by_name[placement.best[0].host]
    attempt = runs.new_attempt(job, demand, host, placement)
    attempt.restored = True
    core.record(AttemptNumberUsed(job.id, attempt.number))
    move.tried.append(host.name)
    move.target = runs.occupy(core, job, attempt, demand)
    suspect_strays(core, move.target.link)
    proceed(core, move)


def proceed(core: Core, move: Move) -> None:
    """Take the next step towards the target, whose link must be open before the source stops."""
    target = move.target
    if target is None:
        return
    if target.link.clock is None:
        connect(core, target.link)
    elif move.image:
        target.image = move.image
        runs.advance(core, target, paused=True)
    elif move.stage == "connecting" and _worth_warming(move.source):
        move.stage = "warming"
        _ask_for_image(core, move, pause=False)
    elif move.stage == "connecting":
        _dump(core, move)


def _worth_warming(run: Run) -> bool:
    """Not if the job stands still anyway, or an owner waits for it to go."""
    hurried = run.frozen or run.wanted_away or run.job.preempted
    return not hurried and max(run.memory_mib, run.peak_memory_mib) >= _WORTH_WARMING_MIB


def warm(core: Core, move: Move, image: KeptImage) -> None:
    """Send the target the image that was made without a pause."""
    assert move.target
    if move.for_speed and image.image.connections:
        _keep_connections(core, move)
    else:
        images.copy(core, move.source.job, image, move.target.link.host)


def _keep_connections(core: Core, move: Move) -> None:
    """Give up a move for speed. Nothing is wrong with the job, so any other move may follow."""
    source = move.source
    _stay(core, move, "a move for speed would cut its connections")
    source.next_speed_move_at = core.now.steady + _SPEED_RETRY_S
    images.back_up(core, source.job)


def warmed(core: Core, move: Move, copied: ImageCopied) -> None:
    """A copy has ended. If it failed, the one that counts will say why."""
    if move.target and move.target.link.host == copied.target:
        move.warm = "" if copied.problem else copied.image.id
        _dump(core, move)


def _dump(core: Core, move: Move) -> None:
    move.stage = "dumping"
    _ask_for_image(core, move, pause=move.goal != "keep")


def _ask_for_image(core: Core, move: Move, *, pause: bool) -> None:
    order = CheckpointAttempt(*move.source.key, pause=pause, in_transit=move.goal == "move")
    send(core, move.source.link, order)


def dumped(core: Core, move: Move, image: KeptImage) -> None:
    if move.for_speed and image.image.connections:
        _keep_connections(core, move)
        return
    move.image, move.stage = image, "copying"
    if (
        move.goal == "move"
        and image.image.holds_locks
        and not move.source.submission.spec.interactive
    ):
        # No copy of it can take its file locks while the source lives, so it goes by the queue.
        if move.target:
            _drop_target(core, move)
        move.goal, move.source.must_leave = "park", True
    if move.goal == "move":
        proceed(core, move)
    elif not images.back_up(core, move.source.job):
        backed_up(core, move)


def backed_up(core: Core, move: Move) -> None:
    """The image of a job that stays or is parked is as safe as it will get."""
    if move.goal == "park":
        move.stage = "stopping"
        send(core, move.source.link, StopAttempt(*move.source.key, "migrated"))
    else:
        forget(core, move)


def target_failed(core: Core, move: Move, problem: str) -> None:
    assert move.target
    host = move.target.link.host
    _drop_target(core, move)
    if move.stage == "warming":
        move.stage = "connecting"
    _next_target(core, move, f"it could not go on at {host}: {problem}")


def restored(core: Core, move: Move) -> None:
    source, target, at = move.source, move.target, core.now.wall
    assert target and move.image
    job, saved_s = source.job, move.image.image.ran_s
    images.keep_only(core, job, tuple(k for k in job.images if not images.is_passing(core, job, k)))
    del core.moves[job.id]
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
    send(core, target.link, SetPaused(*target.key, False))
    core.log(f"job {job.id} moved from {source.link.host} to {target.link.host}")


def give_up(core: Core, move: Move, problem: str) -> None:
    """Leave the job where it is, unharmed."""
    _stay(core, move, problem)
    note_problem(core, move.source, problem)
    move.source.next_look_at = core.now.steady + RETRY_S


def _stay(core: Core, move: Move, why: str) -> None:
    source = move.source
    forget(core, move)
    send(core, source.link, SetPaused(*source.key, source.job.preempted))
    core.log(f"job {source.job.id} stays on {source.link.host}: {why}")


def forget(core: Core, move: Move) -> None:
    del core.moves[move.source.job.id]
    core.state.touched[move.source.job.number] = move.source.submission
    if move.target:
        _drop_target(core, move)


def _drop_target(core: Core, move: Move) -> None:
    target, move.target = move.target, None
    assert target
    runs.vacate(core, target)
    if target.sent:
        send_clean_up(core, target.link, StopAttempt(*target.key, "lost"))
