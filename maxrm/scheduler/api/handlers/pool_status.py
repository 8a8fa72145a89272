"""Answers the queries about hosts, their forecasts and the pool's health."""

from collections import Counter
from collections.abc import Callable

from maxrm import __version__
from maxrm.model.errors import Unavailable
from maxrm.model.forecast import HostForecast
from maxrm.model.hosts import HostInfo
from maxrm.model.jobs import JobState
from maxrm.model.pools.config import QueueConfig
from maxrm.model.status import HostHealth, PoolStatus
from maxrm.scheduler.api.busy import await_hosts
from maxrm.scheduler.api.context import DeferredAnswer, RequestContext
from maxrm.scheduler.api.host_views import host_info, host_state, uptime_s
from maxrm.scheduler.api.job_views import state_of
from maxrm.scheduler.core.events import Asked
from maxrm.scheduler.core.permissions import may_see_pattern
from maxrm.scheduler.core.placement import constraints
from maxrm.scheduler.core.placement.refusals import find_host
from maxrm.scheduler.core.reconciliation.lost_journal import LostJournal
from maxrm.scheduler.core.state.jobs import OVER
from maxrm.scheduler.core.state.leader import LeaderState
from maxrm.wire.rpc.requests import ForecastHost, GetStatus, ListHosts


def list_hosts(context: RequestContext, _: Asked[ListHosts]) -> list[HostInfo]:
    await_hosts(context)
    return [host_info(context.core, host) for host in context.core.hosts.rows]


def get_status(context: RequestContext, asked: Asked[GetStatus]) -> PoolStatus:
    core, failures = context.core, context.core.state.ledger.failures
    jobs: Counter[JobState] = Counter()
    for submission in core.state.submissions.values():
        for phase, count in submission.counts.items():
            if phase not in OVER:
                jobs[state_of(submission, phase)] += count
    lost = core.state.part(LostJournal)
    return PoolStatus(
        pool=core.config.name,
        master=context.deployment.host,
        spares=context.spares,
        monitors=tuple(context.feed.health()),
        hosts=tuple(
            HostHealth(h.name, *host_state(core, h), uptime_s(core, h), failures.get(h.name, 0))
            for h in core.hosts.rows
        ),
        jobs=dict(jobs),
        queues=tuple(queue.name for queue in core.config.queues),
        queue_hosts={q.name: _hosts_of(core, q) for q in core.config.queues if q.hosts},
        queue_time_limits_s={q.name: q.max_time_s for q in core.config.queues if q.max_time_s},
        clusters=tuple(cluster.name for cluster in core.config.clusters),
        accounts=tuple(group.name for group in core.config.groups_of(asked.user)),
        resources={
            name: (core.use.resources[name], n) for name, n in core.config.resources.items()
        },
        embedded=context.deployment.address.embedded,
        version=__version__,
        user=asked.user,
        admin=core.is_admin(asked.user),
        problem=context.problem,
        alarms=context.alarms,
        schedulers=context.deployment.address.schedulers,
        generation=context.deployment.generation,
        journal_lost_at=lost.lost_at if lost.awaits_restore(core.now.wall) else None,
    )


def _hosts_of(core: LeaderState, queue: QueueConfig) -> tuple[str, ...]:
    allowed = constraints.named_or_tagged(core.hosts, queue.hosts)
    return tuple(core.hosts.rows[row].name for row in allowed.nonzero()[0])


def forecast_host(context: RequestContext, asked: Asked[ForecastHost]) -> DeferredAnswer:
    core = context.core
    host = find_host(core.hosts, asked.request.host)
    await_hosts(context)
    is_open = may_see_pattern(core, asked.user, host.name)

    def begin(answer: Callable[[object], None]) -> None:
        def reply(forecast: HostForecast | None) -> None:
            if forecast is None:
                answer(Unavailable(f"no monitor master has heard from {host.name}"))
            else:
                answer(forecast if is_open else forecast.without_presence())

        context.feed.ask_forecast(host.name, reply)

    return DeferredAnswer(begin)
