"""Which handler serves which request. Nothing registers itself: a handler must be listed here.

A request that changes the pool is served by the core, and is listed in REQUEST_HANDLERS in
`maxrm/scheduler/core/wiring.py`. It may first pass through one of the PREPARERS below. All other
requests are in the other two tables, except RelayMembership, which `Master` answers itself because
it is a join and not a client's request. A spare answers only SumHistory and FetchHistory.
"""

from collections.abc import Callable
from typing import Any

from maxrm.scheduler.api.context import RequestContext
from maxrm.scheduler.api.handlers import (
    administration,
    backups,
    calendars,
    job_changes,
    job_queries,
    pool_status,
    retention,
    spares,
    usage,
)
from maxrm.scheduler.api.server import RpcServer
from maxrm.scheduler.api.subscriptions import JobWaits, PoolWatchers, Subscriptions
from maxrm.scheduler.core.events import Asked
from maxrm.wire.rpc import accounting, admin, calendar, replication, requests

# These requests are answered without the core, after a commit, so they see only committed state.
# A handler returns the answer or a DeferredAnswer, or raises a MaxrmError or Busy.
QUERY_HANDLERS: dict[type, Callable[[RequestContext, Asked[Any]], object]] = {
    requests.ListJobs: job_queries.list_jobs,
    requests.ExplainJob: job_queries.explain_job,
    requests.ReadSpec: job_queries.read_spec,
    requests.PreviewJob: job_queries.preview_job,
    requests.ListHosts: pool_status.list_hosts,
    requests.GetStatus: pool_status.get_status,
    requests.ForecastHost: pool_status.forecast_host,
    calendar.ListCronEntries: calendars.list_cron_entries,
    calendar.ListReservations: calendars.list_reservations,
    accounting.SumUsage: usage.sum_usage,
    accounting.GetStatistics: administration.get_statistics,
    admin.ReadAudit: administration.read_audit,
    admin.CountExpired: retention.count_expired,
    replication.BeginBackup: backups.begin_backup,
    replication.ReadHistory: backups.read_history,
    replication.RestoreHistory: backups.restore_history,  # writes to the history
    replication.FinishRestore: backups.finish_restore,  # writes to the journal, and restarts
    replication.TakeTrial: spares.run_health_probe,
    replication.SumHistory: spares.sum_history,
    replication.FetchHistory: backups.read_history,
}

# A preparer does what the core cannot, because it needs the history or a clock. It returns the
# request that the core is to serve, which may be of another type.
PREPARERS: dict[type, Callable[[RequestContext, Asked[Any]], Asked[Any]]] = {
    requests.SubmitJob: job_changes.prepare_submit,
    requests.ChangeJobs: job_changes.prepare_change,
    requests.EditJob: job_changes.prepare_edit,
    requests.MoveJob: job_changes.prepare_move,
    requests.RerunJob: job_changes.prepare_rerun,
    calendar.AddCronEntries: calendars.await_first_reports,
    calendar.AddReservation: calendars.await_first_reports,
    admin.RebootHost: administration.prepare_reboot,
    replication.BeginRestore: backups.begin_restore,
}

# These requests stay open, and are answered when something changes.
SUBSCRIPTIONS: dict[type, Callable[[RequestContext, RpcServer], Subscriptions]] = {
    requests.AwaitJobs: JobWaits,
    requests.Watch: PoolWatchers,
}
