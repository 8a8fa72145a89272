"""Decides which running jobs go elsewhere: for owners, for admins, on request, or for speed."""

import heapq

from maxrm.model.errors import NotAllowed, Refused
from maxrm.scheduler.core.events import Asked, Ticked
from maxrm.scheduler.core.execution import images
from maxrm.scheduler.core.execution.preemption import evict
from maxrm.scheduler.core.hosts import Host
from maxrm.scheduler.core.migration import migration_cost, moves
from maxrm.scheduler.core.migration.movability import why_not_started_movable
from maxrm.scheduler.core.permissions import own_job
from maxrm.scheduler.core.placement.backfill import time_left_s
from maxrm.scheduler.core.placement.reasons import obstacles
from maxrm.scheduler.core.placement.refusals import find_host
from maxrm.scheduler.core.state.jobs import WAITING
from maxrm.scheduler.core.state.leader import LeaderState, Move, Run
from maxrm.scheduler.core.state.records import CheckpointProblemNoted, WorkLost
from maxrm.wire.rpc.images import DiscardImages
from maxrm.wire.rpc.requests import MoveJob

_REVIEW_AGAIN_S = 2.0
_MOST_REVIEWS = 100  # in one tick
STARTING_S = 5.0  # how long a job waits for a host that has not let it start
_YIELDING = ("owner", "slave_silent")
_SETTLED_S = 600.0
_WORTHWHILE_SPEED_UP = 1.5
_FOR_SPEED = "another host is much faster for it now"


def review_running_jobs(core: LeaderState, _: Ticked) -> None:
    """Move jobs off drained hosts and hosts whose owner is back, and to much faster hosts."""
    if not core.due("leavers", 0.5):
        return
    now, hosts = core.now.steady, core.hosts.by_name
    _expire_queued_moves(core)
    for id in [id for id, due_at in core.migration.thaws_due_at.items() if now >= due_at]:
        moves.thaw_if_waiting(core, id)
    balancing = not core.state.waiting and core.due("balance", 30.0)
    must_move: list[Run] = []
    others: list[Run] = []
    for run in core.runs.values():
        if run.members or now < run.next_review_at or (host := hosts.get(run.link.host)) is None:
            continue
        unwelcome = run.frozen in _YIELDING or run.wanted_away or host.drained is not None
        if (unwelcome or balancing) and _could_leave(core, run):
            (must_move if unwelcome else others).append(run)
    for run in _least_recently_reviewed(must_move):
        run.next_review_at = now + _REVIEW_AGAIN_S
        _move_off_host(core, run, hosts[run.link.host])
    for run in _least_recently_reviewed(others):
        run.next_review_at = now
        _move_for_speed(core, run, hosts[run.link.host])


def _least_recently_reviewed(runs: list[Run]) -> list[Run]:
    return heapq.nsmallest(_MOST_REVIEWS, runs, key=lambda run: run.next_review_at)


def _expire_queued_moves(core: LeaderState) -> None:
    for id, queued_move in list(core.migration.queued_moves.items()):
        job = core.state.find(id)
        if job is None or (job.phase in WAITING and core.now.steady > queued_move.until):
            del core.migration.queued_moves[id]
            if job:
                problem = "its room on another host was taken, so it waits for any host"
                core.record(CheckpointProblemNoted(id, problem))
                core.dirty = True


def _could_leave(core: LeaderState, run: Run) -> bool:
    """Whether the job can leave now. One that its host has not let start has no work to lose."""
    job = run.job
    if job.phase == "starting":
        is_kept_back = run.frozen in _YIELDING and run.link.clock is not None
        return is_kept_back and not (job.cancelling or run.evicting)
    saves = run.attempt.movable or run.submission.spec.checkpoint_signal
    return bool(saves) and _is_steady(core, run)


def _is_steady(core: LeaderState, run: Run) -> bool:
    """Whether the job has started, can be reached, and is not being moved or stopped."""
    job = run.job
    busy = (
        job.phase == "starting" or job.cancelling or run.evicting or job.id in core.migration.moves
    )
    return not busy and run.link.clock is not None


