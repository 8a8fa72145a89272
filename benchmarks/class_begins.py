"""Ten hosts are claimed at once, and the job of 200 MB on each goes on at another."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.contenders import Driver
from benchmarks.figures import Figure, Target
from tests.migrate.scenarios import Counter, await_free, received_mib, start_desktop
from tests.rig import Pool, Rig, eventually

HOSTS = 10


def measure():
    classroom = [f"ws{number}" for number in range(2, HOSTS + 2)]
    spare = [f"ws{number}" for number in range(HOSTS + 2, 2 * HOSTS + 2)]
    with Rig("ws1", *classroom, *spare) as rig:
        for name in classroom:
            start_desktop(rig[name])
        hosts = {name: {"tags": "desk", "cpus": 1} for name in classroom}
        hosts |= {name: {"tags": "desk", "cpus": 1, "dedicated": "true"} for name in spare}
        pool = Pool(rig, hosts={"ws1": {}} | hosts, owner={"idle": "1s"}).up()
        await_free(pool, *hosts)
        pool.maxrm("admin", "drain", *spare)
        setup = "ballast = os.urandom(200 * 10**6)"
        jobs = [Counter(pool, "--tag", "desk", setup=setup) for _ in classroom]
        pool.maxrm("admin", "resume", *spare)
        user = Driver(rig["ws1"], "Maxrm")
        user("submit_ms")
        before, began, submits_ms = received_mib(rig["ws1"]), time.monotonic(), []

        def claim(name):
            rig[name].maxrm("owner", "claim", user="root")

        def have_moved():
            submits_ms.extend(user("submit_ms") for _ in range(5))
            return sorted(user("running_on")) == sorted(spare)

        with ThreadPoolExecutor(HOSTS) as threads:
            list(threads.map(claim, classroom))
        eventually(have_moved, "all jobs to run again", timeout=300)
        took_s, relayed_mib = time.monotonic() - began, received_mib(rig["ws1"]) - before
        for job in jobs:
            job.finish()
    yield Figure(f"Until all {HOSTS} jobs run again, on {os.cpu_count()} cores", [took_s], "s")
    yield Figure("All that the scheduler's host received meanwhile", [relayed_mib], "MiB")
    yield Figure("A submit meanwhile", submits_ms, "ms", [Target(250)])
