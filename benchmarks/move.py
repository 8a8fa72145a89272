"""How long a job with 200 MB of memory stands still when it moves between two hosts.

The job itself adds up the gaps in its ticks. The hosts are namespaces of this machine, so they
share its processors and its disk, and the image passes through real SSH both ways.
"""

import sys

from benchmarks.figures import Figure, Target
from tests.migrate.scenarios import await_free
from tests.rig import Pool, Rig, eventually

MOVES = 5

# It rewrites so many pages of its memory each millisecond. A move stops every clock but this one.
JOB = """
import os, socket, sys, time
data = bytearray(os.urandom(200_000_000))
host, last, still, at = socket.gethostname(), time.time(), 0.0, 0
print("ready", flush=True)
while True:
    time.sleep(0.001)
    for _ in range(int(sys.argv[1])):
        at = (at + 4096) % len(data)
        data[at] = (data[at] + 1) % 256
    here, now = socket.gethostname(), time.time()
    still, last = still + (now - last if now - last > 0.05 else 0), now
    if here != host:
        print(still, flush=True)
        host, still = here, 0.0
"""


def pauses_s(pool: Pool, pages_per_ms: int) -> list[float]:
    command = (sys.executable, "-c", JOB, pages_per_ms)
    job = pool.submit("--tag", "desk", "--memory", "400M", "--", *command)
    log = pool.rig.home() / f"maxrm-{job}.out"
    for done in range(MOVES + 1):
        if done:
            pool.maxrm("migrate", job)
        eventually(lambda done=done: log.exists() and log.read_text().count("\n") > done)
    pool.maxrm("cancel", job)
    return [float(line) for line in log.read_text().split()[1:]]


def measure():
    with Rig("ws1", "ws2", "ws3") as rig:
        desk = {"tags": "desk", "dedicated": "true"}  # or any other load would starve the job
        hosts = {"ws1": {}, "ws2": desk, "ws3": desk}
        pool = Pool(rig, hosts=hosts).up()
        await_free(pool, "ws2", "ws3")
        for what, pages_per_ms in (("4 MB of it a second", 1), ("all of it all the time", 200)):
            label = f"Pause in moving 200 MB, of a job that rewrites {what}"
            yield Figure(label, pauses_s(pool, pages_per_ms), "s", [Target(2)])
