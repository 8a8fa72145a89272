"""The scheduler's core alone, among 5,000 hosts with 100,000 jobs queued.

The jobs are 100 arrays of 20 users. The figures leave out the journal and the network.
"""

import random
import time

from benchmarks.figures import Figure, Target, growth
from maxrm.model.hosts import HostReport, HostSample
from maxrm.scheduler.core import events
from maxrm.scheduler.core.state.records import AttemptPlaced
from maxrm.wire.messages import orders
from maxrm.wire.messages.launcher import Reported
from tests.scheduler.core.world import World

HOSTS, JOBS, ARRAYS, USERS, ENDS = 5000, 100_000, 100, 20, 300


def one_pass(world):
    """Runs one scheduling pass, and returns its milliseconds and its placements."""
    began = time.perf_counter()
    todo = world.scheduler.handle(events.Settled(), events.Now(world.now, world.wall))
    took_ms = (time.perf_counter() - began) * 1000
    return took_ms, [each for each in todo if isinstance(each, AttemptPlaced)]


def placements_ms(hosts, jobs):
    """Times each start while the pool fills, each pass then, and the pass after a job's end."""
    chance = random.Random(1)
    world = World({f"ws{n}": {"cpus": 1, "speed": chance.uniform(1, 2)} for n in range(hosts)})
    loads = {name: chance.uniform(0, 10) for name in world.facts}
    samples = {
        n: HostSample(owner="absent", disk_free_mib=9999, cpu_percent=v) for n, v in loads.items()
    }
    world.handle(events.HostsReported([HostReport(*each) for each in samples.items()]))
    for number in range(ARRAYS):
        tasks = tuple(range((jobs + hosts + ENDS) // ARRAYS))
        world.queue(f"user{number % USERS}", tasks=tasks, movable=False)
    starts, passes, refills, placed = [], [], [], []
    while len(placed) < hosts:
        took_ms, new = one_pass(world)
        starts.append(took_ms / len(new))
        passes.append(took_ms)
        placed += new
    for record in chance.sample(placed, ENDS):
        run = world.core.runs[record.job]
        end = orders.AttemptEnded(*run.key, "completed", exit_code=0)
        for report in (orders.Roster(world.now), orders.AttemptStarted(*run.key), end):
            world.handle(Reported(run.link.user, run.link.host, report))
        took_ms, new = one_pass(world)
        assert len(new) == 1
        refills.append(took_ms)
    return starts, passes, refills


def measure():
    starts, passes, refills = placements_ms(HOSTS, JOBS)
    start = Figure("Placement: among 5,000 hosts, as they fill", starts, "ms", [Target(2)])
    refill = Figure("Placement: a whole pass after one job's end", refills, "ms", [Target(2)])
    yield from (start, refill)
    yield Figure("Placement: the longest pass", [max(passes)], "ms", [Target(250)])
    few_hosts, few_jobs = placements_ms(HOSTS // 10, JOBS), placements_ms(HOSTS, JOBS // 10)
    yield growth("hosts: a placement", Figure("", few_hosts[0], "ms"), start)
    yield growth("jobs: a placement", Figure("", few_jobs[2], "ms"), refill)
