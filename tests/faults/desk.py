"""A user's program, on a host that no fault touches: `python desk.py SEED MOST_TICKS`.

Two clients submit until the file `stop` appears. A third marks each job's file as soon as the pool
shows the job completed. All that they learn goes to marks/NAME, where the job writes too.
"""

import itertools
import os
import random
import sys
import threading
import time

from maxrm.client import Client, JobSpec
from maxrm.model.errors import Unavailable

JOB = """
run=$(hostname)-$$-$(date +%N)
for _ in $(seq "$2"); do
    read -r now _ </proc/uptime
    echo "tick $MAXRM_JOB_ID $run $now" >>"$1"
    sleep 0.2
done
echo "end $MAXRM_JOB_ID $run" >>"$1"
"""


def mark(name, line):
    with open(f"marks/{name}", "a") as file:
        file.write(line + "\n")


def submit(prefix, chance, most_ticks):
    with Client(timeout_s=40) as client:
        for number in itertools.count():
            if os.path.exists("stop"):
                return
            name = f"{prefix}{number}"
            ticks = most_ticks if number % 8 == 0 else chance.randrange(1, 6)
            command = ("sh", "-c", JOB, "job", f"marks/{name}", str(ticks))
            spec = JobSpec(command=command, name=name, movable=False, output="/dev/null")
            try:
                mark(name, f"acknowledged {client.submit(spec).id}")
            except Unavailable:
                mark(name, "refused")
            time.sleep(chance.uniform(0.2, 1.5))


def watch():
    marked = set()
    with Client() as client:
        for changes in client.watch():
            for job in changes.jobs:
                if job.state == "completed" and job.id not in marked:
                    marked.add(job.id)
                    mark(job.name, f"recorded {job.id}")


def main(seed, most_ticks):
    threading.excepthook = lambda crash: (sys.excepthook(*crash[:3]), os._exit(1))
    threading.Thread(target=watch, daemon=True).start()
    for prefix in "ab":
        chance = random.Random(f"{seed}{prefix}")
        threading.Thread(target=submit, args=(prefix, chance, int(most_ticks))).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
