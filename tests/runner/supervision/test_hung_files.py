"""Freezing, eviction, leases and cancelling never wait for a job's file system."""

import itertools
import sys
from pathlib import Path

import pytest

from maxrm.wire.messages import orders
from tests.rig import eventually
from tests.runner.harness import RunnerHarness, ScriptedSlave, gone, state_of

# It is silent until its server has stopped, so no write is already in the server's hands.
CHATTY = """
echo line; until [ -e {go} ]; do sleep 0.02; done
while :; do echo line; sleep 0.02; done
"""
_numbers = itertools.count()


class Share:
    """A folder of alice's on a file server that can be stopped. `real` is the server's own disk."""

    def __init__(self, host):
        name = f"share{next(_numbers)}"
        host.run("mkdir", name, user="alice")
        self.real, self.folder = host.rig.home("alice") / name, f"/run/{name}"
        self.server = host.file_server(self.folder, f"/home/alice/{name}")
        self.files = {"folder": self.folder, "output": f"{self.folder}/log", "error": None}

    def has_output(self):
        return (self.real / "log").exists() and (self.real / "log").stat().st_size


@pytest.fixture
def share(host):
    share = Share(host)
    yield share
    share.server.resume()


@pytest.fixture
def alice(host):
    with RunnerHarness.on(host, "alice") as runner:
        yield runner


@pytest.fixture
def slave(host, alice):
    with host.network():
        slave = ScriptedSlave(alice.pool_id)
    with slave:
        yield slave


def start_chatty(alice, share, **fields):
    go = f"/home/alice/{share.real.name}/go"
    job = alice.start("bash", "-c", CHATTY.format(go=go), **share.files | fields)
    alice.expect(orders.AttemptStarted, job)
    eventually(share.has_output, "output")
    share.server.suspend()
    threads = Path(f"/proc/{share.server.pid}/task")
    eventually(lambda: all("(stopped)" in each.read_text() for each in threads.glob("*/status")))
    (share.real / "go").touch()
    (supervisor,) = alice.own_processes("maxrm-super")
    waits = Path(f"/proc/{supervisor.pid}/task")
    eventually(lambda: any("request_wait" in each.read_text() for each in waits.glob("*/wchan")))
    return job, alice.job_processes()


def test_a_start_that_hangs_says_so_and_can_be_cancelled(alice, share):
    share.server.suspend()
    job = alice.start("true", **share.files)
    assert share.folder in alice.expect(orders.AttemptChanged, job).note
    assert alice.stop(job).outcome == "cancelled"
    assert alice.run("true").outcome == "completed"


def test_a_start_that_hangs_past_its_lease_never_touches_the_result(alice, share):
    (share.real / "log").write_text("the result of another attempt")
    share.server.suspend()
    end = alice.run("touch", "ran", lease_s=1, **share.files)
    assert (end.outcome, end.ran_s) == ("lost", 0)
    share.server.resume()
    eventually(lambda: not alice.own_processes("maxrm-super"), "its supervisor to end")
    assert (share.real / "log").read_text() == "the result of another attempt"
    assert not (share.real / "ran").exists()


def test_a_start_that_hangs_for_a_moment_goes_on_under_its_renewed_lease(alice, share):
    share.server.suspend()
    job = alice.start("echo", "late", lease_s=3, **share.files)
    alice.order(orders.Renew(alice.clock, 600, ((job, 1, False),)))
    lapse = alice.clock + 3.5
    eventually(lambda: alice.clock > lapse)
    share.server.resume()
    assert alice.ended(job).outcome == "completed"
    assert (share.real / "log").read_text() == "late\n"


@pytest.mark.parametrize("movable", [False, True])
def test_a_guest_whose_log_hangs_leaves_on_a_claim(alice, slave, share, movable):
    job, processes = start_chatty(alice, share, guest=True, pool_account="root", movable=movable)
    slave.set_verdict("leave", "claim")
    end = alice.ended(job)
    assert end.outcome == "evicted" and "does not answer" in end.detail
    eventually(lambda: gone(processes))


def test_a_job_can_be_cancelled_while_its_checkpoint_hangs(alice, share):
    job, processes = start_chatty(alice, share, movable=True)
    alice.order(orders.CheckpointAttempt(job, 1, pause=False))
    assert alice.stop(job).outcome == "cancelled"
    eventually(lambda: gone(processes))


def test_output_that_was_held_up_is_not_written_once_the_job_has_been_replaced(alice, share):
    job, _ = start_chatty(alice, share)
    assert alice.stop(job, "lost").outcome == "lost"
    (share.real / "log").write_text("the result of another attempt")
    share.server.resume()
    eventually(lambda: not alice.own_processes("maxrm-super"), "its supervisor to end")
    assert (share.real / "log").read_text() == "the result of another attempt"


def test_threads_freeze_while_the_first_one_waits_for_a_file(alice, slave, share):
    program = f"""
import os, threading, time
def spin():
    while True: time.sleep(0.01)
threading.Thread(target=spin).start()
print("up", flush=True)
while True: os.statvfs({share.folder!r}); time.sleep(0.01)
"""
    job = alice.start(sys.executable, "-Sc", program, guest=True, pool_account="root")
    alice.expect(orders.AttemptStarted, job)
    eventually(lambda: alice.output(job))
    (process,) = alice.job_processes()
    share.server.suspend()
    slave.set_verdict("freeze", "owner")
    other = type(process)(max(thread.id for thread in process.threads()))
    eventually(lambda: state_of(other) == "stopped", "its other thread to stop")


def test_a_job_whose_files_are_slow_to_close_is_not_ended_by_a_claim(alice, slave, share):
    line = "echo up; until [ -e /home/alice/go ]; do sleep 0.05; done; echo last"
    job = alice.start(
        "sh", "-c", line, guest=True, pool_account="root", **share.files | {"folder": "/"}
    )
    eventually(share.has_output, "output")
    share.server.suspend()
    (alice.outside / "go").touch()
    assert "/log" in alice.expect(orders.AttemptChanged, job, started=True).note
    slave.set_verdict("leave", "claim")
    share.server.resume()
    assert alice.ended(job).outcome == "completed"
    assert (share.real / "log").read_text() == "up\nlast\n"
