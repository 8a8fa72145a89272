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
        return _run_s(job, self.trusts_estimates, self.host.facts.speed) <= self.in_s

    def allows(self, job: Demand) -> bool:
        return self.ends_in_time(job) or (
            job.spec.cpus <= self.spare_cpus
            and not job.spec.exclusive
            and job.expected_memory_mib <= self.spare_memory_mib
            and job.spec.gpus <= self.spare_gpus
        )

    def admit(self, job: Demand) -> None:
        if not self.ends_in_time(job):
            self.spare_cpus -= job.spec.cpus
            self.spare_memory_mib -= job.expected_memory_mib
            self.spare_gpus -= job.spec.gpus


@dataclass(slots=True)
class ResourceHold:
    """The same for a counted resource."""

    in_s: float
    spare: int
    trusts_estimates: bool

    def taken_by(self, job: Demand, count: int) -> int:
        """How many the job would still hold when they are needed."""
        return 0 if _run_s(job, self.trusts_estimates, 1.0) <= self.in_s else count


def _run_s(job: Demand, trusts_estimates: bool, speed: float) -> float:
    limit_s = job.spec.time_limit_s or np.inf
    if trusts_estimates and job.run_time_known:
        return min(job.expected_run_s / speed, limit_s)
    return limit_s


def time_left_s(core: LeaderState, run: Run) -> float:
    """How much longer an attempt is expected to hold its room."""
    limit_s = run.submission.spec.time_limit_s
    ran_s = max(core.now.wall - run.since, 0)
    return remaining_s(run.expected_run_s, ran_s, limit_s and limit_s - run.job.saved_s)


def earliest_resource(
    core: LeaderState, job: Demand, name: str, not_before_s: float = 0.0
) -> ResourceHold:
    spare = core.config.resources.get(name, 0) - core.use.resources[name] - job.spec.uses[name]
    hold = ResourceHold(not_before_s, spare, job.waited_s < _TRUST_ESTIMATES_S)
    holders = (run for run in core.runs.values() if name in run.submission.spec.uses)
    for in_s, count in sorted(
        (time_left_s(core, r), r.submission.spec.uses[name]) for r in holders
    ):
        if in_s > hold.in_s and hold.spare >= 0:
            break
        hold.in_s, hold.spare = max(in_s, hold.in_s), hold.spare + count
    return hold


def earliest_room(core: LeaderState, job: Demand, eligible: BoolArray) -> list[BackfillHold]:
    """Hold the hosts that will have room first, among the eligible ones with most free CPUs."""
    rows, wanted = eligible.nonzero()[0], job.spec.host_count
    if len(rows) > (most := _HOSTS_LOOKED_AT - 1 + wanted):
        rows = rows[np.argsort(-core.hosts.free_cpus[rows], kind="stable")[:most]]
    found = filter(None, (_room_on(core, job, core.hosts.rows[row]) for row in rows))
    holds = sorted(found, key=lambda hold: hold.in_s)[:wanted]
    for hold in holds:  # the job starts only when the last of them has room
        hold.in_s = holds[-1].in_s
    return holds if len(holds) == wanted else []


def _room_on(core: LeaderState, job: Demand, host: Host) -> BackfillHold | None:
    cpus = float(core.hosts.free_cpus[host.row])
    wanted_cpus = max(cpus + host.cpus_in_use if job.spec.exclusive else 0, job.spec.cpus)
    hold = BackfillHold(
        host,
        in_s=0.0,
        spare_cpus=cpus - wanted_cpus,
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
