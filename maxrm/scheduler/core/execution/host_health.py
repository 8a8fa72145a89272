"""Keeps the host table true to the monitors' reports, and sets failing hosts aside."""

import re

from maxrm.scheduler.core.events import HostsReported, Ticked
from maxrm.scheduler.core.hosts import Host
from maxrm.scheduler.core.state.leader import LeaderState, Run
from maxrm.scheduler.core.state.records import HostFailed, HostMeasured

_FAILURES_TO_SET_ASIDE = 5
_FIRST_PAUSE_S = 60.0
_LONGEST_PAUSE_S = 1800.0
_LACKING = re.compile("folder|input|program|execut|not found|is missing")


def update_hosts(core: LeaderState, event: HostsReported) -> None:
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


def _changed(core: LeaderState, host: Host, was_up: bool) -> None:
    core.dirty = True
    if was_up and not host.up:
        host.silent_since = core.now.steady
        if host.sample.owner == "silent":
            core.record(HostFailed(host.name))
            core.log(f"{host.name} has stopped reporting")
    elif host.up and not was_up:
        for user in core.runners.unreachable:
            if link := core.runners.links.get((user, host.name)):
                link.retry_at = 0.0


def note_start(core: LeaderState, run: Run) -> None:
    """A job that starts elsewhere shows that the fault was the host's, and not a typing error.

    A folder or a program that few hosts have is an everyday thing, so lacking those counts only
    once for each user and folder.
    """
    job, hosts = run.job, core.hosts.by_name
    if (host := hosts.get(run.link.host)) and (host.strikes or host.lacking_for):
        host.strikes, host.lacking_for = 0, set()
    for attempt in job.attempts[-1 - len(job.avoid) : -1]:
        host, whose = hosts.get(attempt.host), (run.link.user, run.submission.spec.folder)
        if host is None or attempt.host not in job.avoid:
            continue
        if _LACKING.search(attempt.detail):
            if whose in host.lacking_for:
                continue
            host.lacking_for.add(whose)
        count_failure(core, host.name, "jobs that start on other hosts fail to start there")


def count_failure(core: LeaderState, name: str, reason: str) -> None:
    host = core.hosts.by_name.get(name)
    if host is None:
        return
    host.strikes += 1
    core.record(HostFailed(name))
    if host.strikes >= _FAILURES_TO_SET_ASIDE and not host.set_aside:
        rest_s = min(
            _FIRST_PAUSE_S * 2 ** min(host.strikes - _FAILURES_TO_SET_ASIDE, 10), _LONGEST_PAUSE_S
        )
        set_aside(core, host, reason, rest_s)


def set_aside(core: LeaderState, host: Host, reason: str, rest_s: float) -> None:
    host.set_aside, host.set_aside_until = reason, core.now.steady + rest_s
    core.hosts.refresh(host)
    core.changed_hosts.add(host.name)
    core.log(f"{host.name} is set aside for {rest_s:.0f} s: {reason}")


def reinstate(core: LeaderState, host: Host) -> None:
    host.set_aside, core.dirty = "", True
    core.hosts.refresh(host)
    core.changed_hosts.add(host.name)


def reinstate_due_hosts(core: LeaderState, _: Ticked) -> None:
    if core.due("set aside", 1.0):
        for row in (~core.hosts.open).nonzero()[0]:
            host = core.hosts.rows[row]
            if host.set_aside and core.now.steady >= host.set_aside_until:
                reinstate(core, host)
