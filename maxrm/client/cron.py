"""The calls that add, list, change and remove recurring jobs."""

import time
from collections.abc import Sequence
from itertools import islice
from typing import get_args

from msgspec.structs import replace

from maxrm.client.jobs.submission import complete_spec
from maxrm.client.time_zones import zone_name
from maxrm.model.cron import CronEntry, CronRun, CronSpec, Missed, Overlap, check_recurring
from maxrm.model.errors import InvalidInput
from maxrm.model.options import cron_syntax
from maxrm.wire.rpc.calendar import (
    AddCronEntries,
    EditCronEntry,
    ListCronEntries,
    RemoveCronEntries,
)
from maxrm.wire.rpc.client import RpcClient

__all__ = ["Cron", "CronEntry", "CronRun", "CronSpec", "complete_cron_spec"]


class Cron:
    """`Client.cron`. Entries are named by id (`c3`), or one's own by name."""

    def __init__(self, connection: RpcClient) -> None:
        self._connection = connection

    @staticmethod
    def describe(expression: str) -> str:
        """The expression in words. Needs no pool."""
        return cron_syntax.describe(expression)

    @staticmethod
    def next_runs(
        expression: str, *, zone: str | None = None, after: float | None = None, count: int = 5
    ) -> list[float]:
        """The Unix times that follow `after`, or now. Needs no pool."""
        after = time.time() if after is None else after
        return list(islice(cron_syntax.moments(expression, zone_name(zone), after), count))

    def add(self, spec: CronSpec) -> CronEntry:
        """Add an entry. Its job inherits from this process, as one that is submitted does."""
        return self.add_all([spec])[0]

    def add_all(self, specs: Sequence[CronSpec], *, once: bool = False) -> list[CronEntry]:
        """Add all or none. With `once`, an equal entry that is there already is kept instead."""
        if not specs:
            return []
        request = AddCronEntries(tuple(map(complete_cron_spec, specs)), once)
        ids: list[str] = self._connection.call(request, list[str])
        found = {entry.id: entry for entry in self.entries(*ids)}
        return [found[id] for id in ids]

    def entries(self, *entries: str, everyone: bool = False, runs: int = 1) -> list[CronEntry]:
        """The entries named, or one's own, or everyone's, each with its latest `runs` runs."""
        return self._connection.call(ListCronEntries(entries, everyone, runs), list[CronEntry])

    def edit(
        self,
        entry: str,
        *,
        expression: str | None = None,
        zone: str | None = None,
        missed: Missed | None = None,
        overlap: Overlap | None = None,
    ) -> CronEntry:
        """Change when an entry runs. It keeps its id, its job and its history."""
        zone = None if zone is None else zone_name(zone)
        request = EditCronEntry(entry, expression, zone, missed, overlap)
        id: str = self._connection.call(request, str)
        return self.entries(id)[0]

    def remove(self, *entries: str) -> None:
        """Remove all or none. Jobs that they have submitted go on."""
        self._connection.call(RemoveCronEntries(entries), None)


def complete_cron_spec(spec: CronSpec) -> CronSpec:
    """Check the entry, and fill in the fields that it leaves open. This needs no pool."""
    for field, choices in (("missed", get_args(Missed)), ("overlap", get_args(Overlap))):
        if getattr(spec, field) not in choices:
            raise InvalidInput(f"{field} must be one of {', '.join(choices)}", field)
    cron_syntax.plain_expression(spec.expression)
    check_recurring(spec.job)
    return replace(spec, job=complete_spec(spec.job), zone=zone_name(spec.zone))
