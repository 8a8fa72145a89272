"""Hosts and the pool's health, as clients see them."""

from collections import Counter
from collections.abc import Callable

from maxrm import __version__
from maxrm.model.errors import Unavailable
from maxrm.model.forecast import HostForecast
from maxrm.model.hosts import HostInfo, HostState
from maxrm.model.jobs import JobState
from maxrm.model.status import HostHealth, PoolStatus
from maxrm.scheduler.api.context import DeferredAnswer, RequestContext, answers
from maxrm.scheduler.api.handlers.job_changes import await_hosts
from maxrm.scheduler.api.job_views import state_of
from maxrm.scheduler.core.events import Asked
from maxrm.scheduler.core.hosts import Host
from maxrm.scheduler.core.placement.refusals import find_host
from maxrm.scheduler.core.reconciliation.lost_journal import LostJournal
from maxrm.scheduler.core.state.jobs import OVER
from maxrm.scheduler.core.state.leader import LeaderState
from maxrm.wire.rpc.requests import ForecastHost, GetStatus, ListHosts


def host_state(core: LeaderState, host: Host) -> tuple[HostState, str]:
    sample = host.sample
    if sample.owner == "silent":
        return "down", sample.reason or "it does not report"
    if sample.owner == "asleep":
        return "asleep", sample.reason
    if host.drained is not None:
        return "drained", host.drained
    if host.set_aside:
        return "drained", f"set aside for now: {host.set_aside}"
    if sample.owner in ("present", "claimed"):
        return "owner", sample.reason
    if sample.owner == "unknown":
        return "unknown", sample.reason
    if host.reserved:
        return "reserved", host.reserved
    link = core.runners.links.get((core.account, host.name))
    return "available", link.problem if link else ""


def _uptime_s(core: LeaderState, host: Host) -> float | None:
    booted_at = host.facts.booted_at
    return max(round(core.now.wall - booted_at), 0) if host.up and booted_at else None


def host_info(core: LeaderState, host: Host) -> HostInfo:
    facts, sample, up = host.facts, host.sample, host.up
    state, reason = host_state(core, host)
    return HostInfo(
        name=host.name,
        ip=facts.ip or None,
        os=facts.os or None,
        release=facts.release or None,
        arch=facts.arch or None,
        cpus=facts.cpus or None,
        memory_mib=facts.memory_mib or None,
        speed=facts.speed if facts.version or host.config.speed else None,
        state=state,
        reason=reason,
        cpu_percent=sample.cpu_percent if up else None,
        memory_percent=sample.memory_percent if up else None,
        disk_free_mib=sample.disk_free_mib if up else None,
        network_mbit_s=sample.network_mbit_s if up else None,
        network_free_mbit_s=sample.network_free_mbit_s if up else None,
        latency_ms=sample.latency_ms if up else None,
        processes=sample.processes if up else None,
        users=sample.users if up else (),
        idle_s=sample.idle_s if up else None,
        sensor=sample.sensor,
        gpus=sample.gpus or facts.gpus,
        tags=host.config.tags,
        dedicated=host.config.dedicated,
        jobs=host.jobs,
        cpus_in_use=host.cpus_in_use,
        checkpoint_problem=facts.checkpoint_problem,
        uptime_s=_uptime_s(core, host),
        failures=core.state.ledger.failures.get(host.name, 0),
        version=facts.version or None,
    )


@answers(ListHosts)
def list_hosts(desk: RequestContext, _: Asked[ListHosts]) -> list[HostInfo]:
    await_hosts(desk)
    return [host_info(desk.core, host) for host in desk.core.hosts.rows]


@answers(GetStatus)
def get_status(desk: RequestContext, asked: Asked[GetStatus]) -> PoolStatus:
    core, failures = desk.core, desk.core.state.ledger.failures
    jobs: Counter[JobState] = Counter()
    for submission in core.state.submissions.values():
        for phase, count in submission.counts.items():
            if phase not in OVER:
                jobs[state_of(submission, phase)] += count
    lost = core.state.part(LostJournal)
    return PoolStatus(
        pool=core.config.name,
        master=desk.deployment.host,
        spares=desk.spares,
        monitors=tuple(desk.feed.health()),
        hosts=tuple(
            HostHealth(h.name, *host_state(core, h), _uptime_s(core, h), failures.get(h.name, 0))
            for h in core.hosts.rows
        ),
        jobs=dict(jobs),
        queues=tuple(queue.name for queue in core.config.queues),
        clusters=tuple(cluster.name for cluster in core.config.clusters),
        embedded=desk.deployment.address.embedded,
        version=__version__,
        user=asked.user,
        admin=core.is_admin(asked.user),
        problem=desk.problem,
        alarms=desk.alarms,
        schedulers=desk.deployment.address.schedulers,
        generation=desk.deployment.generation,
        journal_lost_at=lost.lost_at if lost.awaits_restore(core.now.wall) else None,
    )


@answers(ForecastHost)
def forecast_host(desk: RequestContext, asked: Asked[ForecastHost]) -> DeferredAnswer:
    core = desk.core
    host = find_host(core.hosts, asked.request.host)
    await_hosts(desk)
    is_theirs = asked.user == host.config.owner
    may_see_pattern = is_theirs or core.config.owner.open_patterns or core.is_admin(asked.user)

    def begin(answer: Callable[[object], None]) -> None:
        def reply(forecast: HostForecast | None) -> None:
            if forecast is None:
                answer(Unavailable(f"no monitor master has heard from {host.name}"))
            else:
                answer(forecast if may_see_pattern else forecast.without_presence())

        desk.feed.ask_forecast(host.name, reply)

    return DeferredAnswer(begin)
