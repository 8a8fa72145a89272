"""Durations, sizes, moments and numbered names, as people write and read them."""

import math
import re
from datetime import datetime, time, timedelta, tzinfo

from maxrm.model.errors import InvalidInput

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}
_DURATION_PART = (
    r"(\d+(?:\.\d+)?)\s*(weeks?|w|days?|d|hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s)"
)
_MIB = {"k": 1 / 1024, "m": 1, "g": 1024, "t": 1024**2}
LONGEST_S = 100 * 365 * 86_400
LARGEST_MIB = 2**40


def parse_duration(text: str) -> float:
    """Seconds in `90s`, `1h30m`, `2d` or `01:30:00`. A bare number is refused as ambiguous."""
    word = text.strip().lower()
    if clock := re.fullmatch(r"(\d+):([0-5]\d):([0-5]\d)", word):
        seconds = float(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3])
    elif re.fullmatch(rf"(?:{_DURATION_PART}\s*)+", word):
        seconds = sum(float(n) * _SECONDS[unit[0]] for n, unit in re.findall(_DURATION_PART, word))
    elif re.fullmatch(r"\d+(\.\d+)?", word):
        raise InvalidInput(f"the duration {text!r} is ambiguous; add a unit: {word}s or {word}m")
    elif short := re.fullmatch(r"(\d+):(\d\d)", word):
        big, small = int(short[1]), int(short[2])
        raise InvalidInput(
            f"the duration {text!r} is ambiguous; write {big}h{small}m or {big}m{small}s"
        )
    else:
        raise InvalidInput(f"{text!r} is not a duration; write it like 90s, 1h30m, 2d or 01:30:00")
    if seconds > LONGEST_S:
        raise InvalidInput(f"the duration {text!r} is over the limit of 100 years")
    return seconds


def parse_size(text: str) -> int:
    """MiB in `512M`, `4G`, `4GB` or `4GiB`, rounded up. All units are binary."""
    word = text.strip().lower()
    if size := re.fullmatch(r"(\d+(?:\.\d+)?)\s*([kmgt])(?:i?b)?", word):
        mib = float(size[1]) * _MIB[size[2]]
        if mib > LARGEST_MIB:
            raise InvalidInput(f"the size {text!r} is larger than any machine")
        return math.ceil(mib)
    if re.fullmatch(r"\d+(\.\d+)?", word):
        raise InvalidInput(f"the size {text!r} is ambiguous; add a unit: {word}M or {word}G")
    raise InvalidInput(f"{text!r} is not a size; write it like 512M or 4G")


def parse_moment(text: str, now: float, zone: tzinfo | None = None) -> float:
    """Unix time of ISO 8601, `22:00` (the next one), `tomorrow 06:00` or `+2h`.

    Without an offset or a `zone` it is in local time.
    """
    word = text.strip().lower()
    if word == "now":
        return now
    if word.startswith("+"):
        return now + parse_duration(word[1:])
    try:
        if clock := re.fullmatch(r"(?:(today|tomorrow)\s+)?(\d\d?):(\d\d)(?::(\d\d))?", word):
            at = time(int(clock[2]), int(clock[3]), int(clock[4] or 0))
            moment = datetime.combine(datetime.fromtimestamp(now, zone).date(), at, zone)
            if clock[1] == "tomorrow" or (clock[1] is None and moment.timestamp() <= now):
                moment += timedelta(days=1)
            return moment.timestamp()
        moment = datetime.fromisoformat(word.upper())
        return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    except (ValueError, OverflowError):
        raise InvalidInput(
            f"{text!r} is not a moment; write it like 2027-03-01T22:00, 22:00, "
            "'tomorrow 06:00' or +2h"
        ) from None


def format_duration(seconds: float) -> str:
    """The two largest units, such as `1h30m`, in a form that `parse_duration` reads."""
    if 0 < seconds < 10:
        return f"{round(seconds, 1):g}s"
    left = max(round(seconds), 0)
    parts: list[str] = []
    for unit in "dhms":
        count, left = divmod(left, _SECONDS[unit])
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"


def format_size(mib: float) -> str:
    """`512M` or `3.5G`, in a form that `parse_size` reads."""
    for unit in "tg":
        if mib >= _MIB[unit]:
            return f"{round(mib / _MIB[unit], 1):g}{unit.upper()}"
    return f"{mib:.0f}M"


def format_moment(at: float) -> str:
    """ISO 8601 in local time, with its offset, to the second."""
    return datetime.fromtimestamp(at).astimezone().isoformat(timespec="seconds")


def natural_order(text: str) -> str:
    """A sort key that ignores case, and by which ws2 comes before ws10."""
    return pad_numbers(text.lower())


def pad_numbers(text: str) -> str:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), text)
