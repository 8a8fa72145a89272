"""Sends jobs to another system's cluster. The cluster's name is the host of such an attempt."""

from maxrm.model.jobs import Attempt
from maxrm.model.pools.config import ClusterConfig
from maxrm.scheduler.core.execution import runs
from maxrm.scheduler.core.policy import Demand
from maxrm.scheduler.core.state.jobs import Job
from maxrm.scheduler.core.state.leader import LeaderState
from maxrm.scheduler.core.state.records import AttemptPlaced

MOST_WAITING = 200  # jobs of one user in one cluster's queue
MOST_WAITING_AFTER_OVERFLOW = 10  # fewer, since these can no longer use a host of the pool


def send_to_cluster(core: LeaderState, job: Job, demand: Demand) -> bool:
    """Hand the job over, if it names a cluster or has waited long enough to overflow to one."""
    most = MOST_WAITING if demand.spec.cluster else MOST_WAITING_AFTER_OVERFLOW
    for cluster in core.config.clusters:
        wanted = _takes(cluster, job, demand) and cluster.name not in demand.avoid
        if wanted and _waiting_at(core, demand.user, cluster.name) < most:
            # It has no lease, so it starts elsewhere only on proof that it is not there.
            attempt = Attempt(number=job.last_attempt + 1, host=cluster.name, cpus=demand.spec.cpus)
            core.record(AttemptPlaced(job.id, attempt, leased=False))
            runs.advance(core, runs.track(core, job, demand))
            return True
    return False


def cluster_reason(core: LeaderState, user: str, name: str) -> str:
    """Why a job that names a cluster has not been handed to it."""
    if all(cluster.name != name for cluster in core.config.clusters):
        return f"cluster {name} is no longer in the pool file"
    if (link := core.runners.links.get((user, name))) and link.problem:
        return f"waits for cluster {name}: {link.problem}"
    if _waiting_at(core, user, name) >= MOST_WAITING:
        return f"{MOST_WAITING} jobs of {user} wait in the queue of cluster {name} already"
    return "jobs that are ahead of it go first"


def _takes(cluster: ClusterConfig, job: Job, demand: Demand) -> bool:
    spec, after_s = demand.spec, cluster.overflow_after_s
    if spec.cluster:
        return spec.cluster == cluster.name
    staged = spec.spool or spec.stage_in or spec.stage_out
    needs_the_pool = spec.reservation or spec.host or spec.tags or spec.interactive or staged
    if spec.alternatives or spec.host_count > 1:
        return False
    if not spec.overflow or needs_the_pool or job.images or job.saved_s:
        return False
    return after_s is not None and demand.waited_s >= after_s


def _waiting_at(core: LeaderState, user: str, name: str) -> int:
    link = core.runners.links.get((user, name))
    return sum(run.job.phase == "starting" for run in link.runs.values()) if link else 0
