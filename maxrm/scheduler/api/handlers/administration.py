"""The handlers for the pool's statistics, the audit log and reboots."""

import math

from maxrm.model.admin import AdminAct
from maxrm.model.errors import InvalidInput
from maxrm.model.usage import Statistics, StatisticsRow
from maxrm.scheduler.api.busy import await_hosts, costly_queries
from maxrm.scheduler.api.context import RequestContext
from maxrm.scheduler.api.handlers.usage import check_period
from maxrm.scheduler.core.accounting.statistics import BINS_KEPT, PoolTallies, Tally, unrecorded
from maxrm.scheduler.core.admin.audit import AuditLog
from maxrm.scheduler.core.events import Asked
from maxrm.scheduler.core.permissions import check_admin
from maxrm.scheduler.core.state.leader import LeaderState
from maxrm.wire.rpc.accounting import GetStatistics
from maxrm.wire.rpc.admin import ReadAudit, RebootHost

_USUAL_ROWS = 400
_MAX_ROWS = 4_000


def read_audit(context: RequestContext, asked: Asked[ReadAudit]) -> list[AdminAct]:
    check_admin(context.core, asked.user)
    since = asked.request.since or 0
    return [act for act in context.core.state.part(AuditLog).acts if act.done_at >= since]


def prepare_reboot(context: RequestContext, asked: Asked[RebootHost]) -> Asked[RebootHost]:
    """Wait for the hosts' first reports, which tell whether an owner is present."""
    await_hosts(context)
    return asked


def get_statistics(context: RequestContext, asked: Asked[GetStatistics]) -> Statistics:
    """By default only admins may ask, as a small pool's figures show when owners were there."""
    request = asked.request
    if not context.core.config.owner.open_patterns:
        check_admin(context.core, asked.user)
    check_period(request.since, request.until)
    if request.step_s is not None and not 0 < request.step_s < 1e11:
        raise InvalidInput("the step must be a duration above zero")
    with costly_queries:
        return statistics(context.core, request)


def statistics(core: LeaderState, request: GetStatistics) -> Statistics:
    now, bins = core.now.wall, core.state.part(PoolTallies).bins
    until = now if request.until is None else min(request.until, now)
    since = _beginning(bins, now) if request.since is None else request.since
    since = min(since, until)
    span_s, wanted_s = until - since, request.step_s or (until - since) / _USUAL_ROWS
    kept = [size for size, most in BINS_KEPT.items() if now - since <= size * (most - 1)]
    kept = kept or [max(BINS_KEPT)]
    if request.step_s is None:
        size_s = next((size for size in kept if size >= wanted_s), kept[-1])
    else:
        size_s = max((size for size in kept if size <= wanted_s), default=kept[0])
    step_s = size_s * max(round(wanted_s / size_s), math.ceil(span_s / _MAX_ROWS / size_s), 1)
    first = since // size_s * size_s
    tallies = [Tally() for _ in range(max(math.ceil((until - first) / step_s), 1))]
    recorded = ((index * size_s, tally) for index, tally in bins.get(size_s, {}).items())
    for at, tally in (*recorded, *unrecorded(core)):
        if 0 <= (place := int((at - first) // step_s)) < len(tallies):
            tallies[place].add(tally)
    total = Tally()
    for tally in tallies:
        total.add(tally)
    rows = tuple(_row(first + i * step_s, step_s, tally) for i, tally in enumerate(tallies))
    return Statistics(step_s=step_s, rows=rows, total=_row(first, step_s * len(rows), total))


def _beginning(bins: dict[int, dict[int, Tally]], now: float) -> float:
    """When the statistics begin, according to the finest bins of which none has been dropped."""
    for size_s, most in BINS_KEPT.items():
        if len(some := bins.get(size_s, {})) < most or size_s == max(BINS_KEPT):
            return min(some) * size_s if some else now - size_s
    return now


def _row(start_at: float, span_s: float, tally: Tally) -> StatisticsRow:
    return StatisticsRow(
        start_at=start_at,
        end_at=start_at + span_s,
        online_cpu_s=tally.online_cpu_s,
        lent_cpu_s=tally.lent_cpu_s,
        busy_cpu_s=tally.busy_cpu_s,
        harvested_cpu_s=tally.harvested_cpu_s,
        utilisation=tally.busy_cpu_s / tally.lent_cpu_s if tally.lent_cpu_s else None,
        mean_waiting_jobs=tally.waiting_job_s / tally.watched_s if tally.watched_s else None,
        starts=tally.starts,
        mean_wait_s=tally.wait_s / tally.starts if tally.starts else None,
        longest_wait_s=tally.longest_wait_s if tally.starts else None,
        evictions=tally.evictions,
        migrations=tally.migrations,
        saved_s=tally.saved_s,
        lost_s=tally.lost_s,
    )
