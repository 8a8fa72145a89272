"""Recorded traces: CSV, plain or gzipped, with a time column and then a column for each host."""

import csv
import io
import math
import re
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, tzinfo
from itertools import islice, pairwise
from os import PathLike
from pathlib import Path

from maxrm.formats.compressed_text import read_compressed_text
from maxrm.model.errors import InvalidInput

LARGEST_PERCENT = 25_600
_LATEST_TIME = 1e11
_BLANKS = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_ANSWERS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_EPOCH = re.compile(r"\d+([.,]\d+)?", re.ASCII)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_TIME_NAMES = {"time", "timestamp"}
_LINES_BEFORE_DATA = 50


@dataclass(frozen=True)
class Trace:
    """Rows in the file's order. `values[row][host]` is NaN where the file has a gap.

    `labels` are the times as written, and `times` Unix times. `zones` holds each row's offset, or
    None where the time does not say what the local clock showed (`Z`, epoch seconds, no offset).
    """

    hosts: tuple[str, ...]
    labels: list[str]
    times: list[float]
    zones: list[tzinfo | None]
    values: list["array[float]"]


def read_load_trace(path: str | PathLike[str]) -> Trace:
    """A trace of percentages. Raises InvalidInput, which names the line at fault."""
    return _read(Path(path), _percent)


def read_presence_trace(path: str | PathLike[str]) -> Trace:
    """A trace with 1 where the owner is there and 0 where not. Raises InvalidInput."""
    return _read(Path(path), _presence)


def _read(path: Path, parse_value: Callable[[str], float]) -> Trace:
    try:
        text = read_compressed_text(path)
        rows = _rows(text, _delimiter(text))
        header, first = _header(rows)
        trace = Trace(_hosts(*header), [], [], [], [])
        _add_row(trace, *first, parse_value)
        for line, cells in rows:
            if cells != header[1]:  # files that were joined repeat their header
                _add_row(trace, line, cells, parse_value)
        if 2 * sum(b < a for a, b in pairwise(trace.times)) >= len(trace.times):
            raise InvalidInput("its times mostly run backwards; sort it with the oldest row first")
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None
    return trace


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of each row that says something, without empty cells at its end."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield reader.line_num, cells
    except csv.Error as error:
        raise InvalidInput(f"line {reader.line_num} is not CSV: {error}") from None


def _delimiter(text: str) -> str:
    """The separator under which the header is widest; rows of data may hold decimal commas."""

    def width(delimiter: str) -> int:
        try:
            return len(_header(_rows(text, delimiter))[0][1])
        except InvalidInput:
            return 0

    return max(",;\t|", key=width)


def _header(
    rows: Iterator[tuple[int, list[str]]],
) -> tuple[tuple[int, list[str]], tuple[int, list[str]]]:
    """The header and the first row of data. Titles and comments may come before them."""
    header = None
    for line, cells in islice(rows, _LINES_BEFORE_DATA):
        if re.match(r"\d+[-/.]\d+[-/.]\d|\d+([.,]\d+)?$|\d{8}T", cells[0]):
            if header is None:
                raise InvalidInput(
                    f"line {line} has no header before it; start with one like time,host1,host2"
                )
            return header, (line, cells)
        if (
            header
            and header[1][0].lower() in _TIME_NAMES
            and len(cells) > 1
            and cells[0][:1] != "#"
        ):
            return header, (line, cells)  # a wrong time, to be reported as one
        if len(cells) > 1 and (header is None or not cells[0].startswith("#")):
            header = line, cells
    raise InvalidInput(
        "found no row that starts with a time; write a header like time,host1,host2, "
        "then rows that start with ISO 8601 or epoch seconds"
    )


def _hosts(line: int, cells: list[str]) -> tuple[str, ...]:
    seen: set[str] = set()
    for column, host in enumerate(cells[1:], 2):
        if not host:
            raise InvalidInput(f"line {line}: column {column} has no name; name it after its host")
        if host.lower() in _TIME_NAMES and cells[0].lower() not in _TIME_NAMES:
            raise InvalidInput(f"line {line}: the time is in column {column}; move it to the front")
        if host in seen:
            raise InvalidInput(f"line {line}: two columns are named {host!r}; rename one")
        seen.add(host)
    return tuple(cells[1:])


def _add_row(
    trace: Trace, line: int, cells: list[str], parse_value: Callable[[str], float]
) -> None:
    if cells[0].startswith("#"):
        return
    if len(cells) > len(trace.hosts) + 1:
        raise InvalidInput(
            f"line {line} has {len(cells) - 1} values for {len(trace.hosts)} hosts; "
            "name every column in the header, and write decimals with a point"
        )
    values = array("d", [math.nan]) * len(trace.hosts)
    where = f"line {line}"
    try:
        time, zone = _moment(cells[0], trace.times[-1] if trace.times else 0)
        for column, cell in enumerate(cells[1:]):
            where = f"line {line}, host {trace.hosts[column]}"
            if cell.lower() not in _BLANKS:
                values[column] = parse_value(cell)
    except InvalidInput as error:
        raise InvalidInput(f"{where}: {error}") from None
    trace.labels.append(cells[0])
    trace.times.append(time)
    trace.zones.append(zone)
    trace.values.append(values)


def _moment(text: str, previous: float) -> tuple[float, tzinfo | None]:
    zone = None
    try:
        if _EPOCH.fullmatch(text):
            time = float(text.replace(",", "."))
        else:
            moment = datetime.fromisoformat(text.upper().replace("/", "-").replace(" UTC", "Z"))
            time = moment.timestamp()
            if moment.tzinfo is None and time <= previous:  # the hour that autumn repeats
                time = max(time, moment.replace(fold=1).timestamp())
            if not text.upper().endswith(("Z", "UTC")):
                zone = moment.tzinfo
    except (ValueError, OverflowError, OSError):
        raise InvalidInput(
            f"{text!r} is not a time; write ISO 8601 (2027-03-01T09:00:00+01:00) or epoch seconds"
        ) from None
    if not 0 <= time < _LATEST_TIME:
        raise InvalidInput(
            f"the time {text!r} is out of range; use dates from 1970, or seconds (not milliseconds)"
        )
    return time, zone


def _percent(word: str) -> float:
    digits = word.removesuffix("%").rstrip()
    if _THOUSANDS.fullmatch(digits):
        raise InvalidInput(f"{word!r} is ambiguous; write decimals with a point, and no grouping")
    digits = digits.replace(",", ".")
    if not _NUMBER.fullmatch(digits) or not 0 <= float(digits) <= LARGEST_PERCENT:
        raise InvalidInput(
            f"{word!r} is not a percentage from 0 to {LARGEST_PERCENT}; leave a gap blank"
        )
    return float(digits)


def _presence(word: str) -> float:
    if word.lower() in _ANSWERS:
        return _ANSWERS[word.lower()]
    if not re.fullmatch(r"[01]([.,]0*)?", word):
        raise InvalidInput(
            f"{word!r} is not a presence; write 1 for there, 0 for away, and leave a gap blank"
        )
    return float(word[0])
