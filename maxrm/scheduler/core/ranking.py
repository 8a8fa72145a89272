"""The order in which a pass takes the waiting jobs."""

import heapq
from collections.abc import Iterable

from maxrm.scheduler.core.context import Core
from maxrm.scheduler.core.demands import demand_of
from maxrm.scheduler.core.limits import over_soft_limit
from maxrm.scheduler.core.policy import Demand
from maxrm.scheduler.core.shares import Standings
from maxrm.scheduler.core.waiting import Lane

# Tier, less the queue's priority, policy, less the job's score, and its number. Smallest first.
Rank = tuple[int, int, str, float, int]
_Own = tuple[int, int, int, Rank, int, Lane]


class Line:
    """Users compete with their best jobs. `--priority` orders only a user's own."""

    def __init__(self, core: Core, lanes: Iterable[Lane]) -> None:
        self._core = core
        self._standings = Standings(core.state, core.use, core.config, core.now.wall)
        self._backfilling: set[str | None] = set()
        self._own: dict[str, list[_Own]] = {}
        self._users: list[tuple[Rank, str]] = []
        self._fill(lanes)

    def pop(self) -> tuple[Lane, Demand] | None:
        """The next lane, which leaves the line. Call `done` before the next `pop`."""
        if not self._users:
            return None
        _, user = heapq.heappop(self._users)
        lane = heapq.heappop(self._own[user])[-1]
        return lane, self._demand(lane)

    def done(self, lane: Lane, *, started: bool) -> None:
        """If its job started, the lane comes back in with its next."""
        own = self._own[lane.user]
        if started and lane.jobs:
            heapq.heappush(own, self._entry(lane))
        if own:
            rank = self._rank(self._demand(own[0][-1])) if started else own[0][3]
            heapq.heappush(self._users, (rank, lane.user))

    def backfill(self, queue: str | None, most_cpus: float) -> None:
        """From now on, take a queue's jobs in its policy's order for backfilling."""
        self._backfilling.add(queue)
        lanes = [entry[-1] for own in self._own.values() for entry in own]
        submissions = self._core.state.submissions

        def may_start(lane: Lane) -> bool:
            spec = submissions[lane.first().number].spec
            return spec.cpus <= most_cpus or bool(spec.host or spec.queue or spec.overflow)

        self._fill(filter(may_start, lanes))

    def _fill(self, lanes: Iterable[Lane]) -> None:
        self._own = {}
        for lane in lanes:
            self._own.setdefault(lane.user, []).append(self._entry(lane))
        for own in self._own.values():
            heapq.heapify(own)
        self._users = sorted((own[0][3], user) for user, own in self._own.items())

    def _demand(self, lane: Lane) -> Demand:
        job = lane.first()
        submission = self._core.state.submissions[job.number]
        return demand_of(self._core, submission, job, lane.kind, self._standings)

    def _entry(self, lane: Lane) -> _Own:
        demand = self._demand(lane)
        rank, job = self._rank(demand), lane.first()
        # Among equals, a job that was interrupted goes before those that never ran.
        order = (job.task or 0) - (2**31 if job.attempts else 0)
        return rank[0], rank[1], -demand.spec.priority, rank, order, lane

    def _rank(self, demand: Demand) -> Rank:
        core = self._core
        queue = core.queue(demand.spec.queue)
        policy = core.policy(queue)
        if policy.backfill_priority and demand.spec.queue in self._backfilling:
            score = policy.backfill_priority(demand)
        else:
            score = sum([weight * rule(demand) for rule, weight in policy.priorities.items()])
        over = over_soft_limit(core, core.state.submissions[demand.number])
        tier = -1 if queue.urgent else 2 if queue.best_effort else int(over)
        return tier, -queue.priority, queue.policy or core.config.policy, -score, demand.number
