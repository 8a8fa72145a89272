"""The calls that add, list and remove advance reservations of hosts."""

from msgspec.structs import replace

from maxrm.client.time_zones import zone_name
from maxrm.model.reservations import HostNeeds, Reservation, ReservationSpec, check_reservation
from maxrm.wire.rpc.calendar import AddReservation, ListReservations, RemoveReservations
from maxrm.wire.rpc.client import RpcClient

__all__ = ["HostNeeds", "Reservation", "ReservationSpec", "Reservations"]


class Reservations:
    """`Client.reservations`. A job runs in one by its name, as `JobSpec.reservation`."""

    def __init__(self, connection: RpcClient) -> None:
        self._connection = connection

    def add(self, spec: ReservationSpec) -> Reservation:
        """Reserve hosts. Raises Refused over a limit, or at a conflict with another reservation.

        After a conflict, the message names the next free time.
        """
        check_reservation(spec)
        zone = None if spec.repeat is None else zone_name(spec.zone)
        return self._connection.call(AddReservation(replace(spec, zone=zone)), Reservation)

    def all(self) -> list[Reservation]:
        """Every user's reservations that have not ended, the earliest first."""
        return self._connection.call(ListReservations(), list[Reservation])

    def remove(self, *names: str) -> None:
        """Remove all or none. Jobs that were to run in them join the ordinary queue."""
        self._connection.call(RemoveReservations(names), None)
