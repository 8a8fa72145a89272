"""The scheduling pass, which goes through the waiting jobs and starts those that can start."""

import math
from itertools import chain

from numpy import count_nonzero

from maxrm.model.jobs import Placement
from maxrm.model.tasks.expansion import check_task
from maxrm.model.tasks.substitution import MAX_CHARACTERS, TooLarge
from maxrm.scheduler.core.accounting.limits import limit_reached
from maxrm.scheduler.core.events import Settled, Ticked
from maxrm.scheduler.core.execution import preemption, runs
from maxrm.scheduler.core.execution.clusters import send_to_cluster
from maxrm.scheduler.core.hosts import BoolArray, HostTable, greatest
from maxrm.scheduler.core.placement import constraints, image_choice
from maxrm.scheduler.core.placement.backfill import (
    BackfillHold,
    ResourceHold,
    earliest_resource,
    earliest_room,
)
from maxrm.scheduler.core.placement.selection import filter_hosts, place
from maxrm.scheduler.core.policy import Demand, Policy
from maxrm.scheduler.core.queue.deferred_jobs import release_due_submissions
from maxrm.scheduler.core.queue.ranking import RankedQueue, any_may_start
from maxrm.scheduler.core.state.jobs import Job, Submission
from maxrm.scheduler.core.state.leader import LeaderState

MOST_STARTS = 100  # in one pass, so that requests are served in between
_MOST_STARTED_CHARACTERS = 2 * MAX_CHARACTERS  # in one pass, for the same reason
_FULL = {"held_for_others", *(constraint.__name__ for constraint in constraints.ROOM)}


def request_periodic_pass(core: LeaderState, _: Ticked) -> None:
    """Ask for a pass every second, since loads, forecasts and ages change without an event."""
    if (core.state.waiting or core.memory(preemption.Suspended).jobs) and core.due("pass", 1.0):
        core.dirty = True


def place_jobs(core: LeaderState, _: Settled) -> None:
    release_due_submissions(core)
    if core.dirty:
        core.dirty = False
        preemption.resume_preempted(core)
        if core.state.waiting:
            SchedulingPass(core).run()
    if core.state.to_recheck:
        core.dirty = True


def _characters(submission: Submission, job: Job) -> int:
    try:
        return check_task(submission.spec, submission.identity(job))
    except TooLarge:
        return MAX_CHARACTERS


