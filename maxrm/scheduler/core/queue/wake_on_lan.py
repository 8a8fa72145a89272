"""Wakes as many sleeping hosts as the waiting jobs could use, if the pool file allows it."""

from dataclasses import dataclass, field
from itertools import islice

from maxrm.scheduler.core.accounting.limits import limit_reached
from maxrm.scheduler.core.events import Ticked
from maxrm.scheduler.core.hosts import Host
from maxrm.scheduler.core.placement import constraints
from maxrm.scheduler.core.placement.demands import demand_of
from maxrm.scheduler.core.placement.reservation_filter import reserved
from maxrm.scheduler.core.placement.selection import filter_hosts
from maxrm.scheduler.core.state.lanes import Lane
from maxrm.scheduler.core.state.leader import LeaderState
from maxrm.wire.messages.launcher import WakeHost

_EVERY_S = 2.0
_LEAST_WAIT_S = 2.0  # so that a pass has tried the hosts that are up
_WAKING_S = 60.0  # how long a host may take to wake before another is tried
_AGAIN_S = 300.0
_MOST_LANES = 200
_RULES = (*constraints.LASTING, constraints.passed_over, constraints.can_restore, reserved)


@dataclass(slots=True)
class _WakeCalls:
    sent_at: dict[str, float] = field(default_factory=dict)  # by host


def wake_hosts(core: LeaderState, _: Ticked) -> None:
    if not (core.config.wake_on_lan and core.state.waiting and core.due("waking", _EVERY_S)):
        return
    sent_at, now = core.memory(_WakeCalls).sent_at, core.now.steady
    ages = {
        host: now - sent_at.get(host.name, now - _AGAIN_S)
        for host in core.hosts.rows
        if host.sample.owner == "asleep" and host.facts.mac and host.drained is None
    }
    # Those already called come first, then those never called, the fastest first.
    order = sorted(ages, key=lambda h: (ages[h] >= _WAKING_S, h.name in sent_at, -h.facts.speed))
    room = {host: host.facts.cpus for host in order if not _WAKING_S <= ages[host] < _AGAIN_S}
    for lane in islice(core.state.waiting.window(), _MOST_LANES if room else 0):
        _assign_cpus(core, lane, room)
    for host, cpus in room.items():
        if cpus < host.facts.cpus and ages[host] >= _WAKING_S:
            sent_at[host.name] = now
            core.instructions.append(WakeHost(host.name, host.facts.mac, host.facts.ip))
            core.log(f"waking {host.name}, for jobs wait that could use it")


def _assign_cpus(core: LeaderState, lane: Lane, room: dict[Host, int]) -> None:
    """Take the CPUs that the lane's jobs would fill from those of the sleeping hosts."""
    job = lane.first()
    submission = core.state.submissions[job.number]
    spec, demand = submission.spec, demand_of(core, submission, job, lane)
    if spec.cluster or demand.queued_s < _LEAST_WAIT_S or limit_reached(core, submission):
        return
    fitting, jobs = filter_hosts(demand, core.hosts, _RULES), len(lane.jobs)
    if spec.max_running:
        jobs = min(jobs, spec.max_running - submission.placed())
    jobs *= spec.host_count
    for host, cpus in room.items():
        if jobs and fitting[host.row]:
            taken = min(cpus // spec.cpus, jobs, 1 if spec.host_count > 1 else jobs)
            room[host], jobs = cpus - taken * spec.cpus, jobs - taken
