"""Adds attempts up into rows of usage."""

import math
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from maxrm.model.jobs import Attempt
from maxrm.model.options.cron_syntax import find_zone
from maxrm.model.usage import PARTIES, PERIODS, UsageRow
from maxrm.scheduler.core.accounting.prices import Prices
from maxrm.wire.rpc.accounting import SumUsage

_Labels = tuple[str | None, ...]
_FORMATS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "year": "%Y"}


class UsageSums:
    """An attempt that crosses the edge of a period is split in proportion to time."""

    def __init__(self, request: SumUsage, prices: Prices, now: float) -> None:
        self.rows: dict[_Labels, UsageRow] = {}
        self.total = UsageRow()
        self._prices, self._now, self._zone = prices, now, find_zone(request.zone)
        self._since = -math.inf if request.since is None else request.since
        self._until = math.inf if request.until is None else request.until
        self._period = next((each for each in request.by if each in PERIODS), None)
        self._shown = [party in request.by for party in PARTIES]
        self._only = [(PARTIES.index(p), name) for p, name in request.only.items() if p in PARTIES]
        self._day = (0.0, 0.0, "")

    def add_job(
        self, user: str, account: str | None, attempts: Iterable[Attempt], count: int = 1
    ) -> None:
        """The attempts may be the sums of those of `count` jobs."""
        touched: set[_Labels] = set()
        for attempt in (part for whole in attempts for part in whole.by_host()):
            parties = (user, account, attempt.host, self._prices.department(attempt.host))
            if attempt.started_at is None or any(parties[i] != name for i, name in self._only):
                continue
            shown = [name if on else None for name, on in zip(parties, self._shown, strict=True)]
            for period, share in self._shares(attempt.started_at, attempt.ended_at or self._now):
                labels, part = (period, *shown), self._part(account, attempt, share)
                if labels not in self.rows:
                    named = dict(zip(UsageRow.__struct_fields__, labels, strict=False))
                    self.rows[labels] = UsageRow(**named)  # type: ignore[arg-type]
                self.rows[labels].add(part)
                self.total.add(part)
                touched.add(labels)
        for labels in touched:
            self.rows[labels].jobs += count
        self.total.jobs += count if touched else 0

    def _part(self, account: str | None, attempt: Attempt, share: float) -> UsageRow:
        cpu_s, wall_s = attempt.cpu_s * share, attempt.ran_s * share
        return UsageRow(
            cpu_s=cpu_s,
            wall_s=wall_s,
            normalised_cpu_s=cpu_s * attempt.speed,
            normalised_wall_s=wall_s * attempt.speed,
            peak_memory_mib=attempt.peak_memory_mib,
            cost=self._prices.cost(account, attempt.host, cpu_s * attempt.speed),
        )

    def _shares(self, start: float, end: float) -> Iterator[tuple[str | None, float]]:
        if end <= start:
            if self._since <= start < self._until:
                yield self._period_at(start)[1], 1.0
            return
        at, last = max(start, self._since), min(end, self._until)
        while at < last:
            edge, period = self._period_at(at)
            yield period, (min(edge, last) - at) / (end - start)
            at = edge

    def _period_at(self, at: float) -> tuple[float, str | None]:
        """A later moment up to which the period surely lasts, and its label."""
        if self._period is None:
            return math.inf, None
        if not self._day[0] <= at < self._day[1]:
            day = datetime.fromtimestamp(math.floor(at), self._zone)
            day = day.replace(hour=0, minute=0, second=0, fold=0)
            ends_at = max((day + timedelta(days=1)).timestamp(), math.floor(at) + 1)
            self._day = (day.timestamp(), ends_at, day.strftime(_FORMATS[self._period]))
        return self._day[1:]
