"""A real scheduler with 5,000 reporting hosts, a million finished jobs and 100,000 queued.

A second client asks a question every 10 ms meanwhile, and notes the longest wait for an answer.
"""

import os
import time
from collections import defaultdict

from benchmarks.contenders import Driver
from benchmarks.figures import Figure, Target, growth
from benchmarks.process_usage import cpu_s, resident_mb
from benchmarks.simulated_pool import SimulatedPool
from maxrm.model.spec import JobSpec
from maxrm.scheduler.core import events
from maxrm.scheduler.core.state.records import Record
from maxrm.scheduler.core.state_machine import Scheduler
from maxrm.scheduler.policies import load_policies
from maxrm.scheduler.store.history import HISTORY_FILE, History
from maxrm.scheduler.store.replica import Replica
from maxrm.scheduler.store.sqlite import JOURNAL_FILE, SqliteJournal
from maxrm.wire.rpc.requests import ChangeJobs, SubmitJob
from tests.rig import USERS

HOSTS, FINISHED, FEW, MANY, ROUNDS = 5000, 1_000_000, 10_000, 100_000, 3
STEPS = {
    "submit": ["maxrm", "submit", "--array", "1-{count}", "--", "true"],
    "list": ["maxrm", "jobs"],
    "list every task as JSON": ["maxrm", "jobs", "--json"],
    "cancel": ["maxrm", "cancel", "last"],
}
TARGETS_S = {"submit": [Target(2)], "list": [Target(0.5)], "list every task as JSON": [Target(1.5)]}


def write_history(pool):
    """Fills the history by submitting and cancelling jobs in the scheduler's own core."""
    paths = [
        pool.host.disk.joinpath(*pool.folder.parts[4:], n) for n in (JOURNAL_FILE, HISTORY_FILE)
    ]
    replica = Replica(SqliteJournal(str(paths[0])), History(str(paths[1])))
    config = pool.deployment.config
    scheduler = Scheduler(replica.state, config, load_policies(config), "pool")

    def commit(event):
        todo = scheduler.handle(event, events.Now(time.monotonic(), time.time()))
        replica.commit([each for each in todo if isinstance(each, Record)], 1)
        replica.history.write()

    commit(events.Elected(1))
    spec = JobSpec(command=("true",), folder="/", environment={}, tasks=tuple(range(FEW)))
    for number in range(1, FINISHED // FEW + 1):
        for request in (SubmitJob(spec), ChangeJobs("cancel", (str(number),))):
            commit(events.Asked(os.urandom(16), "pool", request))
    assert replica.history.database.execute("SELECT count(*) FROM jobs").fetchone() == (FINISHED,)
    replica.snapshot(1)
    replica.journal.close()
    replica.history.close()
    for path in paths:
        os.chown(path, USERS["pool"], USERS["pool"])


def settle(pool):
    """Waits until the scheduler has written the cancelled jobs into its history."""
    for _ in range(120):
        before = cpu_s(pool.scheduler)
        time.sleep(0.5)
        if cpu_s(pool.scheduler) - before < 0.04:
            return


def restart_s(pool, user):
    pool.kill_scheduler()
    began = time.monotonic()
    pool.start_scheduler()
    user("command_ms", *STEPS["list"])
    return time.monotonic() - began


def measure():
    taken_s, waits_ms, memory_mb = defaultdict(list), defaultdict(list), {}
    with SimulatedPool(HOSTS) as pool:
        write_history(pool)
        pool.start()
        user, other = Driver(pool.host, "System"), Driver(pool.host, "Maxrm")
        other("keep_asking")
        for count in (FEW, MANY):
            for _ in range(ROUNDS):
                for step, words in STEPS.items():
                    other("longest_wait_ms")
                    line = [word.format(count=count) for word in words]
                    taken_s[step, count].append(user("command_ms", *line) / 1000)
                    waits_ms[step, count].append(other("longest_wait_ms"))
                    if step == "submit":
                        memory_mb.setdefault(count, resident_mb(pool.scheduler))
                settle(pool)
        user("command_ms", *(word.format(count=MANY) for word in STEPS["submit"]))
        restarts_s = [restart_s(pool, user) for _ in range(ROUNDS)]

    for step in STEPS:
        large = Figure(
            f"Array of 100,000: {step}", taken_s[step, MANY], "s", TARGETS_S.get(step, ())
        )
        yield large
        yield Figure("... another's longest wait", waits_ms[step, MANY], "ms", [Target(250)])
        yield growth(f"jobs: {step}", Figure("", taken_s[step, FEW], "s"), large)
    large = Figure("Array of 100,000: scheduler, memory", [memory_mb[MANY]], "MB")
    yield large
    yield growth("jobs: scheduler, memory", Figure("", [memory_mb[FEW]], "MB"), large)
    yield Figure("Restart: 1,000,000 finished, 100,000 queued", restarts_s, "s", [Target(3)])
