"""The values of job flags: read from text, and written back without loss."""

import math
import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from maxrm.model.errors import InvalidInput
from maxrm.model.platforms import LINUX_SIGNALS
from maxrm.model.spec import MAX_TASKS
from maxrm.model.spec_checks import check_address
from maxrm.model.units import format_duration, format_size, parse_duration, parse_size

MAX_LISTED_HOSTS = 100_000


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


def parse_hosts(text: str) -> tuple[str, ...]:
    """Host names in `a,b` or `ws[01-03,07]`, keeping the width of the numbers."""
    found: list[str] = []
    for pattern in re.findall(r"(?:[^\s,\[]|\[[^\[\]]*\]?)+", parse_word(text)):
        names = [""]
        for index, part in enumerate(re.split(r"\[([^\[\]]*)\]", pattern)):
            if "[" in part or "]" in part:
                raise InvalidInput(f"the brackets of {pattern!r} do not match")
            endings = _numbers(part) if index % 2 else [part]
            if len(found) + len(names) * len(endings) > MAX_LISTED_HOSTS:
                raise InvalidInput(f"{text!r} names over {MAX_LISTED_HOSTS} hosts")
            names = [name + ending for name in names for ending in endings]
        found += names
    return tuple(found)


def format_hosts(hosts: Sequence[str]) -> str:
    """The inverse of `parse_hosts`. It keeps the order, so only neighbours are joined."""
    patterns = []
    split = (re.findall(r"(.*?)([0-9]{0,9})$", host)[0] for host in hosts)
    for (stem, has_number), alike in groupby(split, lambda parts: (parts[0], bool(parts[1]))):
        numbers = [number for _, number in alike]
        if not has_number or len(numbers) == 1:
            patterns += [stem + number for number in numbers]
            continue
        ranges = [[numbers[0]]]
        for number in numbers[1:]:
            last = ranges[-1]
            if number == str(int(last[-1]) + 1).zfill(len(last[0])):
                last[1:] = [number]
            else:
                ranges.append([number])
        patterns.append(f"{stem}[{','.join(map('-'.join, ranges))}]")
    return ",".join(patterns)


def _numbers(ranges: str) -> list[str]:
    found: list[str] = []
    for part in ranges.split(","):
        ends = re.fullmatch(r"\s*([0-9]{1,9})(?:-([0-9]{1,9}))?\s*", part)
        if not ends or int(ends[2] or ends[1]) < int(ends[1]):
            raise InvalidInput(f"[{ranges}] is not a range of hosts; write it like [01-03,07]")
        numbers = range(int(ends[1]), int(ends[2] or ends[1]) + 1)
        if len(found) + len(numbers) > MAX_LISTED_HOSTS:
            raise InvalidInput(f"[{ranges}] names over {MAX_LISTED_HOSTS} hosts")
        found += [str(number).zfill(len(ends[1])) for number in numbers]
    return found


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
