"""The terms on which an owner lends a host, and the host as its owner sees it."""

import re
import time
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from maxrm.model.errors import InvalidInput

OwnerState = Literal["absent", "present", "claimed", "unknown", "asleep"]

OPT_OUT_FILE = "/var/tmp/maxrm-opt-out"
SYSTEM_OPT_OUT_FILE = "/etc/maxrm-opt-out"
HOME_OPT_OUT_FILE = ".maxrm-opt-out"  # in the home of a host's named owner

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_WORDS = {"daily": "mon-sun", "weekdays": "mon-fri", "weekends": "sat-sun"}
_DAY_MINUTES = 24 * 60
_WEEK_MINUTES = 7 * _DAY_MINUTES
_MAX_RULES = 50


def parse_hours(text: str) -> list[tuple[int, int]]:
    """The spans in `mon-fri 09:00-18:00`, `sat,sun` or `22:00-06:00`.

    Each is its start, in minutes after Monday's midnight, and its length. One that ends before it
    starts goes on into the next day.
    """
    words = re.sub(r"\s*([-,])\s*", r"\1", text.strip().lower().replace("\N{EN DASH}", "-"))
    clock = r"([0-9]{1,2})(?::([0-5][0-9]))?"
    found = re.fullmatch(rf"([a-z,-]+)?\s*(?:{clock}-{clock})?", words)
    if not words or not found:
        raise InvalidInput(
            f"{text!r} are not weekly hours; write them like 'mon-fri 09:00-18:00' or 'sat,sun'"
        )
    start, end = 0, _DAY_MINUTES
    if found[2]:
        start, end = (60 * int(found[at]) + int(found[at + 1] or 0) for at in (2, 4))
    if start >= _DAY_MINUTES or end > _DAY_MINUTES or start == end:
        raise InvalidInput(f"the times in {text!r} must differ, and lie between 00:00 and 24:00")
    length = (end - start) % _DAY_MINUTES or _DAY_MINUTES
    days = {day for part in (found[1] or "daily").split(",") for day in _day_range(part)}
    return [(day * _DAY_MINUTES + start, length) for day in sorted(days)]


def _day_range(text: str) -> list[int]:
    ends = []
    for word in _DAY_WORDS.get(text, text).split("-", 1):
        named = [day for day, name in enumerate(_DAYS) if len(word) > 1 and name.startswith(word)]
        if not named:
            raise InvalidInput(f"{word!r} is not a day; write mon, tue, wed, thu, fri, sat or sun")
        ends.append(named[0])
    return [(ends[0] + step) % 7 for step in range((ends[-1] - ends[0]) % 7 + 1)]


class Lending(Struct, frozen=True, kw_only=True):
    """An owner's limits on when and how much of a host is lent. None sets no limit."""

    keep_hours: tuple[str, ...] = ()  # such as "mon-fri 09:00-18:00"; nothing is lent in them
    cpus: int | None = None
    memory_mib: int | None = None
    keep_awake: bool = True  # the owner's watcher puts off an idle suspend while guests run

    def check(self) -> None:
        """Raises InvalidInput unless the terms make sense."""
        if len(self.keep_hours) > _MAX_RULES:
            raise InvalidInput(f"give at most {_MAX_RULES} sets of hours")
        for hours in self.keep_hours:
            parse_hours(hours)
        for limit in (self.cpus, self.memory_mib):
            if limit is not None and not 1 <= limit <= 2**40:
                raise InvalidInput(f"cannot lend {limit}; to lend nothing, use maxrm owner claim")

    def kept_at(self, unix_time: float) -> str | None:
        """The entry of `keep_hours` that contains this moment by the local clock, if any does."""
        local = time.localtime(unix_time)
        minute = local.tm_wday * _DAY_MINUTES + local.tm_hour * 60 + local.tm_min
        for hours in self.keep_hours:
            if any((minute - at) % _WEEK_MINUTES < length for at, length in parse_hours(hours)):
                return hours
        return None


class Guest(Struct, frozen=True, kw_only=True):
    job: str
    name: str
    user: str
    state: Literal["running", "frozen", "yielding", "leaving"]
    cpu_percent: float  # of the whole host
    memory_mib: int
    started_at: float
    pid: int = 0  # of its supervisor
    freeze_s: float | None = None  # the longest that it took to freeze for the owner, if it has


class PastGuest(Struct, frozen=True, kw_only=True):
    """A job or an array that has been on this host."""

    job: str
    name: str
    user: str
    started_at: float
    ended_at: float
    runs: int = 1  # its tasks and attempts
    present_s: float  # their time here, frozen or not
    freeze_s: float | None = None  # as in Guest

    def after(self, earlier: "PastGuest") -> "PastGuest":
        """One entry for this and for an earlier one of the same job."""
        freezes_s = [each.freeze_s for each in (self, earlier) if each.freeze_s is not None]
        return replace(
            self,
            started_at=min(self.started_at, earlier.started_at),
            runs=self.runs + earlier.runs,
            present_s=self.present_s + earlier.present_s,
            freeze_s=max(freezes_s, default=None),
        )


class OwnerStatus(Struct, frozen=True, kw_only=True):
    """One pool's view of this host."""

    pool: str
    account: str  # who runs the pool
    host: str
    dedicated: bool
    owner: str | None  # the named one
    state: OwnerState
    reason: str
    sensor: str
    idle_s: float | None
    claimed_by: str | None
    claim_ends_at: float | None
    lending: Lending
    guests: tuple[Guest, ...]
    schedulers: tuple[str, ...] = ()  # the hosts to join it at; none for a pool of one account
    past_guests: tuple[PastGuest, ...] = ()  # the newest first; for the owner alone
    open_patterns: bool = False  # every user may see when the owner is usually there


def what_is_recorded(open_patterns: bool) -> list[str]:
    """What a pool learns of an owner, and who can see that, in sentences for the owner."""
    viewers = "Every user of the pool" if open_patterns else "Its admins"
    return [
        "maxrm learns that there was input, never what it was.",
        "Every user of the pool can see whether the computer is in use, how long it has been "
        "idle, who is logged in, and its load, now and in the past.",
        f"The pool also learns at which times of the week you are usually there. {viewers} can "
        "see that pattern.",
    ]