class SchedulingPass:
    def __init__(self, core: LeaderState) -> None:
        self._core = core
        self._most_cpus = greatest(core.hosts.usable_cpus)
        self._holds: dict[str | None, list[BackfillHold]] = {}  # by queue
        self._resource_holds: dict[str, ResourceHold] = {}  # by name
        self._closed: BoolArray | None = None  # hosts that no later job of this pass may take
        self._full_queues: set[str | None] = set()  # the rest of their limit is held for a job
        config = core.config
        self._preempts = any(queue.urgent or queue.best_effort for queue in config.queues)
        self._needs_free_cpus = not (self._preempts or config.clusters or core.hosts.any_owned)

    def run(self) -> None:
        core, starts, characters = self._core, 0, 0
        if self._is_over():
            return
        lanes = list(core.state.waiting.next_window())
        for lane in lanes:
            if lane.first_since > core.now.wall:
                lane.first_since = core.now.wall
        if not (self._preempts or any_may_start(core, lanes, self._most_cpus)):
            return
        ranked = RankedQueue(core, lanes)
        while not self._is_over() and (taken := ranked.pop()):
            lane, demand = taken
            queue = demand.spec.queue
            was_backfilling = queue in self._holds
            job = lane.first()
            submission = core.state.submissions[job.number]
            started = self._try(job, demand)
            ranked.done(lane, started=started)
            if started:
                self._most_cpus = greatest(core.hosts.usable_cpus)
                starts += 1
                characters += _characters(submission, job)
                if starts == MOST_STARTS or characters >= _MOST_STARTED_CHARACTERS:
                    core.dirty = True
                    return
            elif queue in self._holds and not was_backfilling:
                ranked.backfill(queue, self._most_cpus)

    def _is_over(self) -> bool:
        all_closed = self._closed is not None and count_nonzero(self._closed) == len(self._closed)
        return self._needs_free_cpus and (self._most_cpus <= 0 or bool(all_closed))

    def _try(self, job: Job, demand: Demand) -> bool:
        core, spec = self._core, demand.spec
        if spec.queue in self._full_queues:
            return False
        if limit_reached(core, core.state.submissions[job.number]):
            self._keep_turn(job, demand)
            return False
        if spec.uses and not self._may_take_resources(demand):
            return False
        if job.images and not image_choice.holders(core, job, image_choice.best_image(core, job)):
            return False
        policy = core.policy(core.queue(spec.queue))
        if spec.cluster:
            return send_to_cluster(core, job, demand)
        placement = self._place(demand, policy)
        if placement and placement.best:
            self._start(job, demand, placement)
            return True
        lacks_only_room = placement is None or not _FULL.isdisjoint(placement.removed)
        if (lacks_only_room and self._preempt(job, demand)) or send_to_cluster(core, job, demand):
            return True
        if lacks_only_room:
            self._hold_room(demand, policy)
        return False

    def _keep_turn(self, job: Job, demand: Demand) -> None:
        """Keep a large job's turn at a shared limit, so that small ones cannot starve it."""
        core, spec = self._core, demand.spec
        most = core.queue(spec.queue).max_cpus
        room = math.inf if most is None else most - core.use.queue_cpus[spec.queue, None]
        fills_queue = most is not None and max(room, 1) < spec.total_cpus <= most
        if not fills_queue and sum(spec.uses.values()) <= 1:
            return
        if limit_reached(core, core.state.submissions[job.number], shared=False):
            return
        if filter_hosts(demand, core.hosts, constraints.ELIGIBLE).sum() >= spec.host_count:
            self._hold_resources(demand, 0.0)
            if fills_queue:
                self._full_queues.add(spec.queue)

    def _hold_resources(self, demand: Demand, in_s: float) -> None:
        for name, count in demand.spec.uses.items():
            if name not in self._resource_holds and count <= self._core.config.resources.get(
                name, 0
            ):
                self._resource_holds[name] = earliest_resource(self._core, demand, name, in_s)

    def _may_take_resources(self, demand: Demand) -> bool:
        wanted = ((self._resource_holds.get(name), n) for name, n in demand.spec.uses.items())
        return all(hold.taken_by(demand, count) <= hold.spare for hold, count in wanted if hold)

    def _place(self, demand: Demand, policy: Policy) -> Placement | None:
        """Place a job, or return None if a quick check shows that there is no room."""
        hosts = self._core.hosts
        if demand.spec.cpus > self._most_cpus and not demand.spec.host:
            return None
        if (free := self.held_for_others(demand, hosts)) is not None and not count_nonzero(free):
            return None
        rules = (
            *constraints.ELIGIBLE,
            *policy.constraints,
            *constraints.ROOM,
            self.held_for_others,
        )
        return place(demand, hosts, rules, policy.terms)

    def _start(self, job: Job, demand: Demand, placement: Placement) -> None:
        core = self._core
        host = core.hosts.by_name[placement.best[0].host]
        chosen = [score.host for score in placement.best[: demand.spec.host_count]]
        for hold in chain.from_iterable(self._holds.values()):
            if hold.host.name in chosen:
                hold.admit(demand)
        for name, count in demand.spec.uses.items():
            if held := self._resource_holds.get(name):
                held.spare -= held.taken_by(demand, count)
        runs.start(core, job, demand, host, placement)

    def held_for_others(self, job: Demand, hosts: HostTable) -> BoolArray | None:
        holds = chain.from_iterable(self._holds.values())
        held = [hold.host.name for hold in holds if not hold.allows(job)]
        if self._closed is None:
            return ~hosts.named(held) if held else None
        return ~(self._closed | hosts.named(held))

    def _preempt(self, job: Job, demand: Demand) -> bool:
        """Try to start a job by preemption. To avoid cascades, a job that was evicted may not."""
        core = self._core
        gave_way = job.attempts and job.attempts[-1].outcome in ("evicted", "checkpointed")
        if gave_way or not self._preempts:
            return False
        room = preemption.plan_preemption(core, demand, self.held_for_others)
        if room is None:
            return False
        if room.evict:  # the job starts once they have gone, and the host is held for it
            preemption.preempt(core, preemption.PreemptionPlan(room.host, [], room.evict), job.id)
            self._close(core.hosts.named([room.host.name]))
            return False
        preemption.preempt(core, room, job.id)
        runs.start(core, job, demand, room.host, preemption.placement_on(core, demand, room))
        return True

    def _hold_room(self, demand: Demand, policy: Policy) -> None:
        core, spec = self._core, demand.spec
        fits_any_gap = spec.total_cpus == 1 and not (spec.memory_mib or spec.gpus or spec.exclusive)
        if policy.backfill and (fits_any_gap or spec.queue in self._holds):
            return
        eligible = filter_hosts(demand, core.hosts, (*constraints.ELIGIBLE, *policy.constraints))
        if not policy.backfill:
            self._close(eligible)
        elif holds := earliest_room(core, demand, eligible):
            self._holds[spec.queue] = holds
            self._hold_resources(demand, holds[0].in_s)

    def _close(self, hosts: BoolArray) -> None:
        self._closed = hosts if self._closed is None else self._closed | hosts
