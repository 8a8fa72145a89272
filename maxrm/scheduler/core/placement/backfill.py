"""Backfill: holds room for the first waiting job, so that jobs which pass it do not delay it."""

from dataclasses import dataclass

import numpy as np

from maxrm.scheduler.core.accounting.estimates import remaining_s
from maxrm.scheduler.core.hosts import BoolArray, Host
from maxrm.scheduler.core.policy import Demand
from maxrm.scheduler.core.state.leader import LeaderState, Run

_HOSTS_LOOKED_AT = 16
# Once a job has waited this long, only jobs with a time limit may pass it. Wrong estimates could
# otherwise starve it.
_TRUST_ESTIMATES_S = 2 * 86_400.0


@dataclass(slots=True)
class BackfillHold:
    """A host that has room for a job in `in_s` seconds, and what will be spare beside that job."""

    host: Host
    in_s: float
    spare_cpus: float
    spare_memory_mib: float
    spare_gpus: float
    trusts_estimates: bool

    def ends_in_time(self, job: Demand) -> bool:
        limit_s = job.spec.time_limit_s or np.inf
        if self.trusts_estimates and job.run_time_known:
            return min(job.expected_run_s / self.host.facts.speed, limit_s) <= self.in_s
        return limit_s <= self.in_s

    def allows(self, job: Demand) -> bool:
        return self.ends_in_time(job) or (
            job.spec.cpus <= self.spare_cpus
            and job.expected_memory_mib <= self.spare_memory_mib
            and job.spec.gpus <= self.spare_gpus
        )

    def admit(self, job: Demand) -> None:
        if not self.ends_in_time(job):
            self.spare_cpus -= job.spec.cpus
            self.spare_memory_mib -= job.expected_memory_mib
            self.spare_gpus -= job.spec.gpus


def time_left_s(core: LeaderState, run: Run) -> float:
    """How much longer an attempt is expected to hold its room."""
    limit_s = run.submission.spec.time_limit_s
    ran_s = max(core.now.wall - run.since, 0)
    return remaining_s(run.expected_run_s, ran_s, limit_s and limit_s - run.job.saved_s)


def earliest_room(core: LeaderState, job: Demand, eligible: BoolArray) -> BackfillHold | None:
    """Hold the host that will have room first, among the eligible ones with most free CPUs."""
    rows = eligible.nonzero()[0]
    if len(rows) > _HOSTS_LOOKED_AT:
        rows = rows[np.argsort(-core.hosts.free_cpus[rows], kind="stable")[:_HOSTS_LOOKED_AT]]
    holds = (_room_on(core, job, core.hosts.rows[row]) for row in rows)
    return min(filter(None, holds), key=lambda hold: hold.in_s, default=None)


def _room_on(core: LeaderState, job: Demand, host: Host) -> BackfillHold | None:
    hold = BackfillHold(
        host,
        in_s=0.0,
        spare_cpus=float(core.hosts.free_cpus[host.row]) - job.spec.cpus,
        spare_memory_mib=float(core.hosts.free_memory_mib[host.row]) - (job.spec.memory_mib or 0),
        spare_gpus=len(host.facts.gpus) - len(host.gpus_in_use) - job.spec.gpus,
        trusts_estimates=job.waited_s < _TRUST_ESTIMATES_S,
    )
    if not job.spec.memory_mib:
        hold.spare_memory_mib = np.inf

    def fits() -> bool:
        return hold.spare_cpus >= 0 and hold.spare_memory_mib >= 0 and hold.spare_gpus >= 0

    ends = [(time_left_s(core, run), run) for run in core.runs_on.get(host.name, {}).values()]
    for in_s, run in sorted(ends, key=lambda end: end[0]):
        if in_s > hold.in_s and fits():
            break
        hold.in_s = in_s
        hold.spare_cpus += run.cpus
        hold.spare_memory_mib += max(run.memory_mib, run.peak_memory_mib)
        hold.spare_gpus += len(run.gpus)
    return hold if fits() else None