def _move_off_host(core: LeaderState, run: Run, host: Host) -> None:
    spec, frozen = run.submission.spec, run.frozen == "owner"
    why = f"the owner of {host.name} is back" if host.drained is None else f"{host.name} is drained"
    if run.job.phase == "starting":
        waited = core.now.steady >= run.unwelcome_since + STARTING_S
        if waited and not core.hosts.vacant[host.row] and not spec.host:
            evict(core, run, run.frozen_because())
        return
    if run.frozen == "slave_silent" and host.drained is None:
        if host.up or core.now.steady < host.silent_since + core.config.owner.grace_s:
            return
        why = run.frozen_because()
    elif host.drained is None:
        grace_ends_at = run.unwelcome_since + core.config.owner.grace_s
        if core.now.steady < grace_ends_at and host.sample.owner != "claimed":
            run.next_review_at = min(run.next_review_at, grace_ends_at)
            return
        if frozen and not migration_cost.worth_leaving(core, run, host):
            return
    has_target = bool(moves.find_target(core, run)[1].best)
    if not run.attempt.movable or (run.saves_itself and not spec.host):
        if (has_target or frozen) and not (spec.interactive and frozen):
            evict(core, run, why)
    elif run.dump_failed:
        run.dump_failed, run.next_review_at = False, core.now.steady + moves.RETRY_S
        if (
            has_target
            and frozen
            and spec.restart
            and not spec.interactive
            and migration_cost.worth_restarting(core, run, host)
        ):
            evict(core, run, f"{why}, and starting again loses less than waiting")
    elif has_target:
        moves.begin(core, Move(run, "move", why))
    elif frozen and run.may_queue and not spec.host:
        moves.begin(core, Move(run, "park", why))


def _move_for_speed(core: LeaderState, run: Run, host: Host) -> None:
    """Move for speed only if the time won is twice the pause, and never back to a host left."""
    job, hosts = run.job, core.hosts
    settled = core.now.wall - run.since > _SETTLED_S
    if not (settled and run.attempt.movable) or job.preempted or run.submission.spec.interactive:
        return
    unhindered = run.mobility and not (run.mobility.blockers or run.mobility.connections)
    if not unhindered or core.now.steady < run.next_speed_move_at:
        return
    left = [attempt.host for attempt in job.attempts if attempt.detail == _FOR_SPEED]
    _, placement = moves.find_target(core, run, tried=left)
    if not placement.best or job.checkpoint_problem:
        return
    target = hosts.by_name[placement.best[0].host]
    speed_up = _guest_speed(core, target, run.cpus) / _guest_speed(core, host, 0)
    gain_s = time_left_s(core, run) * (1 - 1 / speed_up)
    if speed_up >= _WORTHWHILE_SPEED_UP and gain_s > 2 * migration_cost.move_cost_s(run, host):
        moves.begin(core, Move(run, "move", _FOR_SPEED, wanted_host=target.name, for_speed=True))


def _guest_speed(core: LeaderState, host: Host, more_cpus: int) -> float:
    """The speed that jobs get on a host, given its other load and `more_cpus` more in use."""
    wanted = max(host.cpus_in_use + more_cpus, 1)
    left = host.facts.cpus * (1 - float(core.hosts.other_load[host.row]))
    return host.facts.speed * max(min(left / wanted, 1.0), 0.01)


def move_on_request(core: LeaderState, asked: Asked[MoveJob]) -> str:
    request = asked.request
    run = core.runs.get(own_job(core, asked.user, request.job).id)
    if run is None or run.job.phase == "starting":
        raise Refused(f"job {request.job} is not running")
    if not _is_steady(core, run):
        raise Refused(f"job {request.job} is already being moved or stopped, or is out of reach")
    wanted = find_host(core.hosts, request.host).name if request.host else None
    if wanted == run.link.host:
        raise Refused(f"job {request.job} is on {wanted} already")
    by_signal = run.saves_itself and not wanted
    if not (run.attempt.movable or by_signal):
        raise Refused(f"job {request.job} cannot be checkpointed: {_why_no_image(core, run)}")
    if request.migrate:
        demand, placement = moves.find_target(core, run, wanted)
        if not placement.best:
            hindrance = obstacles(core, demand, placement)
            raise Refused(f"job {request.job} has no host to go to: {hindrance}")
    why = f"{asked.user} asked for it"
    if not by_signal:
        moves.begin(core, Move(run, "move" if request.migrate else "keep", why, wanted_host=wanted))
    else:
        run.must_leave = request.migrate
        moves.note_saving(core, run)
        evict(core, run, why)
    return request.job


def _why_no_image(core: LeaderState, run: Run) -> str:
    if run.saves_itself:
        return "it saves its own state and queues again, so leave out --to"
    return "; ".join(why_not_started_movable(core, run))


def discard_on_request(core: LeaderState, asked: Asked[DiscardImages]) -> None:
    """Drop a job's images. A fresh start empties its output, so not even an admin may ask."""
    job = core.state.find(asked.request.job)
    if job is None:
        raise Refused(f"job {asked.request.job[:50]} is not a waiting job or task")
    if (user := core.state.user_of(job)) != asked.user:
        raise NotAllowed(f"only {user} may discard the work of job {job.id}")
    if job.phase not in WAITING:
        raise Refused(f"job {job.id} has a host, and only a waiting job can start afresh")
    if not job.images:
        raise Refused(f"job {job.id} has no checkpoint to discard")
    images.fire(core, job, "user discarded it", job.images)
    reason = "its checkpoint was discarded, so it starts from the beginning"
    core.record(WorkLost(job.id, reason, "queued", discarded=True))
    core.record(CheckpointProblemNoted(job.id, ""))
    core.backoff.paused_hosts.pop(job.id, None)
    core.dirty = True
