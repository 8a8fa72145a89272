"""Stands in for the launcher and the runners. Jobs take their logged time, and messages none."""

import heapq
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count

from maxrm.model.jobs import Outcome
from maxrm.model.pools.simulation import LoggedJob
from maxrm.wire.messages import orders
from maxrm.wire.messages.launcher import (
    Connect,
    CopyImage,
    Deliver,
    FromLauncher,
    ImageCopied,
    Reported,
)

_Change = orders.SetPaused | orders.CheckpointAttempt | orders.StopAttempt


@dataclass(slots=True, eq=False)
class SimulatedAttempt:
    key: orders.AttemptKey
    user: str
    host: str
    job: LoggedJob
    began_with_s: float  # the work that its image held
    done_s: float
    since: float  # when `done_s` was last brought up to date
    paused: bool
    frozen: bool = False
    has_command: bool = True  # of a job with several hosts, only the first does
    ends_at: float | None = None


@dataclass(slots=True)
class WorkTotals:
    """What became of the jobs. `lost` and `frozen` are in CPU seconds."""

    lost: float = 0.0
    frozen: float = 0.0
    restores: int = 0
    ended_at: dict[str, float] = field(default_factory=dict)


class SimulatedHosts:
    def __init__(self, job_of: Callable[[str], LoggedJob]) -> None:
        self.now = 0.0
        self.messages: deque[FromLauncher] = deque()
        self.guests: dict[tuple[orders.AttemptKey, str], SimulatedAttempt] = {}  # with the host
        self.totals = WorkTotals()
        self._job_of = job_of
        self._ends: list[tuple[float, int, SimulatedAttempt]] = []
        self._numbers = count()

    def next_end(self) -> float:
        while self._ends and self._ends[0][2].ends_at != self._ends[0][0]:
            heapq.heappop(self._ends)
        return self._ends[0][0] if self._ends else float("inf")

    def advance(self, now: float) -> None:
        self.now = now
        while self.next_end() <= now:
            guest = self._ends[0][2]
            self.totals.ended_at[guest.key[0]] = now
            self.end(guest, "completed")

    def on(self, host: str) -> Iterator[SimulatedAttempt]:
        return iter([guest for guest in self.guests.values() if guest.host == host])

    def execute(self, message: Connect | Deliver | CopyImage) -> None:
        if isinstance(message, Connect):
            # No link ever breaks, so a host has no attempts when its link is opened.
            self.messages.append(Reported(message.user, message.host, orders.Roster(self.now)))
        elif isinstance(message, CopyImage):
            self.messages.append(ImageCopied(message.image, message.source, message.target))
        elif isinstance(order := message.order, orders.StartAttempt):
            self._start(message, order)
        elif isinstance(order, _Change) and (
            guest := self.guests.get(((order.job, order.attempt), message.host))
        ):
            self._change(guest, order)

    def _start(self, message: Deliver, order: orders.StartAttempt) -> None:
        key, job, done_s = (order.job, order.attempt), self._job_of(order.job), order.launch.ran_s
        guest = SimulatedAttempt(
            key, message.user, message.host, job, done_s, done_s, self.now, order.paused
        )
        self.guests[key, message.host] = guest
        guest.has_command = message.host == next(iter(order.launch.hosts), message.host)
        self.totals.restores += order.image is not None
        if order.launch.movable:  # it is examined at once, and nothing ever keeps it from moving
            self._report(guest, orders.AttemptChanged(*key, mobility=orders.Mobility()))
        else:
            self._report(guest, orders.AttemptStarted(*key))
        self._plan_end(guest)

    def _change(self, guest: SimulatedAttempt, order: _Change) -> None:
        self._account(guest)
        if isinstance(order, orders.StopAttempt):
            self.end(guest, order.outcome)
            return
        if isinstance(order, orders.SetPaused):
            guest.paused = order.paused
        else:
            guest.paused |= order.pause
            id = str(next(self._numbers))
            image = orders.Image(id=id, job=order.job, size_mib=0, made_at=0, ran_s=guest.done_s)
            self._report(guest, orders.Checkpointed(*guest.key, image, guest.paused))
        self._plan_end(guest)

    def freeze(self, guest: SimulatedAttempt, frozen: bool) -> None:
        self._account(guest)
        guest.frozen = frozen
        ran_s = guest.done_s - guest.began_with_s
        changed = orders.AttemptChanged(*guest.key, frozen="owner" if frozen else "", ran_s=ran_s)
        self._report(guest, changed)
        self._plan_end(guest)

    def end(self, guest: SimulatedAttempt, outcome: Outcome) -> None:
        self._account(guest)
        del self.guests[guest.key, guest.host]
        guest.ends_at, ran_s = None, guest.done_s - guest.began_with_s
        if outcome == "evicted":
            self.totals.lost += ran_s * guest.job.cpus
        self._report(guest, orders.AttemptEnded(*guest.key, outcome, ran_s=ran_s))

    def _account(self, guest: SimulatedAttempt) -> None:
        span_s, guest.since = self.now - guest.since, self.now
        if guest.frozen:
            self.totals.frozen += span_s * guest.job.cpus
        elif not guest.paused:
            guest.done_s += span_s

    def _plan_end(self, guest: SimulatedAttempt) -> None:
        guest.ends_at = None
        if guest.has_command and not (guest.paused or guest.frozen):
            guest.ends_at = self.now + max(guest.job.run_s - guest.done_s, 0)
            heapq.heappush(self._ends, (guest.ends_at, next(self._numbers), guest))

    def _report(self, guest: SimulatedAttempt, report: orders.Report) -> None:
        self.messages.append(Reported(guest.user, guest.host, report))
