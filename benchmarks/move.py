"""How long a job with 200 MB of memory stands still when it moves between two hosts.

The job itself adds up the gaps in its ticks. The hosts are namespaces of this machine, so they
share its processors and its disk, and the image passes through real SSH both ways.
"""

import statistics
import sys

from tests.migrate.scenes import await_free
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


def measure(pool: Pool, pages_per_ms: int) -> list[float]:
    command = (sys.executable, "-c", JOB, pages_per_ms)
    job = pool.submit("--tag", "desk", "--memory", "400M", "--", *command)
    log = pool.rig.home() / f"maxrm-{job}.out"
    for done in range(MOVES + 1):
        if done:
            pool.maxrm("migrate", job)
        eventually(lambda done=done: log.exists() and log.read_text().count("\n") > done)
    pool.maxrm("cancel", job)
    return [float(line) for line in log.read_text().split()[1:]]


def main() -> None:
    with Rig("ws1", "ws2", "ws3") as rig:
        hosts = {"ws1": {}, "ws2": {"tags": "desk"}, "ws3": {"tags": "desk"}}
        pool = Pool(rig, hosts=hosts).up()
        await_free(pool, "ws2", "ws3")
        for what, pages_per_ms in (("4 MB of it a second", 1), ("all of it all the time", 200)):
            pauses_s = measure(pool, pages_per_ms)
            print(
                f"pause of a 200 MB job that rewrites {what}: median "
                f"{statistics.median(pauses_s):.2f} s ({min(pauses_s):.2f} to "
                f"{max(pauses_s):.2f}, n={len(pauses_s)}); the target is 2 s"
            )


if __name__ == "__main__":
    main()
