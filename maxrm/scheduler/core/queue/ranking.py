"""The order in which a pass takes the waiting jobs."""

import heapq
from collections import defaultdict
from collections.abc import Iterable

from maxrm.model.spec import JobSpec
from maxrm.scheduler.core.accounting.fair_share import FairShares
from maxrm.scheduler.core.accounting.limits import over_soft_limit
from maxrm.scheduler.core.placement.demands import demand_of
from maxrm.scheduler.core.policy import Demand
from maxrm.scheduler.core.state.lanes import Lane
from maxrm.scheduler.core.state.leader import LeaderState

# (tier, -queue priority, policy name, -score, job number). The smallest goes first.
Rank = tuple[int, int, str, float, int]
_Entry = tuple[int, int, int, Rank, int, Lane, Demand]


class RankedQueue:
    """The lanes of one pass, best first.

    Users compete with their best jobs, and `--priority` orders only a user's own jobs.
    """

    def __init__(self, core: LeaderState, lanes: Iterable[Lane]) -> None:
        self._core = core
        self._shares = FairShares(core.state, core.use, core.config, core.now.wall)
        self._backfilling: set[str | None] = set()
        self._own: dict[str, list[_Entry]] = {}
        self._users: list[tuple[Rank, str]] = []
        self._fill(map(self._first_entry, lanes))

    def pop(self) -> tuple[Lane, Demand] | None:
        """Remove and return the next lane. Call `done` before the next `pop`."""
        if not self._users:
            return None
        _, user = heapq.heappop(self._users)
        lane, demand = heapq.heappop(self._own[user])[-2:]
        return lane, demand if lane.ranked[0] is None else self._demand(lane, to_rank=False)

    def done(self, lane: Lane, *, started: bool) -> None:
        """Finish with a lane. If its job started, put it back and rank its user again."""
        own = self._own[lane.user]
        if started:
            lane.first_since = self._core.now.wall
            self._shares.forget()
            if lane.jobs:
                heapq.heappush(own, self._entry(lane, self._demand(lane)))
        if own:
            is_stale = started and own[0][-2] is not lane
            rank = self._rank(self._demand(own[0][-2])) if is_stale else own[0][3]
            heapq.heappush(self._users, (rank, lane.user))

    def backfill(self, queue: str | None, most_cpus: float) -> None:
        """From now on, take a queue's jobs in its policy's order for backfilling."""
        self._backfilling.add(queue)
        left = [entry[-2:] for own in self._own.values() for entry in own]
        fitting = [(lane, job) for lane, job in left if _may_start(job.spec, most_cpus)]
        self._fill(self._entry(lane, job) for lane, job in fitting)

    def _first_entry(self, lane: Lane) -> _Entry:
        core = self._core
        entry: _Entry
        settings, entry = lane.ranked
        if settings is not core.config:
            entry = self._entry(lane, demand := self._demand(lane))
            # A soft limit changes a job's tier while it waits.
            steady = core.policy(core.queue(demand.spec.queue)).steady and not core.config.limits
            lane.ranked = (core.config, entry) if steady else (None, None)
        return entry

    def _fill(self, entries: Iterable[_Entry]) -> None:
        self._own = defaultdict(list)
        for entry in entries:
            self._own[entry[-2].user].append(entry)
        for own in self._own.values():
            heapq.heapify(own)
        self._users = sorted([(own[0][3], user) for user, own in self._own.items()])

    def _demand(self, lane: Lane, *, to_rank: bool = True) -> Demand:
        core, job, shares = self._core, lane.first(), self._shares if to_rank else None
        return demand_of(core, core.state.submissions[job.number], job, lane, shares)

    def _entry(self, lane: Lane, demand: Demand) -> _Entry:
        rank, job = self._rank(demand), lane.first()
        # Among equals, a job that was interrupted goes before those that never ran.
        order = (job.task or 0) - (2**31 if job.attempts else 0)
        return rank[0], rank[1], -demand.spec.priority, rank, order, lane, demand

    def _rank(self, demand: Demand) -> Rank:
        core = self._core
        queue = core.queue(demand.spec.queue)
        policy = core.policy(queue)
        if policy.backfill_priority and demand.spec.queue in self._backfilling:
            score = policy.backfill_priority(demand)
        else:
            score = 0.0
            for rule, weight in policy.priorities.items():
                score += weight * rule(demand)
        over = over_soft_limit(core, core.state.submissions[demand.number])
        tier = -1 if queue.urgent else 2 if queue.best_effort else int(over)
        return tier, -queue.priority, queue.policy or core.config.policy, -score, demand.number


def any_may_start(core: LeaderState, lanes: Iterable[Lane], most_cpus: float) -> bool:
    """Whether any lane might start a job. If none might, there is no need to rank them."""
    submissions = core.state.submissions
    return any(_may_start(submissions[lane.first().number].spec, most_cpus) for lane in lanes)


def _may_start(spec: JobSpec, most_cpus: float) -> bool:
    return spec.cpus <= most_cpus or bool(spec.host or spec.queue or spec.cluster or spec.overflow)
