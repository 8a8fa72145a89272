"""Lists of hosts in the short form that Slurm uses, such as `big,ws[01-03,07]`."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from maxrm.model.errors import InvalidInput
from maxrm.model.options.flag_values import parse_word
from maxrm.model.units import pad_numbers

MAX_LISTED_HOSTS = 100_000


class HostRun(NamedTuple):
    """Neighbours such as ws08, ws09 and ws10, or a single host, whose number may be empty."""

    stem: str
    numbers: list[str]

    @property
    def hosts(self) -> list[str]:
        return [self.stem + number for number in self.numbers]

    @property
    def span(self) -> str:
        first, last = self.numbers[0], self.numbers[-1]
        return first if first == last else f"{first}-{last}"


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


def format_hosts(hosts: Iterable[str]) -> str:
    """The inverse of `parse_hosts`. It keeps the order, so only neighbours are joined."""
    patterns = []
    for (stem, has_number), group in groupby(consecutive_runs(hosts), _kind):
        runs = list(group)
        if has_number and (len(runs) > 1 or len(runs[0].numbers) > 1):
            patterns.append(f"{stem}[{','.join(run.span for run in runs)}]")
        else:
            patterns += [host for run in runs for host in run.hosts]
    return ",".join(patterns)


def consecutive_runs(hosts: Iterable[str]) -> list[HostRun]:
    """The hosts in their order, with each in exactly one run."""
    runs: list[HostRun] = []
    successor = None
    for stem, number in map(_split, hosts):
        if (stem, number) == successor:
            runs[-1].numbers.append(number)
        else:
            runs.append(HostRun(stem, [number]))
        successor = (stem, str(int(number) + 1).zfill(len(number))) if number else None
    return runs


def slurm_order(host: str) -> tuple[str, int, str]:
    """Slurm's sort key: capitals come first, and ws10 comes before ws009."""
    stem, number = _split(host)
    return pad_numbers(stem), len(number), number


def _kind(run: HostRun) -> tuple[str, bool]:
    """Runs of one kind can share a pair of brackets."""
    return run.stem, bool(run.numbers[0])


def _split(host: str) -> tuple[str, str]:
    """The start of a name, and the number at its end."""
    stem, number = re.findall(r"(.*?)([0-9]{0,9})$", host)[0]
    return stem, number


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
