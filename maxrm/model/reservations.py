"""Advance reservations, as they are asked for and as they are listed."""

import re

from msgspec import Struct

from maxrm.model.errors import InvalidInput
from maxrm.model.spec_checks import check_range
from maxrm.model.units import LONGEST_S

_MAX_TEXT = 200
_MAX_WORDS = 100


class HostNeeds(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What each host must be or have. The fields mean what they do in a JobSpec."""

    cpus: int = 1
    memory_mib: int | None = None
    gpus: int = 0
    gpu_memory_mib: int | None = None
    os: str | None = None
    arch: str | None = None
    tags: tuple[str, ...] = ()
    min_speed: float | None = None
    exclude: tuple[str, ...] = ()


class ReservationSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Hosts for a time: of those named, or of all, `count` or every one that meets `needs`."""

    duration_s: float
    start_at: float | None = None  # None means now; if it repeats, no window begins earlier
    name: str | None = None
    hosts: tuple[str, ...] = ()
    count: int | None = None
    needs: HostNeeds = HostNeeds()
    users: tuple[str, ...] = ()  # users and groups who may use it too
    shared: bool = False  # anybody's jobs may use what its own leave free
    maintenance: bool = False  # no job may be there; only for admins
    repeat: str | None = None  # a cron expression for the start of each maintenance window
    zone: str | None = None  # of `repeat`; None means the caller's
    reason: str = ""


class Reservation(Struct, frozen=True, kw_only=True):
    """A reservation as listed. The times are those of its present or next window."""

    name: str
    user: str
    hosts: tuple[str, ...]
    start_at: float
    end_at: float
    active: bool
    users: tuple[str, ...]
    shared: bool
    maintenance: bool
    repeat: str | None
    zone: str | None
    reason: str


def check_reservation(spec: ReservationSpec) -> None:
    """Raise InvalidInput, naming the field, if no pool could make sense of the reservation."""
    if not 1 <= spec.duration_s <= LONGEST_S:
        raise InvalidInput("a reservation lasts from a second to 100 years", "duration_s")
    check_range("start_at", spec.start_at)
    for field in HostNeeds.__struct_fields__:
        check_range(field, getattr(spec.needs, field))
    if spec.name is not None and not re.fullmatch(r"\w[\w.-]{0,39}", spec.name):
        raise InvalidInput("a name is up to 40 letters, digits, dots and dashes", "name")
    if spec.count is not None and spec.count < 1:
        raise InvalidInput("the count of hosts must be 1 or more", "count")
    if spec.repeat is not None and not spec.maintenance:
        raise InvalidInput("only maintenance can repeat (--maintenance)", "repeat")
    if spec.maintenance and (spec.shared or spec.users):
        raise InvalidInput("nobody's jobs run during maintenance, so it is not shared", "shared")
    if len(spec.reason) > _MAX_TEXT:
        raise InvalidInput(f"the reason is over the limit of {_MAX_TEXT} characters", "reason")
    if len(spec.users) > _MAX_WORDS or any(not 0 < len(u) <= _MAX_TEXT for u in spec.users):
        raise InvalidInput(f"name up to {_MAX_WORDS} users or groups", "users")
