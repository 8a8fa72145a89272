"""The handlers for recurring jobs and reservations."""

from typing import Any

from maxrm.model.cron import CronEntry
from maxrm.model.options.cron_syntax import describe
from maxrm.model.reservations import Reservation
from maxrm.scheduler.api.busy import await_hosts
from maxrm.scheduler.api.context import RequestContext
from maxrm.scheduler.core.cron.table import CronTable, Entry
from maxrm.scheduler.core.events import Asked
from maxrm.scheduler.core.reservations.book import ReservationBook
from maxrm.wire.rpc.calendar import (
    ListCronEntries,
    ListReservations,
)


def await_first_reports(context: RequestContext, asked: Asked[Any]) -> Asked[Any]:
    if not context.core.state.ledger.facts:
        await_hosts(context)
    return asked


def list_cron_entries(context: RequestContext, asked: Asked[ListCronEntries]) -> list[CronEntry]:
    table, request = context.core.state.part(CronTable), asked.request
    if request.entries:
        entries = [table.find(asked.user, word) for word in dict.fromkeys(request.entries)]
    else:
        entries = list(table.entries.values()) if request.everyone else table.of(asked.user)
    return [_listed(entry, request.runs) for entry in entries]


def _listed(entry: Entry, runs: int) -> CronEntry:
    spec = entry.spec
    return CronEntry(
        id=entry.id,
        name=entry.name,
        user=entry.user,
        expression=spec.expression,
        description=describe(spec.expression),
        zone=entry.zone,
        command=spec.job.command,
        missed=spec.missed,
        overlap=spec.overlap,
        added_at=entry.added_at,
        next_at=entry.next_at,
        runs=tuple(entry.runs[-runs:]) if runs > 0 else (),
    )


def list_reservations(context: RequestContext, _: Asked[ListReservations]) -> list[Reservation]:
    core = context.core
    found = [
        booked.listed(core, window)
        for booked in core.state.part(ReservationBook).booked.values()
        if (window := next(booked.windows(core.now.wall), None))
    ]
    return sorted(found, key=lambda each: (each.start_at, each.name))
