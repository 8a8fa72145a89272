"""How long a job with 200 MB of memory stands still while it moves between two hosts.

The job itself times the longest gap between two ticks. The hosts are namespaces of this machine,
so they share its processors and its disk, and the image passes through real SSH both ways.
"""

import statistics
import sys

from tests.migrate.scenes import await_free
from tests.rig import Pool, Rig, eventually

MOVES = 7

# CLOCK_REALTIME is the one clock that a move does not stop.
JOB = """
import os, socket, time
data = bytearray(os.urandom(200_000_000))
host, last = socket.gethostname(), time.time()
print("ready", flush=True)
gap = 0.0
while True:
    time.sleep(0.002)
    here, now = socket.gethostname(), time.time()
    gap, last = max(gap, now - last), now
    if here != host:
        print(gap, flush=True)
        host, gap = here, 0.0
"""


def main() -> None:
    with Rig("ws1", "ws2", "ws3") as rig:
        hosts = {"ws1": {}, "ws2": {"tags": "desk"}, "ws3": {"tags": "desk"}}
        pool = Pool(rig, hosts=hosts).up()
        await_free(pool, "ws2", "ws3")
        job = pool.submit("--tag", "desk", "--", sys.executable, "-c", JOB)
        log = rig.home() / f"maxrm-{job}.out"

        def await_lines(count: int) -> list[str]:
            eventually(lambda: log.exists() and log.read_text().count("\n") >= count)
            return log.read_text().split()

        await_lines(1)
        for done in range(MOVES):
            pool.maxrm("migrate", job)
            await_lines(done + 2)
        pauses_s = [float(line) for line in await_lines(MOVES + 1)[1:]]
    print(
        f"pause of a 200 MB job in a move: median {statistics.median(pauses_s):.2f} s "
        f"({min(pauses_s):.2f} to {max(pauses_s):.2f}, n={len(pauses_s)}); the target is 2 s"
    )


if __name__ == "__main__":
    main()
