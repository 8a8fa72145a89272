"""Terms: each gives a cost for every host, and the smallest weighted sum wins the job.

`why` and the pool file use the functions' names, so released names never change. A new term takes
effect once it has a weight at the end of this file.
"""

import numpy as np

from maxrm.scheduler.core.hosts import FloatArray, HostTable, greatest
from maxrm.scheduler.core.policy import Demand, Term


def cpu(job: Demand, hosts: HostTable) -> FloatArray:
    """The load with this job on it. Jobs count from the moment that they are placed."""
    return hosts.cpu_load + job.spec.cpus * hosts.cpu_share


def memory(job: Demand, hosts: HostTable) -> FloatArray:
    return hosts.memory_load + job.expected_memory_mib * hosts.memory_share


def speed(job: Demand, hosts: HostTable) -> FloatArray:
    slowness: FloatArray = 1 - hosts.speed / greatest(hosts.speed)
    return slowness


def bandwidth(job: Demand, hosts: HostTable) -> FloatArray:
    return hosts.network_load


def latency(job: Demand, hosts: HostTable) -> FloatArray:
    """It is 0.5 at 20 ms for an interactive job, and at 200 ms for a batch job."""
    return hosts.latency_ms / (hosts.latency_ms + (20 if job.spec.interactive else 200))


def predicted_load(job: Demand, hosts: HostTable) -> FloatArray | None:
    if len(hosts) == 1:
        return None
    return hosts.predicted_load(over_s=job.expected_run_s / hosts.speed)


def eviction_risk(job: Demand, hosts: HostTable) -> FloatArray | None:
    """The chance that the owner returns before the job ends. It counts less for a movable job.

    For a job with several hosts, these add up to the least where it is likeliest that no owner
    returns. Any one return stops the work on all of them, so each counts that many times.
    """
    if hosts.all_dedicated:
        return None
    chance = hosts.return_probability(within_s=job.expected_run_s / hosts.speed)
    if (count := job.spec.host_count) > 1:
        risk: FloatArray = -count * np.log1p(-np.minimum(chance, 0.999))
        return risk
    if not job.movable or job.likely_unmovable:
        return chance
    return chance * np.where(hosts.can_checkpoint, 0.25, 1.0)


PRESENT: dict[Term, float] = {cpu: 1.0, memory: 0.5, speed: 1.0, bandwidth: 0.1, latency: 0.2}
PREDICTIVE: dict[Term, float] = {**PRESENT, predicted_load: 0.5, eviction_risk: 2.0}
