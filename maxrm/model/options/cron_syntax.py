"""Reads cron expressions, finds their moments in a time zone, and describes them in words."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from maxrm.model.errors import InvalidInput

_NICKNAMES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_DAYS = "sunday monday tuesday wednesday thursday friday saturday"
_MONTHS = "january february march april may june july august september october november december"
_SHORT_NAMES = {
    name[:length]: name[:3] for name in f"{_DAYS} {_MONTHS}".split() for length in range(3, 10)
}
_TAKES = {
    "second": "0-59",
    "minute": "0-59",
    "hour": "0-23",
    "day-of-month": "1-31, and a day that the month has",
    "month": "1-12 or Jan-Dec",
    "day-of-week": "0-7 or Sun-Sat",
}
_LONGEST = 1000
_SOME_DAY = datetime(2000, 1, 1, tzinfo=UTC)


@lru_cache(maxsize=4096)
def plain_expression(expression: str) -> str:
    """The expression as cronsim reads it. Raises InvalidInput if it is wrong or never comes."""
    text = " ".join(expression.lower().split())
    if len(text) > _LONGEST:
        raise InvalidInput(f"the expression is over the limit of {_LONGEST} characters")
    fields = _NICKNAMES.get(text, text).split()
    if text == "@reboot":
        raise InvalidInput("@reboot cannot be honoured, as a pool does not boot", "expression")
    if len(fields) not in (5, 6):
        raise InvalidInput(
            f"{expression!r} is not a cron expression; give minute, hour, day, month and weekday "
            f"in quotes, like '30 2 * * Mon-Fri', or one of {', '.join(_NICKNAMES)}",
            "expression",
        )
    fields = [re.sub("[a-z]+", lambda m: _SHORT_NAMES.get(m[0], m[0]), each) for each in fields]
    fields[-1] = ",".join(map(_sunday_last, fields[-1].split(",")))
    plain = " ".join(fields)
    try:
        comes = next(CronSim(plain, _SOME_DAY), None)
    except CronSimError as error:
        field = str(error).removeprefix("Bad ")
        raise InvalidInput(
            f"the {field} of {expression!r} is wrong; it takes {_TAKES[field]}, "
            "with ranges from low to high",
            "expression",
        ) from None
    except (AssertionError, TypeError):  # such as a step over 5L, which cronsim does not foresee
        raise InvalidInput(f"{expression!r} is not a cron expression", "expression") from None
    if comes is None:
        raise InvalidInput(f"{expression!r} names a day that never comes", "expression")
    return plain


def _sunday_last(term: str) -> str:
    """Sunday ends the week in `mon-sun`, though by name it is day 0."""
    days = re.fullmatch(r"(\w+)-(?:sun|0)(/\d+)?", term)
    return f"{days[1]}-7{days[2] or ''}" if days and days[1] not in ("sun", "0") else term


def find_zone(name: str) -> ZoneInfo:
    """The IANA zone of this name, in any letter case. Its `key` is the right spelling."""
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        known = _zone_names()
    if name.lower() in known:
        return ZoneInfo(known[name.lower()])
    near = [key for low, key in known.items() if low.endswith(f"/{name.lower()}")]
    hint = f"did you mean {min(near)}?" if near else "give a name like Europe/Berlin or UTC"
    raise InvalidInput(f"{name!r} is not a time zone; {hint}", "zone")


@lru_cache(maxsize=1)
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def moments(expression: str, zone: str, after: float) -> Iterator[float]:
    """The Unix times of an expression that are later than `after`, in order.

    A fixed time of day that a change of the clocks skips comes just after the gap, and one that it
    repeats comes once. With `*` for the hour or the minute, the clock is followed as it runs.
    """
    return _moments(plain_expression(expression), find_zone(zone), after)


def _moments(plain: str, zone: tzinfo, after: float) -> Iterator[float]:
    try:
        for moment in CronSim(plain, datetime.fromtimestamp(after, zone)):
            # From within a repeated hour, cronsim offers the moments of its first pass.
            if (at := moment.timestamp()) > after:
                after = at
                yield at
    except (OverflowError, ValueError):
        return  # the calendar ends with the year 9999


@lru_cache(maxsize=4096)
def describe(expression: str) -> str:
    """The expression in words, such as "At 02:30 on Monday through Friday"."""
    return CronSim(plain_expression(expression), _SOME_DAY).explain()


def format_in_zone(at: float, zone: str) -> str:
    """ISO 8601 with the zone's offset."""
    return datetime.fromtimestamp(at, find_zone(zone)).isoformat(timespec="seconds")
