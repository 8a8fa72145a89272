"""Run the scheduler over a workload log, or over a pool's own history."""

from collections.abc import Callable
from os import PathLike

from maxrm.client.api import Client
from maxrm.formats.swf import read_swf
from maxrm.formats.trace import read_presence_trace
from maxrm.model.errors import InvalidInput, NotFound
from maxrm.model.pools.config import OwnerConfig
from maxrm.model.pools.simulation import GuestMode, LoggedJob, SimulationResult, Workload


def simulate(
    source: str | PathLike[str] | Client,
    *,
    cpus: int | None = None,
    policy: str = "default",
    presence: str | PathLike[str] | None = None,
    guests: GuestMode = "unmovable",
    idle_s: float | None = None,
    grace_s: float | None = None,
    prediction: bool = True,
    nodes: int = 1,
    progress: Callable[[float], None] = lambda share: None,
) -> SimulationResult:
    """Replay a Standard Workload Format log, or a pool's history, on one host of `cpus` CPUs.

    With a `presence` trace, each of its desks is such a host, and the other options apply.
    """
    from maxrm.simulate.run import Simulation, Workstations

    workload = _history_of(source) if isinstance(source, Client) else read_swf(source)
    cpus = cpus or workload.cpus
    if not cpus:
        raise InvalidInput(f"{source} does not say how many CPUs it had; give --cpus", "cpus")
    usual, desks = OwnerConfig(), None
    if presence is not None:
        usual_grace_s = 0.0 if guests == "killed" else usual.grace_s
        desks = Workstations(
            trace=read_presence_trace(presence),
            guests=guests,
            idle_s=usual.idle_s if idle_s is None else idle_s,
            grace_s=usual_grace_s if grace_s is None else grace_s,
            prediction=prediction,
            nodes=nodes,
        )
    return Simulation(workload, cpus, policy, desks).run(progress)


def _history_of(client: Client) -> Workload:
    jobs, skipped = [], 0
    for job in client.jobs(ended=True):
        run_s = sum(
            attempt.ran_s
            for attempt in job.attempts
            if attempt.outcome not in _OUTCOMES_THAT_LOSE_WORK
        )
        if job.ended and job.started_at is not None and not job.interactive:
            limit_s = job.time_limit_s and max(job.time_limit_s, run_s)
            jobs.append(
                LoggedJob(job.submitted_at, run_s, job.cpus, limit_s, job.user, job.command)
            )
        else:
            skipped += 1
    if not jobs:
        raise NotFound("the pool has no finished batch job to replay yet")
    jobs.sort(key=lambda job: job.submitted_s)
    return Workload(jobs, sum(host.cpus or 0 for host in client.hosts()), skipped)


_OUTCOMES_THAT_LOSE_WORK = ("evicted", "lost")
