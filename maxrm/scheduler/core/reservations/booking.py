"""Makes and removes reservations."""

from itertools import count, islice, pairwise

from msgspec.structs import replace

from maxrm.model.errors import InvalidInput, NotAllowed, Refused
from maxrm.model.options.cron_syntax import find_zone, plain_expression
from maxrm.model.reservations import HostNeeds, Reservation, ReservationSpec, check_reservation
from maxrm.model.units import format_moment
from maxrm.scheduler.core.events import Asked, MembershipChanged
from maxrm.scheduler.core.permissions import check_admin
from maxrm.scheduler.core.reservations.book import Booked, ReservationBook, ReservationMade
from maxrm.scheduler.core.reservations.enforcement import end_reservation, update_bookings
from maxrm.scheduler.core.reservations.search import free_hosts, matching_hosts
from maxrm.scheduler.core.state.leader import LeaderState
from maxrm.wire.rpc.calendar import AddReservation, RemoveReservations

_JUST_NOW_S = 60.0  # allows for the request's delay, and for clocks that differ


def add_reservation(core: LeaderState, asked: Asked[AddReservation]) -> Reservation:
    spec, user = asked.request.spec, asked.user
    check_reservation(spec)
    if spec.maintenance:
        check_admin(core, user)
    new = _draft(core, user, spec)
    window = next(new.windows(core.now.wall), None)
    if window is None:
        raise InvalidInput("the reservation would be over before it was made", "start_at")
    matching = matching_hosts(core, user, spec)
    wanted = spec.count or int(matching.sum())
    if not spec.maintenance:
        _check_limits(core, user, wanted * spec.duration_s / 3600)
    hosts = free_hosts(core, new, matching, wanted)
    whole_pool = spec.maintenance and not (spec.hosts or spec.count) and spec.needs == HostNeeds()
    new = replace(new, hosts=None if whole_pool else hosts)
    core.record(ReservationMade(new))
    core.log(
        f"{user} reserved {len(hosts)} of the hosts from {format_moment(window[0])}, "
        f"as {'maintenance ' * spec.maintenance}{new.name}"
    )
    update_bookings(core)
    return new.listed(core, window)


def _draft(core: LeaderState, user: str, spec: ReservationSpec) -> Booked:
    book, now = core.state.part(ReservationBook), core.now.wall
    start_at = now if spec.start_at is None else spec.start_at
    if start_at < now - _JUST_NOW_S:
        raise InvalidInput(f"the start, {format_moment(start_at)}, is in the past", "start_at")
    if spec.name in book.booked:
        raise Refused(f"there is a reservation {spec.name} already; choose another name")
    names = (f"r{number}" for number in count(book.made + 1))
    new = Booked(
        name=spec.name or next(name for name in names if name not in book.booked),
        user=user,
        hosts=None,
        start_at=start_at,
        duration_s=spec.duration_s,
        users=spec.users,
        shared=spec.shared,
        maintenance=spec.maintenance,
        repeat=spec.repeat,
        zone=None if spec.repeat is None else find_zone(spec.zone or "UTC").key,
        reason=spec.reason,
    )
    if spec.repeat is not None:
        plain_expression(spec.repeat)
        if all(one[1] >= two[0] for one, two in pairwise(islice(new.windows(now), 100))):
            raise InvalidInput(
                "each window would last until the next begins; shorten it, or drain the hosts",
                "duration_s",
            )
    return new


def _check_limits(core: LeaderState, user: str, more_hours: float) -> None:
    limits, now = core.config.limits_of(user), core.now.wall
    booked = core.state.part(ReservationBook).booked.values()
    own = [each for each in booked if each.user == user and not each.maintenance]
    if len(own) >= limits.max_reservations:
        raise Refused(
            f"{user} may have {limits.max_reservations} reservations (max-reservations in the "
            f"pool file), and has {len(own)}"
        )
    hours = sum(
        len(each.hosts or ()) * (end - max(start, now)) / 3600
        for each in own
        for start, end in each.windows(now)
    )
    if hours + more_hours > limits.max_reserved_hours + 1e-6:
        raise Refused(
            f"{user} may reserve {limits.max_reserved_hours:g} host hours (max-reserved-hours in "
            f"the pool file); this takes {more_hours:.4g}, and {hours:.4g} are reserved"
        )


def remove_reservations(core: LeaderState, asked: Asked[RemoveReservations]) -> None:
    book = core.state.part(ReservationBook)
    named = [book.find(name) for name in dict.fromkeys(asked.request.names)]
    for booked in named:
        if booked.maintenance:
            check_admin(core, asked.user)
        elif booked.user != asked.user and not core.is_admin(asked.user):
            raise NotAllowed(f"reservation {booked.name} belongs to {booked.user}")
    for booked in named:
        end_reservation(core, booked.name, f"{asked.user} removed it")
    update_bookings(core)


def remove_reservations_of_user(core: LeaderState, event: MembershipChanged) -> None:
    """End the reservations of a user who leaves. Maintenance belongs to the pool, so it stays."""
    if event.key is None:
        for booked in list(core.state.part(ReservationBook).booked.values()):
            if booked.user == event.user and not booked.maintenance:
                end_reservation(core, booked.name, f"{event.user} left the pool")
        update_bookings(core)
