"""Sums the scheduler's pages of usage, and writes usage and statistics as CSV."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import astuple, replace

from maxrm.model.errors import InvalidInput
from maxrm.model.units import format_moment
from maxrm.model.usage import (
    PARTIES,
    PERIODS,
    Budget,
    Dimension,
    Statistics,
    StatisticsRow,
    Usage,
    UsageRow,
)
from maxrm.wire.rpc.accounting import SumUsage, UsagePage
from maxrm.wire.rpc.client import RpcClient

__all__ = ["Budget", "Statistics", "StatisticsRow", "Usage", "UsageRow", "as_csv"]

_FIGURES = UsageRow.__struct_fields__[len(UsageRow().labels) :]
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def dimensions(words: Iterable[str]) -> tuple[Dimension, ...]:
    """Raises InvalidInput unless usage can be grouped by all of these at once."""
    known = {str(each): each for each in (*PARTIES, *PERIODS)}
    found = []
    for word in dict.fromkeys(word.strip().lower() for word in words):
        if word not in known:
            raise InvalidInput(f"usage cannot be grouped by {word!r}; use {', '.join(known)}")
        found.append(known[word])
    if sum(each in PERIODS for each in found) > 1:
        raise InvalidInput(f"group by only one of {', '.join(PERIODS)}")
    return tuple(found)


def sum_usage(
    connection: RpcClient,
    by: Sequence[str],
    since: float | None,
    until: float | None,
    only: Mapping[Dimension, str | None],
    zone: str | None,
) -> Usage:
    grouping = dimensions([by] if isinstance(by, str) else by)
    wanted = {party: name for party, name in only.items() if name is not None}
    request = SumUsage(grouping, since, until, wanted)
    if not set(grouping).isdisjoint(PERIODS):
        from maxrm.client.time_zones import zone_name

        request = replace(request, zone=zone_name(zone))
    rows: dict[tuple[str | None, ...], UsageRow] = {}
    while True:
        page: UsagePage = connection.call(request, UsagePage)
        if page.first:
            first, rows = page, {}
        else:
            first.total.add(page.total)
        for row in page.rows:
            if (earlier := rows.setdefault(row.labels, row)) is not row:
                earlier.add(row)
        if page.next is None:
            break
        request = replace(request, after=page.next)
    return Usage(
        by=grouping,
        since_at=since,
        until_at=first.now if until is None else until,
        currency=first.currency,
        rows=tuple(sorted(rows.values(), key=lambda row: [each or "" for each in row.labels])),
        total=first.total,
        budgets=first.budgets,
    )


def label_fields(usage: Usage) -> list[str]:
    """The fields of UsageRow that tell its rows apart."""
    return ["period" if each in PERIODS else each for each in usage.by]


def as_csv(report: Usage | Statistics) -> str:
    """A heading and the rows, with no total. Text that looks like a formula is escaped."""
    if isinstance(report, Usage):
        fields = [*label_fields(report), *_FIGURES]
        lines = [[*(getattr(row, f) for f in fields), report.currency] for row in report.rows]
        fields.append("currency")
    else:
        fields = list(StatisticsRow.__struct_fields__)
        lines = [
            [format_moment(row.start_at), format_moment(row.end_at), *astuple(row)[2:]]
            for row in report.rows
        ]
    text = io.StringIO()
    csv.writer(text).writerows([fields, *(map(_cell, line) for line in lines)])
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6f}".rstrip("0").rstrip(".")
    if not isinstance(value, str):
        return value
    # Some spreadsheets separate cells by semicolons, so a formula could begin after each.
    return ";".join(map(_escape_formula, value.split(";")))


def _escape_formula(text: str) -> str:
    text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    return f"'{text}" if text.lstrip(' "').startswith(_FORMULA_STARTS) else text
