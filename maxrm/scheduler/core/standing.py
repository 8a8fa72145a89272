"""Keeps the host table true to the monitors' reports, and sets failing hosts aside."""

from collections.abc import Iterable

from maxrm.scheduler.core.context import Core, on
from maxrm.scheduler.core.events import HostsReported, Ticked
from maxrm.scheduler.core.hosts import Host
from maxrm.scheduler.core.records import HostFailed, HostMeasured

_STRIKES = 5
_FIRST_REST_S = 60.0
_LONGEST_REST_S = 1800.0


@on(HostsReported)
def hosts_reported(core: Core, event: HostsReported) -> None:
    hosts = core.hosts
    hosts.knows_rhythm = event.knows_rhythm
    for report in event.reports:
        host = hosts.by_name.get(report.name)
        if host is None:
            continue
        was, host.sample, host.heard = host.sample.owner, report.sample, True
        if report.facts and report.facts != core.state.ledger.facts.get(host.name):
            core.record(HostMeasured(report.facts))
            hosts.measure(host, report.facts)
            core.dirty = True
        if report.outlook:
            hosts.foresee(host, report.outlook)
        if was != report.sample.owner:
            _changed(core, host, was_up=was not in ("silent", "asleep"))
        hosts.refresh(host)
        core.changed_hosts.add(host.name)


def _changed(core: Core, host: Host, was_up: bool) -> None:
    core.dirty = True
    if was_up and not host.up:
        host.silent_since = core.now.steady
        if host.sample.owner == "silent":
            core.record(HostFailed(host.name))
            core.log(f"{host.name} has stopped reporting")
    elif host.up and not was_up:
        for user in core.unreachable:
            if link := core.links.get((user, host.name)):
                link.retry_at = 0.0


def started_on(core: Core, name: str, after_failing_on: Iterable[str]) -> None:
    """A job that starts elsewhere shows that the fault was the host's, and not a typing error."""
    if host := core.hosts.by_name.get(name):
        host.strikes = 0
    for other in after_failing_on:
        strike(core, other, "jobs that start on other hosts fail to start there")


def strike(core: Core, name: str, reason: str) -> None:
    host = core.hosts.by_name.get(name)
    if host is None:
        return
    host.strikes += 1
    core.record(HostFailed(name))
    if host.strikes >= _STRIKES and not host.set_aside:
        rest_s = min(_FIRST_REST_S * 2 ** min(host.strikes - _STRIKES, 10), _LONGEST_REST_S)
        set_aside(core, host, reason, rest_s)


def set_aside(core: Core, host: Host, reason: str, rest_s: float) -> None:
    host.set_aside, host.set_aside_until = reason, core.now.steady + rest_s
    core.hosts.refresh(host)
    core.changed_hosts.add(host.name)
    core.log(f"{host.name} is set aside for {rest_s:.0f} s: {reason}")


def take_back(core: Core, host: Host) -> None:
    host.set_aside, core.dirty = "", True
    core.hosts.refresh(host)
    core.changed_hosts.add(host.name)


@on(Ticked)
def try_hosts_again(core: Core, _: Ticked) -> None:
    if core.due("set aside", 1.0):
        for row in (~core.hosts.open).nonzero()[0]:
            host = core.hosts.rows[row]
            if host.set_aside and core.now.steady >= host.set_aside_until:
                take_back(core, host)
