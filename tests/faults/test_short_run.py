import pytest

from tests.faults import checks
from tests.faults.faults import kill, partition, pause, power_cut, step_clock
from tests.faults.run import HOSTS, Run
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
]
# Loaded by each Python that sshd starts: supervisors come to believe that leases never lapse.
NO_FENCE = """
import sys

if "maxrm.runner" in sys.orig_argv:
    from maxrm.runner.conduct import Situation

    Situation.lease_until = property(lambda self: float("inf"), lambda self, value: None)
"""


@pytest.mark.timeout(400)
def test_no_promise_breaks_under_faults(make_rig):
    run = Run(make_rig(*HOSTS, "desk", cron=True, clocks=True), seed=1)
    with run.submitting():
        eventually(lambda: len(run.marks()) >= 4)
        run.play([(partition, "host")], aim_at_master=True, past_the_lease=True)
        run.deal(OTHERS)
    assert run.verdict() == []
    assert run.summary()["seen completing"] >= 5


def test_with_the_fencing_off_the_check_finds_an_overlap(make_rig):
    rig = make_rig(*HOSTS, "desk", sshd=[f"SetEnv PATH={PATH} PYTHONPATH=/home/pool/patch"])
    rig.write("patch/sitecustomize.py", NO_FENCE)
    run = Run(rig, seed=1)
    line = 'while sleep 0.2; do echo "tick $MAXRM_JOB_ID $(hostname)" >>marks/a; done'
    run.pool.submit("--not-movable", "--exclude", "ws1,ws2", "--shell", line)
    first = eventually(lambda: run.marks().get("a"))[0].split()[2]
    rig.partition(first)
    eventually(lambda: f"overlapped itself ({first} and" in str(checks.violations(run.marks(), [])))
