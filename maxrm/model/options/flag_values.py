"""The values of job flags: read from text, and written back without loss."""

import math
import re
from collections.abc import Sequence
from typing import Any

from maxrm.model.errors import InvalidInput
from maxrm.model.platforms import LINUX_SIGNALS
from maxrm.model.spec import MAX_TASKS
from maxrm.model.spec_checks import check_address
from maxrm.model.units import format_duration, format_size, parse_duration, parse_size


def parse_integer(text: str) -> int:
    if not re.fullmatch(r"\s*[-+]?[0-9]{1,18}\s*", text):
        raise InvalidInput(f"{text!r} is not a whole number")
    return int(text)


def parse_number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InvalidInput(f"{text!r} is not a number; write it like 1.5")
    return number


def parse_word(text: str) -> str:
    if not text.strip():
        raise InvalidInput("the value is empty")
    return text


def parse_list(text: str) -> tuple[str, ...]:
    """Words between commas or spaces."""
    return tuple(parse_word(text.replace(",", " ")).split())


def parse_variable(text: str) -> dict[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise InvalidInput(f"{text!r} does not set a variable; write it like NAME=value")
    return {key: value}


def parse_uses(text: str, separator: str = "=") -> dict[str, int]:
    """The counted resources in `matlab` or `matlab=2,comsol`."""
    uses = {}
    for item in parse_list(text):
        name, has_count, count = item.partition(separator)
        if not name or (has_count and not (re.fullmatch("[0-9]{1,9}", count) and int(count))):
            raise InvalidInput(f"{item!r} is not a resource; write it like matlab{separator}2")
        uses[name.lower()] = int(count or 1)
    return uses


def parse_addresses(text: str) -> tuple[str, ...]:
    for address in (addresses := parse_list(text)):
        check_address(address)
    return addresses


def format_grid(grid: Sequence[tuple[str, Sequence[str]]]) -> list[str]:
    escaped = ((name, [value.replace(",", "\\,") for value in values]) for name, values in grid)
    return [f"{name}={','.join(values)}" for name, values in escaped]


def parse_signal(text: str) -> int:
    name = text.strip().upper().removeprefix("SIG")
    if name in LINUX_SIGNALS:
        return LINUX_SIGNALS[name]
    if re.fullmatch(r"\s*[0-9]{1,2}\s*", text):
        return int(text)
    raise InvalidInput(f"{text!r} is not a signal; write it like USR1 or 10")


def format_signal(number: int) -> str:
    return next((name for name, each in LINUX_SIGNALS.items() if each == number), str(number))


def parse_interval(text: str) -> float:
    return 0.0 if text.strip().lower() in ("never", "off") else parse_duration(text)


def parse_array(text: str) -> dict[str, Any]:
    """The `tasks`, and `max_running` if given, of `1-100%8`, `0-15:4` or `1,3,7-9`."""
    ranges, percent, most = text.partition("%")
    tasks: dict[int, None] = {}
    count = 0
    for part in ranges.split(","):
        ends = re.fullmatch(
            r"\s*([0-9]{1,18})(?:\s*-\s*([0-9]{1,18})(?::([0-9]{1,18}))?)?\s*", part
        )
        if not ends:
            raise InvalidInput(f"{text!r} is not an array; write it like 1-100%8 or 0-15:4,20")
        first, last, step = int(ends[1]), int(ends[2] or ends[1]), int(ends[3] or 1)
        if last < first or step == 0:
            raise InvalidInput(f"the range {part.strip()!r} must count upwards")
        count += len(range(first, last + 1, step))
        if count > MAX_TASKS:
            raise InvalidInput(f"the array is over the limit of {MAX_TASKS} tasks; split it")
        tasks.update(dict.fromkeys(range(first, last + 1, step)))
    fields: dict[str, Any] = {"tasks": tuple(sorted(tasks))}
    if percent:
        fields["max_running"] = parse_integer(most)
    return fields


def format_array(tasks: Sequence[int]) -> str:
    """The inverse of `parse_array`, in which runs with an even step are ranges."""
    parts, start = [], 0
    while start < len(tasks):
        end = start
        step = tasks[start + 1] - tasks[start] if start + 1 < len(tasks) else 0
        while step > 0 and end + 1 < len(tasks) and tasks[end + 1] - tasks[end] == step:
            end += 1
        if end - start < (1 if step == 1 else 2):
            parts.append(str(tasks[start]))
            start += 1
        else:
            parts.append(f"{tasks[start]}-{tasks[end]}" + (f":{step}" if step > 1 else ""))
            start = end + 1
    return ",".join(parts)


def exact_duration(seconds: float) -> str:
    short = format_duration(seconds)
    return (
        short if parse_duration(short) == seconds else f"{seconds:f}".rstrip("0").rstrip(".") + "s"
    )


def exact_size(mib: int) -> str:
    short = format_size(mib)
    return short if parse_size(short) == mib else f"{mib}M"
