"""Rebuilds the working memory when a scheduler becomes the leader, and applies a new pool file."""

from maxrm.scheduler.core.accounting.fair_share import HalfLifeChanged, PastUse
from maxrm.scheduler.core.accounting.statistics import PoolTallies
from maxrm.scheduler.core.events import Configured, Elected
from maxrm.scheduler.core.execution import host_health, runs
from maxrm.scheduler.core.execution.links import connect, extend_lease, link_to
from maxrm.scheduler.core.execution.preemption import Suspended
from maxrm.scheduler.core.hosts import HostTable
from maxrm.scheduler.core.placement.demands import demand_of
from maxrm.scheduler.core.reconciliation.reports import FORMER_MASTER_SILENT
from maxrm.scheduler.core.state.leader import LeaderState
from maxrm.scheduler.core.state.records import EpochBegan, LeaseChanged

_UNRECORDED_S = 60.0  # the former leader recorded each minute only when it was over
_SUSPECT_S = 20.0  # longer than the monitors take to notice a lost host


def become_leader(core: LeaderState, event: Elected) -> None:
    """Rebuild the working memory from the journal.

    The former leader may have started or renewed any attempt a moment ago, so every lease is
    counted from now.
    """
    state, former = core.state, core.state.ledger.master
    core.record(EpochBegan(event.epoch, event.host))
    _build_host_table(core)
    recorded_at = state.part(PoolTallies).last_recorded_at()
    for job in list(state.placed.values()):
        run = runs.track(core, job, demand_of(core, state.submissions[job.number], job))
        for each in run.on_each_host:
            each.sent, each.paused = True, bool(run.members) and job.phase == "suspended"
            if job.phase == "running":  # its host's first report corrects this, if it still lives
                led_until = max(recorded_at, each.since) + _UNRECORDED_S
                each.ran_s = max(min(led_until, core.now.wall) - each.since, 0.0)
            extend_lease(core, each.link, state.ledger.longest_lease_s)
            connect(core, each.link)
        if job.preempted:
            core.memory(Suspended).jobs.add(job.id)
    state.to_recheck.update(number for number, each in state.submissions.items() if each.gated)
    if former != event.host and (host := core.hosts.by_name.get(former)):
        host_health.set_aside(core, host, FORMER_MASTER_SILENT, _SUSPECT_S)
        connect(core, link_to(core, core.account, former))


def reconfigure(core: LeaderState, event: Configured) -> None:
    """Apply a pool file. This runs before the event's handlers, so they see the new settings."""
    ledger, config = core.state.ledger, event.config
    if config.hosts != core.config.hosts:
        core.config = config
        _build_host_table(core)
    core.config, core.policies, core.dirty = config, event.policies, True
    core.runners.old_leases_end_at = core.now.steady + 2 * ledger.longest_lease_s
    if config.lease_s > ledger.longest_lease_s:
        core.record(LeaseChanged(config.lease_s))
    if config.half_life_s != core.state.part(PastUse).half_life_s:
        core.record(HalfLifeChanged(config.half_life_s))


def _build_host_table(core: LeaderState) -> None:
    """Replace the host table. Jobs on a host that has left the pool file run to their end."""
    ledger, before = core.state.ledger, core.hosts
    placed = [run for here in core.runs_on.values() for run in here.values()]
    for run in placed:
        runs.count(core, run, -1)
    core.hosts = HostTable(core.config.hosts, ledger.facts)
    core.hosts.knows_rhythm = before.knows_rhythm
    for host in core.hosts.rows:
        host.drained, host.silent_since = ledger.drained.get(host.name), core.now.steady
        if old := before.by_name.get(host.name):
            host.sample, host.heard, host.silent_since = old.sample, old.heard, old.silent_since
            host.set_aside, host.set_aside_until = old.set_aside, old.set_aside_until
            host.failure_count, host.lacking_for = old.failure_count, old.lacking_for
            if old.outlook:
                core.hosts.set_outlook(host, old.outlook)
        core.hosts.refresh(host)
    for run in placed:
        runs.count(core, run, +1)
