"""How much guests that are not frozen slow an owner's CPU-bound work, with no root.

The owner and the guests are two ordinary accounts, and all are pinned to one core. The slowdown
is the owner's wall time per second of CPU beside the guests, over the same with them paused; it
leaves out what guests do to the caches. The CPU that the guests took, against the owner's, is the
same quantity seen from their side, and holds on a busy machine too.
"""

import os
import time

from benchmarks.figures import Figure, Target
from maxrm.wire.messages import orders
from tests.rig import Rig, eventually
from tests.runner.harness import RunnerHarness, ScriptedSlave, running, stopped

ROUNDS = 5
CORE = max(os.sched_getaffinity(0))
OWNER = f"""
import os, sys, time
def guests_ns():
    return sum(int(open(f"/proc/{{pid}}/schedstat").read().split()[0]) for pid in sys.argv[1:])
os.sched_setaffinity(0, [{CORE}])
began, used, taken = time.monotonic(), time.process_time(), guests_ns()
while time.process_time() - used < 1:
    sum(range(10_000))
used = time.process_time() - used
print((time.monotonic() - began) / used, (guests_ns() - taken) / 1e9 / used)
"""


def slowdowns(host, runner, guests):
    line = f"echo $$; exec taskset -c {CORE} sh -c 'while :; do :; done'"
    jobs = [
        runner.shell(line, guest=True, all_cpus=True, pool_account="root") for _ in range(guests)
    ]
    pids = [int(runner.output(job)) for job in jobs]
    processes = runner.wait_for_processes(guests)
    time.sleep(guests * 0.25)  # sessions are lowered at the pace that the kernel allows

    def owner_beside(paused):
        for job in jobs:
            runner.order(orders.SetPaused(job, 1, paused))
        eventually(lambda: (stopped if paused else running)(processes))
        return map(float, host.python(OWNER, *pids, user="owner").split())

    slowed, taken = [], []
    for _ in range(ROUNDS):
        (beside, share), (alone, _) = owner_beside(paused=False), owner_beside(paused=True)
        slowed.append((beside / alone - 1) * 100)
        taken.append(share * 100)
    for job in jobs:
        runner.stop(job)
    return slowed, taken


def measure():
    with Rig("ws1") as rig:
        host = rig["ws1"]
        with (
            RunnerHarness.on(host, "alice") as runner,
            host.network(),
            ScriptedSlave(runner.pool_id),
        ):
            for guests in (1, 4):
                slowed, taken = slowdowns(host, runner, guests)
                what = f"{guests} unfrozen on the owner's core"
                yield Figure(f"{what}: slowdown", slowed, "%", [Target(2)])
                yield Figure(f"{what}: CPU taken", taken, "%")
