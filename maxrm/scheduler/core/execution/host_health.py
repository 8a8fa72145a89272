"""Updates the host table from the monitors' reports, and sets failing hosts aside for a while."""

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
            hosts.set_outlook(host, report.outlook)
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
    """Count a failure against each host that could not start a job which has now started.

    The start shows that the fault was the host's, and not a typing error. It is common for a folder
    or a program to be on few hosts, so that counts only once for each user and folder.
    """
    job, hosts = run.job, core.hosts.by_name
    if (host := hosts.get(run.link.host)) and (host.failure_count or host.lacking_for):
        host.failure_count, host.lacking_for = 0, set()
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
    host.failure_count += 1
    core.record(HostFailed(name))
    if host.failure_count >= _FAILURES_TO_SET_ASIDE and not host.set_aside:
        pause_s = min(
            _FIRST_PAUSE_S * 2 ** min(host.failure_count - _FAILURES_TO_SET_ASIDE, 10),
            _LONGEST_PAUSE_S,
        )
        set_aside(core, host, reason, pause_s)


def set_aside(core: LeaderState, host: Host, reason: str, pause_s: float) -> None:
    host.set_aside, host.set_aside_until = reason, core.now.steady + pause_s
    core.hosts.refresh(host)
    core.changed_hosts.add(host.name)
    core.log(f"{host.name} is set aside for {pause_s:.0f} s: {reason}")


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
