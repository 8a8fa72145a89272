"""A real scheduler that answers many large listings at once, while another client submits jobs."""

import subprocess
import sys
import time

from benchmarks.contenders import Driver
from benchmarks.figures import Figure, Target
from benchmarks.process_usage import peak_resident_mb
from benchmarks.simulated_pool import SimulatedPool

# What is listed, by how many clients, the tasks in the array, and the length of its output path.
CASES = (
    ("4 listings of 4,000 tasks with a 100 kB path", 4, 4_000, 100_000),
    ("50 listings of 100,000 tasks", 50, 100_000, 10),
)
# It asks for pages as `Client.jobs` does, but keeps only their count, so that 50 fit in memory.
LIST = """
import sys
from maxrm.client import pools
from maxrm.wire.rpc.client import RpcClient
from maxrm.wire.rpc.requests import JobPage, ListJobs

connection, after, rows = RpcClient(pools.open_pool(None), 20.0), (0, -1), 0
print(flush=True)
sys.stdin.read()
while after:
    page = connection.call(ListJobs((sys.argv[1],), ended=True, after=after), JobPage)
    after, rows = page.next, rows + len(page.jobs)
assert rows == int(sys.argv[2]), rows
"""


def measure():
    for what, clients, tasks, path_length in CASES:
        with SimulatedPool(1) as pool:
            pool.start()
            flags = ("--hold", "--array", f"1-{tasks}", "--output", "x" * path_length + "{task}")
            array = pool.host.submit(*flags, "--", "true")
            user = Driver(pool.host, "Maxrm")
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            command = (sys.executable, "-c", LIST, array, str(tasks))
            listers = [pool.host.spawn(*command, **pipes) for _ in range(clients)]
            for lister in listers:
                lister.stdout.readline()
            began, submits_ms = time.monotonic(), []
            for lister in listers:
                lister.stdin.close()
            while any(lister.poll() is None for lister in listers):
                submits_ms.append(user("submit_ms"))
                time.sleep(0.1)
            taken_s, memory_mb = time.monotonic() - began, peak_resident_mb(pool.scheduler)
            failed = sum(lister.returncode != 0 for lister in listers)
        yield Figure(f"{what}: all are done", [taken_s], "s")
        yield Figure("... listings that failed", [failed], "", [Target(0)])
        yield Figure("... a submit meanwhile", submits_ms, "ms")
        yield Figure("... the slowest submit", [max(submits_ms)], "ms", [Target(1000)])
        yield Figure("... scheduler, peak memory", [memory_mb], "MB", [Target(400)])
