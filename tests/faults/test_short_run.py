import pytest

from tests.faults import checks
from tests.faults.faults import (
    delete,
    fill,
    hang,
    kill,
    partition,
    pause,
    power_cut,
    shut_down,
    step_clock,
)
from tests.faults.run import HOST_OPTIONS, HOSTS, Run
from tests.rig import eventually
from tests.rig.commands import PATH

OTHERS = [
    (kill, "runner"),
    (pause, "scheduler"),
    (step_clock, 86_400),
    (power_cut, "host"),
    (kill, "etcd"),
    (kill, "monitor master"),
    (kill, "scheduler"),
    (fill, "disk"),
    (hang, "folder"),
    (delete, "user's state"),
    (shut_down, "host"),
]
# Loaded by each Python that sshd starts: supervisors come to believe that leases never expire.
NO_FENCE = """
import sys

if "maxrm.runner" in sys.orig_argv:
    from maxrm.runner.supervision.attempt_policy import AttemptConditions

    AttemptConditions.lease_until = property(lambda self: float("inf"), lambda self, value: None)
"""


@pytest.mark.timeout(400)
def test_no_promise_breaks_under_faults(make_rig):
    run = Run(make_rig(*HOSTS, "client", **HOST_OPTIONS), seed=1)
    with run.submitting():
        eventually(lambda: run.summary()["checkpoints"] and run.summary()["moves"], timeout=120)
        run.inject([(partition, "host")], aim_at_master=True, past_the_lease=True)
        run.inject_all(OTHERS)
    assert run.verdict() == []
    assert run.summary()["seen completing"] >= 5


def test_with_the_fencing_off_the_check_finds_an_overlap(make_rig):
    rig = make_rig(*HOSTS, "client", sshd=[f"SetEnv PATH={PATH} PYTHONPATH=/home/pool/patch"])
    rig.write("patch/sitecustomize.py", NO_FENCE)
    run = Run(rig, seed=1)
    job = ("perl", "job.pl", "marks/a", 10_000)
    run.pool.submit("--not-movable", "--exclude", "ws1,ws2", "--", *job, user="alice")
    first = eventually(lambda: run.files("marks").get("a"))[0].split()[2]
    rig.partition(first.partition("-")[0])

    def found():
        return checks.violations(run.files("marks"), [], {}, run.images)

    eventually(lambda: f"overlapped itself ({first} and" in str(found()))
