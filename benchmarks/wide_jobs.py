"""The work that jobs on several hosts lose to owners, on the real desks, by how hosts are chosen.

A job arrives every twelve hours on average, and runs for one to six hours.
"""

import random
from dataclasses import replace
from unittest import mock

import numpy as np

from benchmarks.figures import Figure, Target
from benchmarks.traces import DATA
from maxrm.formats.trace import read_presence_trace
from maxrm.model.pools.config import OwnerConfig
from maxrm.model.pools.simulation import LoggedJob, Workload
from maxrm.scheduler.policies.built_in import BUILT_IN, DEFAULT
from maxrm.simulate.run import Simulation, Workstations
from maxrm.system.threads import keep_to_one_thread

HOUR = 3600


def shortest_absence(job, hosts):
    return -np.array([host.sample.idle_s or 0.0 for host in hosts.rows])


POLICIES = {
    "longest idle": replace(DEFAULT, terms={shortest_absence: 1.0}, constraints=()),
    "least risk, at once": replace(DEFAULT, constraints=()),
    "default": DEFAULT,
}


def simulate(trace, nodes, policy):
    chance, jobs, at = random.Random(1), [], 0.0
    while at < trace.times[-1] - trace.times[0]:
        run_s = chance.randint(1, 6) * HOUR
        jobs.append(
            LoggedJob(at, run_s, 1, run_s + 60, "user", (f"takes-{'x' * (run_s // HOUR)}",))
        )
        at += chance.expovariate(1 / (12 * HOUR))
    usual = OwnerConfig()
    desks = Workstations(
        trace=trace,
        guests="unmovable",
        idle_s=usual.idle_s,
        grace_s=usual.grace_s,
        prediction=True,
        nodes=nodes,
    )
    with mock.patch.dict(BUILT_IN, POLICIES):
        return Simulation(Workload(jobs, 1, 0), 1, policy, desks).run(lambda share: None)


def measure():
    keep_to_one_thread()
    trace = read_presence_trace(DATA / "office-presence.csv.gz")
    for nodes in (2, 3):
        results = {policy: simulate(trace, nodes, policy) for policy in POLICIES}
        half = Target(results["longest idle"].owners.lost_work_h / 2, basis="half")
        for policy, result in results.items():
            what, owners = f"{nodes} of 4 desks, {policy}", result.owners
            yield Figure(f"{what}: lost", [owners.lost_work_h], "h", [half] * (policy == "default"))
            yield Figure("... useful", [owners.useful_work_h], "h")
            yield Figure("... mean wait", [result.mean_wait_s / HOUR], "h")
