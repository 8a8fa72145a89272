"""Times, sizes, counts and dependencies, as sbatch(1) writes them."""

import math
import re
from datetime import date, datetime, time, timedelta
from typing import Any

from maxrm.model.errors import InvalidInput
from maxrm.model.spec import JobSpec

_NAMED_HOURS = {"midnight": 0, "elevenses": 11, "noon": 12, "fika": 15, "teatime": 16}
_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}
_DEPENDENCIES = {
    "afterok": "after",
    "afterany": "after_any",
    "afternotok": "after_failure",
    "after": "after_start",
    "afterstart": "after_start",
    "aftercorr": "after_each",
    "afterburstbuffer": "after_any",
}
DEPENDENCY_FIELDS = (*_DEPENDENCIES.values(), "after_either", "after_namesakes")


def parse_time_limit(text: str) -> float | None:
    """Seconds in M, M:S, H:M:S, D-H, D-H:M or D-H:M:S; None for no limit."""
    if text.lower() in ("unlimited", "infinite", "-1"):
        return None
    form = re.fullmatch(r"(?:([0-9]{1,9})-)?([0-9]{1,12}(?::[0-9]{1,12}){0,2})", text)
    if not form:
        raise InvalidInput(
            f"{text!r} is not a Slurm time; write minutes, H:MM:SS or DAYS-HOURS[:MM[:SS]]"
        )
    parts = [int(part) for part in form[2].split(":")]
    units = (3600, 60, 1) if form[1] or len(parts) == 3 else (60, 1)
    seconds = int(form[1] or 0) * 86_400 + sum(n * s for n, s in zip(parts, units, strict=False))
    return float(seconds) or None


def parse_memory(text: str) -> int:
    """MiB in `4G`, `4gb` or `4000`, rounded up."""
    size = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?)(?:([kmgt])(?:i?b)?)?", text.lower())
    if not size:
        raise InvalidInput(f"{text!r} is not a Slurm size; write it like 4000, 500M or 4G")
    return math.ceil(float(size[1]) * 1024.0 ** ("kmgt".index(size[2] or "m") - 1))


def parse_count(text: str, least: int = 1) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) < least:
        raise InvalidInput(f"{text!r} is not a whole number from {least} up")
    return int(text)


def parse_least_nodes(text: str) -> int:
    """The fewest hosts that `2`, `1-4` or `1,2,4-8:2` allows."""
    if not re.fullmatch(r"[0-9]+(-[0-9]+(:[0-9]+)?)?(,[0-9]+(-[0-9]+(:[0-9]+)?)?)*", text):
        raise InvalidInput(f"{text!r} is not a number of nodes")
    return min(parse_count(part.partition("-")[0]) for part in text.split(","))


def parse_gpus(text: str) -> tuple[int, str]:
    """The count and the type in `2`, `a100:2`, `a100` or nothing."""
    kind, _, count = text.rpartition(":")
    if count and not count.isdecimal() and not kind:
        kind, count = count, ""
    return parse_count(count or "1", least=0), kind


def parse_moment(text: str, now: float) -> float:
    """Unix time of a value of --begin or --deadline."""
    word = text.strip().lower()
    if later := re.fullmatch(r"now(?:\+([0-9]{1,9})([a-z]*))?", word):
        for unit, seconds in _SECONDS.items():
            if unit.startswith(later[2] or "s"):
                return now + int(later[1] or 0) * seconds
    try:
        today = datetime.fromtimestamp(now).date()
        day, rest = _day(word, today)
        moment = datetime.combine(day or today, _clock(rest) if rest or not day else time())
        if day is None and moment.timestamp() <= now:
            moment += timedelta(days=1)
        return moment.timestamp()
    except (ValueError, OverflowError):
        raise InvalidInput(
            f"{text!r} is not a Slurm moment; write it like 16:00, now+1hour or 2027-01-20T12:34"
        ) from None


def _day(word: str, today: date) -> tuple[date | None, str]:
    if named := re.fullmatch(r"(today|tomorrow)[-t ]?(.*)", word):
        return today + timedelta(days=named[1] == "tomorrow"), named[2]
    if iso := re.fullmatch(r"(\d{4}-\d\d-\d\d)(?:t(.+))?", word):
        return date.fromisoformat(iso[1]), iso[2] or ""
    if short := re.fullmatch(r"(\d\d)[/.]?(\d\d)(?:[/.]?(\d\d))?(?:-(.+))?", word):
        day = date(2000 + int(short[3]) if short[3] else today.year, int(short[1]), int(short[2]))
        return day if short[3] or day >= today else day.replace(day.year + 1), short[4] or ""
    return None, word


def _clock(word: str) -> time:
    if word in _NAMED_HOURS:
        return time(_NAMED_HOURS[word])
    clock = re.fullmatch(r"(\d\d?)(?::(\d\d))?(?::(\d\d))?\s*([ap]m)?", word)
    if not clock or not (clock[2] or clock[4]) or (clock[4] and int(clock[1]) > 12):
        raise ValueError(word)
    hour = int(clock[1]) % 12 + 12 * (clock[4] == "pm") if clock[4] else int(clock[1])
    return time(hour, int(clock[2] or 0), int(clock[3] or 0))


def parse_dependencies(text: str) -> dict[str, Any]:
    """JobSpec fields for `afterok:1:2,afterany:3_4`. Ids may also be as PBS writes them."""
    if "?" in text and "," in text:
        raise InvalidInput("dependencies are joined by ',' for all or by '?' for any, not by both")
    fields: dict[str, Any] = {"after_either": True} if "?" in text else {}
    field = "after_any"
    for part in re.split("[,?]", text):
        ids = part.split(":")
        if part.lower() == "singleton":
            fields["after_namesakes"] = True
            continue
        if not ids[0][:1].isdecimal():
            kind = ids.pop(0).lower().removesuffix("array")
            if kind not in _DEPENDENCIES:
                raise InvalidInput(
                    f"maxrm cannot honour the dependency {kind!r}; "
                    f"it has {', '.join(_DEPENDENCIES)} and singleton"
                )
            field = _DEPENDENCIES[kind]
        if re.search(r"\+0*[1-9]", part):
            raise InvalidInput(f"maxrm cannot honour the delay in {part!r}; use --begin")
        fields[field] = (
            *fields.get(field, ()),
            *(_job_id(id.partition("+")[0]) for id in ids or [""]),
        )
    return fields


def _job_id(text: str) -> str:
    id = re.fullmatch(r"([0-9]+)(?:[_.]([0-9]+)|_\*|\[([0-9]*)\])?(?:[.@][A-Za-z].*)?", text)
    if not id:
        hint = "; variables are not filled in here, so use --after" if "$" in text else ""
        raise InvalidInput(f"{text!r} is not a job id{hint}")
    return ".".join(filter(None, id.groups()))


def format_dependencies(spec: JobSpec) -> str:
    """As squeue shows those of a job that waits for them."""
    kinds = {field: kind for kind, field in reversed(_DEPENDENCIES.items())}
    each = (
        f"{kind}:{id.replace('.', '_')}(unfulfilled)"
        for field, kind in kinds.items()
        for id in getattr(spec, field)
    )
    singleton = ["singleton(unfulfilled)"] * spec.after_namesakes
    return ("?" if spec.after_either else ",").join([*each, *singleton])
