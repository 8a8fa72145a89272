"""A user's program, on a host that no fault touches: `python clients.py SEED MOST_TICKS`.

Until the file `stop` appears, two clients submit unmovable jobs, one submits jobs for two hosts,
and two each keep saving and moving a movable one. The last marks each job's file as soon as the
pool shows the job completed. All that they learn goes to marks/NAME, where the job writes too.
"""

import itertools
import os
import random
import sys
import threading
import time
from contextlib import suppress

from maxrm.client import Client, JobSpec
from maxrm.model.errors import Refused, Unavailable

HOME = os.path.expanduser("~")
LOGS = HOME.replace("/home", "/run/share") + "/logs"


def mark(name, line):
    with open(f"marks/{name}", "a") as file:
        file.write(line + "\n")


def names(prefix):
    for number in itertools.count():
        if os.path.exists("stop"):
            return
        yield f"{prefix}{number}"


def submit(client, name, ticks, **fields):
    command = ("perl", f"{HOME}/job.pl", f"{HOME}/marks/{name}", str(ticks))
    if "nodes" in fields:  # the second host does the work, so that its fencing is what is checked
        command = (
            "maxrm",
            "step",
            "--",
            "sh",
            "-c",
            '[ $MAXRM_RANK = 0 ] || exec "$@"',
            "sh",
            *command,
        )
    spec = JobSpec(command=command, name=name, folder=LOGS, output=name, **fields)
    try:
        id = client.submit(spec).id
    except Unavailable:
        mark(name, "refused")
        return None
    mark(name, f"acknowledged {id}")
    return id


def submit_unmovable(prefix, chance, most_ticks):
    with Client(timeout_s=40) as client:
        for number, name in enumerate(names(prefix)):
            ticks = most_ticks if number % 8 == 0 else chance.randrange(1, 6)
            submit(client, name, ticks, movable=False)
            time.sleep(chance.uniform(0.2, 2.5))


def submit_wide(prefix, chance, most_ticks):
    with Client(timeout_s=40) as client:
        for name in names(prefix):
            submit(client, name, chance.choice([3, 15, most_ticks]), nodes=2)
            time.sleep(chance.uniform(5, 15))


def save_and_move(prefix, chance, most_ticks):
    with Client(timeout_s=40) as client:
        for name in names(prefix):
            every_s = chance.choice([0, 6])
            id = submit(client, name, 2 * most_ticks, movable=True, checkpoint_every_s=every_s)
            while id:
                time.sleep(chance.uniform(1, 5))
                with suppress(Refused, Unavailable):
                    job = client.job(id)
                    if job.ended or job.state == "held" or os.path.exists("stop"):
                        break
                    if chance.random() < 0.4:
                        client.migrate(id)
                        mark(name, f"moved {id}")
                    else:
                        mark(name, f"saving {id}")
                        client.checkpoint(id)
                        mark(name, f"saved {id} {time.time()}")


def watch():
    marked = set()
    with Client() as client:
        for changes in client.watch():
            for job in changes.jobs:
                if job.state == "completed" and job.id not in marked:
                    marked.add(job.id)
                    mark(job.name, f"recorded {job.id}")


def main(seed, most_ticks):
    os.environ["TRUE_CLOCK"] = "1"  # the jobs inherit it; see tests/rig/clock.c
    threading.excepthook = lambda crash: (sys.excepthook(*crash[:3]), os._exit(1))
    threading.Thread(target=watch, daemon=True).start()
    clients = dict.fromkeys("ab", submit_unmovable) | dict.fromkeys("mn", save_and_move)
    clients["w"] = submit_wide
    for prefix, client in clients.items():
        chance = random.Random(f"{seed}{prefix}")
        threading.Thread(target=client, args=(prefix, chance, int(most_ticks))).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
