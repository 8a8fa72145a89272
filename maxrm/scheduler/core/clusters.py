"""Jobs that go to another system's cluster, which stands where a host would in their attempts."""

from maxrm.model.jobs import Attempt
from maxrm.model.pool import ClusterConfig
from maxrm.scheduler.core import runs
from maxrm.scheduler.core.context import Core
from maxrm.scheduler.core.jobs import Job
from maxrm.scheduler.core.policy import Demand
from maxrm.scheduler.core.records import AttemptPlaced


def send_to_cluster(core: Core, job: Job, demand: Demand) -> bool:
    """Hand the job over, if it names a cluster or has waited long enough to overflow to one."""
    for cluster in core.config.clusters:
        if _takes(cluster, job, demand) and cluster.name not in demand.avoid:
            # It has no lease, so it starts elsewhere only on proof that it is not there.
            attempt = Attempt(number=job.last_attempt + 1, host=cluster.name)
            core.record(AttemptPlaced(job.id, attempt, leased=False))
            runs.advance(core, runs.track(core, job, demand))
            return True
    return False


def _takes(cluster: ClusterConfig, job: Job, demand: Demand) -> bool:
    spec, after_s = demand.spec, cluster.overflow_after_s
    if spec.cluster:
        return spec.cluster == cluster.name
    return spec.overflow and not job.images and after_s is not None and demand.waited_s >= after_s
