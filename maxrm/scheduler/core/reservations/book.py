"""The durable reservations, their windows in time, and the check of a job that names one."""

from collections.abc import Iterator

from msgspec import Struct

from maxrm.model.errors import InvalidInput, NotAllowed, NotFound, Refused
from maxrm.model.options.cron_syntax import moments
from maxrm.model.reservations import Reservation
from maxrm.scheduler.core.hosts import BoolArray, HostTable
from maxrm.scheduler.core.placement import constraints
from maxrm.scheduler.core.placement.selection import filter_hosts
from maxrm.scheduler.core.policy import Demand
from maxrm.scheduler.core.state.durable import State, StatePart
from maxrm.scheduler.core.state.leader import LeaderState
from maxrm.scheduler.core.state.records import Record

Window = tuple[float, float]  # in Unix time


class Booked(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A reservation as it is stored."""

    name: str
    user: str
    hosts: tuple[str, ...] | None  # None is the whole pool, with the hosts that it gets later
    start_at: float
    duration_s: float
    users: tuple[str, ...] = ()
    shared: bool = False
    maintenance: bool = False
    repeat: str | None = None
    zone: str | None = None
    reason: str = ""

    def windows(self, after: float) -> Iterator[Window]:
        """The reservation's windows that end later than `after`, in order."""
        if self.repeat is None:
            if self.start_at + self.duration_s > after:
                yield self.start_at, self.start_at + self.duration_s
            return
        since = max(self.start_at - 0.001, after - self.duration_s, 0)
        try:
            starts = moments(self.repeat, self.zone or "UTC", since)
        except InvalidInput:  # this host does not know the time zone, which must not stop it
            return
        yield from ((start, start + self.duration_s) for start in starts)

    def overlap(self, start: float, end: float) -> Window | None:
        """The first of its windows that overlaps this span."""
        window = next(self.windows(start), None)
        return window if window and window[0] < end else None

    def mask(self, hosts: HostTable) -> BoolArray:
        return hosts.everywhere if self.hosts is None else hosts.named(self.hosts)

    def holders(self, core: LeaderState) -> frozenset[str]:
        """The users whose jobs may run in it."""
        if self.maintenance:
            return frozenset()
        groups = (group for group in core.config.groups if group.name in self.users)
        return frozenset({self.user, *self.users}).union(*(group.users for group in groups))

    def listed(self, core: LeaderState, window: Window) -> Reservation:
        return Reservation(
            name=self.name,
            user=self.user,
            hosts=tuple(core.hosts.by_name) if self.hosts is None else self.hosts,
            start_at=window[0],
            end_at=window[1],
            active=window[0] <= core.now.wall,
            users=self.users,
            shared=self.shared,
            maintenance=self.maintenance,
            repeat=self.repeat,
            zone=self.zone,
            reason=self.reason,
        )


class ReservationBook(StatePart):
    booked: dict[str, Booked] = {}
    made: int = 0

    def find(self, name: str) -> Booked:
        if name not in self.booked:
            raise NotFound(f"there is no reservation {name!r}; 'maxrm reserve list' shows them")
        return self.booked[name]


class ReservationMade(Record, frozen=True):
    booked: Booked

    def apply(self, state: State) -> None:
        book = state.part(ReservationBook)
        book.made += 1
        book.booked[self.booked.name] = self.booked


class ReservationEnded(Record, frozen=True):
    """A reservation's time is over, or it was removed."""

    name: str

    def apply(self, state: State) -> None:
        del state.part(ReservationBook).booked[self.name]


def check_may_use(core: LeaderState, job: Demand) -> None:
    """Raise unless the job could run in the reservation that it names, if it names one."""
    name = job.spec.reservation
    if not name:
        return
    booked = core.state.part(ReservationBook).find(name)
    if booked.maintenance:
        raise Refused(f"reservation {name} is for maintenance, so no job runs in it")
    if job.user not in booked.holders(core):
        raise NotAllowed(f"reservation {name} belongs to {booked.user}")
    if job.spec.cluster or job.spec.overflow:
        raise InvalidInput("a job in a reservation takes no --cluster or --overflow", "reservation")
    if (job.spec.start_at or 0) >= booked.start_at + booked.duration_s:
        raise Refused(f"reservation {name} ends before the job may start (--at)")
    hosts = booked.mask(core.hosts)
    measured = core.hosts.cpus[hosts].any()
    rules = constraints.LASTING if measured else constraints.DECLARED
    if not (filter_hosts(job, core.hosts, rules) & hosts).any():
        raise Refused(f"the job could never run: no host of reservation {name} meets its needs")
