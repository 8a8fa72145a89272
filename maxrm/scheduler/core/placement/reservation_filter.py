"""The constraint that keeps jobs off the hosts that are reserved for others."""

import math
from dataclasses import dataclass

from maxrm.scheduler.core.hosts import BoolArray, HostBooking, HostTable
from maxrm.scheduler.core.policy import Demand

_STARTING_S = 5.0
_WORTH_STARTING_S = 15.0
_MOVE_S, _MOVE_MIB_PER_S = 45.0, 12.0  # to dump an image and to copy it, on slow hardware


@dataclass(frozen=True, slots=True, eq=False)
class BookedWindow(HostBooking):
    """One window of a reservation, as it was when the bookings were last updated."""

    begun: bool
    shared: bool
    reclaimed: bool  # it is shared, but its own jobs are waiting, so others must leave


def move_notice_s(memory_mib: float) -> float:
    """How long before a reservation starts a movable job must begin to move."""
    return _MOVE_S + memory_mib / _MOVE_MIB_PER_S


def reserved(job: Demand, hosts: HostTable) -> BoolArray | None:
    """Ahead of another user's reservation, a host takes only jobs that end in time or can move."""
    if not hosts.bookings and not job.spec.reservation:
        return None
    closed, reclaimed, held, own = (~hosts.everywhere for _ in range(4))
    over_by = _latest_end(job)
    for booking in hosts.bookings:
        if booking.end <= job.now:
            continue
        if job.user in booking.users:
            if booking.start <= job.now:
                held |= booking.hosts
                if booking.id == job.spec.reservation:
                    own |= booking.hosts
        elif isinstance(booking, BookedWindow) and booking.shared:
            if booking.reclaimed:
                reclaimed |= booking.hosts
        elif over_by > booking.start:
            closed |= booking.hosts & ~_can_leave(job, hosts, booking.start)
    allowed = ~(closed | (reclaimed & ~held))
    return allowed & own if job.spec.reservation else allowed


def _latest_end(job: Demand) -> float:
    """When the job should be over. Without a time limit, twice its expected time is assumed.

    A job that cannot be restarted gets no such benefit of the doubt.
    """
    spec = job.spec
    if spec.time_limit_s:
        return job.now + _STARTING_S + spec.time_limit_s
    if spec.restart or spec.interactive:
        return job.now + move_notice_s(0) + 2 * job.expected_run_s
    return math.inf


def _can_leave(job: Demand, hosts: HostTable, by: float) -> BoolArray:
    if job.now + _WORTH_STARTING_S + move_notice_s(job.expected_memory_mib) > by:
        return ~hosts.everywhere
    if job.spec.checkpoint_signal:
        return hosts.everywhere
    return hosts.can_checkpoint & (job.movable and not job.likely_unmovable)
