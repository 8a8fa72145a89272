"""The runner alone, driven over its link: order to start, and jobs of `true` a second."""

import os
import time

from benchmarks.figures import Figure
from maxrm.wire.messages import orders
from tests.rig import Rig
from tests.runner.harness import RunnerHarness, ScriptedSlave

JOBS, SLOTS, ROUNDS = 300, 8, 3
ENVIRONMENT = b"\0".join(key + b"=" + value for key, value in os.environb.items())
GUEST = {"guest": True, "pool_account": "root"}
KINDS = {"plain": {}, "guest": GUEST, "movable guest": GUEST | {"movable": True}}


def start_ms(runner, fields):
    began = time.perf_counter()
    job = runner.start("true", environment=ENVIRONMENT, **fields)
    runner.expect(orders.AttemptStarted, job)
    took_ms = (time.perf_counter() - began) * 1000
    runner.ended(job)
    return took_ms


def jobs_per_second(runner, fields):
    began = time.perf_counter()
    for number in range(JOBS + SLOTS):
        if number >= SLOTS:
            end = runner.expect(orders.AttemptEnded)
            assert end.outcome == "completed", end
            runner.order(orders.ForgetAttempt(end.job, 1))
            runner.inbox = [m for m in runner.inbox if isinstance(m, orders.AttemptEnded)]
        if number < JOBS:
            runner.start("true", environment=ENVIRONMENT, **fields)
    return JOBS / (time.perf_counter() - began)


def measure():
    with (
        Rig("ws1") as rig,
        RunnerHarness.on(rig["ws1"], "alice") as runner,
        rig["ws1"].network(),
        ScriptedSlave(runner.pool_id),
    ):
        for kind, fields in KINDS.items():
            starts = [start_ms(runner, fields) for _ in range(51)][1:]
            rates = [jobs_per_second(runner, fields) for _ in range(ROUNDS)]
            yield Figure(f"Runner alone, {kind}: order to start", starts, "ms")
            yield Figure(f"Runner alone, {kind}: rate", rates, "jobs/s")
