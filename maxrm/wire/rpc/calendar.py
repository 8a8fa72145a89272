"""Requests about recurring jobs and reservations."""

from maxrm.model.cron import CronSpec, Missed, Overlap
from maxrm.model.reservations import ReservationSpec
from maxrm.wire.rpc.requests import Request


class AddCronEntries(Request, frozen=True):
    """All are added or none. Answered with their ids, in order."""

    specs: tuple[CronSpec, ...]
    once: bool = False  # give the id of an equal entry of the user's, instead of adding a second


class EditCronEntry(Request, frozen=True):
    """None leaves a setting as it is. Answered with the entry's id."""

    entry: str
    expression: str | None = None
    zone: str | None = None
    missed: Missed | None = None
    overlap: Overlap | None = None


class RemoveCronEntries(Request, frozen=True):
    """Entries are named by id, or one's own by name."""

    entries: tuple[str, ...]


class ListCronEntries(Request, frozen=True):
    entries: tuple[str, ...] = ()  # empty means the caller's
    everyone: bool = False
    runs: int = 1  # how many of each entry's latest


class AddReservation(Request, frozen=True):
    spec: ReservationSpec


class RemoveReservations(Request, frozen=True):
    names: tuple[str, ...]


class ListReservations(Request, frozen=True):
    pass
