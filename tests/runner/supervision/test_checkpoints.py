"""Movable jobs of an unprivileged user, with the real CRIU."""

import shutil
import signal
import sys
import time

import pytest

from maxrm.wire.messages import orders, owner
from tests.rig import eventually
from tests.runner.harness import RunnerHarness, ScriptedSlave, gone, running, stopped

COUNTER = (
    "import os, sys, time\n"
    "for number in range(10**6):\n"
    "    print(number, flush=True)\n"
    "    if os.path.exists(sys.argv[1]): sys.exit(9)\n"
    "    time.sleep(0.005)"
)


@pytest.fixture(autouse=True)
def _criu(require):
    require(shutil.which("criu"), "CRIU is not installed")


@pytest.fixture
def slave(host, alice):
    with host.network():
        slave = ScriptedSlave(alice.pool_id)
    with slave:
        yield slave


class Counter:
    """A job whose output shows whether it started once, and lost or repeated nothing."""

    def __init__(self, runner, name, **fields):
        self.runner, self.name = runner, name
        self.command = (sys.executable, "-Sc", COUNTER, f"{name}.end")
        self.fields = {"movable": True, "pool_account": "root", "job": name} | fields
        runner.start(*self.command, **self.fields)
        runner.expect(orders.AttemptStarted, name)
        self.advance()

    def lines(self):
        return self.runner.output(self.name).split()

    def advance(self):
        seen = len(self.lines())
        eventually(lambda: len(self.lines()) > seen + 3, interval=0.01)

    def checkpoint(self, *, pause):
        self.runner.order(orders.CheckpointAttempt(self.name, 1, pause))
        answer = self.runner.expect(orders.Checkpointed | orders.CheckpointFailed, self.name)
        assert isinstance(answer, orders.Checkpointed), answer
        assert answer.paused == pause
        return answer.image

    def restore(self, image, **fields):
        self.runner.start(*self.command, attempt=2, image=image, **self.fields | fields)
        kinds = orders.AttemptStarted | orders.AttemptEnded
        answer = self.runner.expect(kinds, self.name, attempt=2)
        assert isinstance(answer, orders.AttemptStarted), answer

    def finish(self, attempt=2):
        self.advance()
        (self.runner.outside / f"{self.name}.end").touch()
        assert self.runner.ended(self.name, attempt).exit_code == 9

    def counted_once(self):
        lines = self.lines()
        return lines == [b"%d" % number for number in range(len(lines))]


def test_the_supervisor_of_a_movable_job_is_pid_1_and_takes_the_job_with_it(alice):
    job = alice.shell("setsid sleep 600 & echo $PPID; exec sleep 600", movable=True)
    processes = alice.wait_for_processes(2)
    assert alice.output(job) == b"1\n"
    processes[0].parent().kill()
    assert alice.ended(job).outcome == "lost"
    eventually(lambda: gone(processes))


def test_in_a_move_the_source_stays_stopped_and_the_restored_job_waits_for_its_word(alice):
    job = Counter(alice, "move")
    image = job.checkpoint(pause=True)
    assert job.checkpoint(pause=True) == image
    job.restore(image, paused=True)
    assert stopped(alice.wait_for_processes(2))
    assert alice.stop("move", "migrated").outcome == "migrated"
    alice.order(orders.SetPaused("move", 2, False))
    job.finish()
    assert job.counted_once()
    assert ("move", image.id) in alice.roster().images
    alice.order(orders.DropImages((image.id,)))
    assert ("move", image.id) not in alice.roster().images


def test_the_target_of_a_move_that_was_given_up_cuts_nothing_off_the_sources_log(alice):
    job = Counter(alice, "stays")
    image = job.checkpoint(pause=True)
    alice.order(orders.SetPaused("stays", 1, False))
    job.advance()
    job.restore(image, paused=True)
    job.finish(attempt=1)
    assert job.counted_once()
    assert alice.stop("stays", "lost", attempt=2).outcome == "lost"


def test_a_periodic_image_survives_the_job_and_its_log_is_rolled_back(alice):
    job = Counter(alice, "periodic", checkpoint_every_s=0.5)
    saved = alice.expect(orders.Checkpointed, "periodic", paused=False)
    assert saved.image.ran_s >= 0.5
    job.advance()
    assert alice.stop("periodic", "lost").image is not None
    job.restore(saved.image, append=True, checkpoint_every_s=None)
    job.finish()
    assert job.counted_once()


def test_a_log_that_others_append_to_is_never_rolled_back(alice):
    job = Counter(alice, "shared", append=True)
    image = job.checkpoint(pause=False)
    job.advance()
    alice.stop("shared", "lost")
    with open(alice.outside / "shared.out", "a") as log:
        log.write("theirs\n")
    job.restore(image)
    job.finish()
    assert b"theirs" in job.lines()


@pytest.mark.parametrize("cause", ["claim", "memory", "shutdown"])
def test_a_guest_that_must_leave_is_checkpointed_and_goes_on_later(alice, slave, cause):
    job = Counter(alice, cause, guest=True)
    slave.set_verdict("leave", cause)
    end = alice.ended(cause)
    assert end.outcome == "checkpointed", end
    assert not alice.job_processes()
    slave.set_verdict("run")
    job.restore(end.image, ran_s=end.image.ran_s)
    job.finish()
    assert job.counted_once()


def test_a_job_is_checkpointed_before_the_host_sleeps(alice, slave):
    job = Counter(alice, "sleep", guest=True)
    slave.set_verdict("leave", "sleep", deadline_s=5)
    slave.expect(owner.Ready)
    assert not alice.expect(orders.Checkpointed, "sleep").paused
    slave.set_verdict("run")
    job.finish(attempt=1)


def test_a_job_is_checkpointed_in_time_for_maintenance(alice):
    Counter(alice, "window")
    closes = time.time() + 16
    alice.order(orders.Renew(alice.clock, 600, (("window", 1, False),), ((closes, closes + 60),)))
    end = alice.ended("window")
    assert end.outcome == "checkpointed"
    assert end.ended_at < closes


def test_a_script_is_restored_in_the_middle_after_its_first_attempt_is_forgotten(alice):
    script = b"#!/bin/bash\necho one\nuntil [ -e script.end ]; do sleep 0.01; done\necho two\n"
    fields = {"job": "script", "script": script, "movable": True}
    alice.start("job.sh", **fields)
    eventually(lambda: alice.output("script"), ignoring=[OSError])
    end = alice.stop("script", "evicted")
    assert end.outcome == "checkpointed", end
    (alice.outside / "script.end").touch()
    alice.start("job.sh", attempt=2, image=end.image, **fields)
    assert alice.ended("script", 2).outcome == "completed"
    assert alice.output("script") == b"one\ntwo\n"


def test_a_failed_dump_harms_nothing_and_an_eviction_falls_back_on_the_signal(alice):
    line = "unshare -U sleep 600 & trap 'exit 0' USR1; echo up; sleep 600 & wait"
    job = alice.shell(line, movable=True, checkpoint_signal=signal.SIGUSR1)
    processes = alice.wait_for_processes(3)
    eventually(lambda: [each.name() for each in processes].count("sleep") == 2)
    alice.order(orders.CheckpointAttempt(job, 1, pause=False))
    assert "sleep runs in a container" in alice.expect(orders.CheckpointFailed, job).reason
    eventually(lambda: running(processes))
    end = alice.stop(job, "evicted")
    assert (end.outcome, end.image) == ("checkpointed", None)


def test_a_deleted_file_that_a_dump_copies_into_memory_does_not_count_against_the_limit(alice):
    program = """
import mmap, os, sys, time
with open("mapped", "w+b") as file:
    file.writelines([b"x" * 2**20] * 60); file.flush()
    view = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE)
os.unlink("mapped"); print("up", flush=True)
while not os.path.exists("mapped.end"): time.sleep(0.05)
time.sleep(0.6); sys.exit(view[-1])
"""
    job = alice.shell(f"exec {sys.executable} -Sc '{program}'", movable=True, memory_mib=50)
    alice.order(orders.CheckpointAttempt(job, 1, pause=False))
    alice.expect(orders.Checkpointed, job)
    (alice.outside / "mapped.end").touch()
    assert alice.ended(job).exit_code == ord("x")


def test_a_missing_image_is_a_failed_restore_that_keeps_the_log(alice):
    alice.run("printf", "kept", job="absent")
    image = orders.Image(id="absent-1", job="absent", size_mib=1, made_at=0, ran_s=0)
    end = alice.run("true", job="absent", movable=True, image=image)
    assert end.outcome == "restore_failed"
    assert alice.output("absent") == b"kept"


def test_where_namespaces_are_forbidden_a_movable_job_still_runs(host):
    strict = host.rig.add("strict", userns=False)
    with RunnerHarness.on(strict, "pool") as runner:
        job = runner.shell("echo up; exec sleep 600", movable=True)
        runner.order(orders.CheckpointAttempt(job, 1, pause=False))
        assert "namespaces" in runner.expect(orders.CheckpointFailed, job).reason
        end = runner.stop(job, "evicted")
        assert (end.outcome, end.signal) == ("evicted", signal.SIGTERM)


def test_a_job_in_a_reused_namespace_moves_like_any_other(alice):
    def namespace():
        return alice.output(alice.run("readlink", "/proc/self/ns/pid", movable=True).job)

    eventually(lambda: namespace() == namespace())
    job = Counter(alice, "reuse")
    job.restore(alice.stop("reuse", "evicted").image)
    job.finish()
    assert job.counted_once()


def test_temporary_files_travel_with_a_job_and_go_with_it(host, alice):
    line = "f=$(mktemp); echo kept > $f; mkdir -p $f.d/d; chmod 500 $f.d; echo $f; "
    line += "until [ -e tmp.end ]; do sleep 0.01; done; cat $f"
    alice.shell(line, job="tmp", movable=True)
    folder = host.path(alice.output("tmp").decode().strip()).parent
    image = alice.stop("tmp", "evicted").image
    eventually(lambda: not folder.exists())
    (alice.outside / "tmp.end").touch()
    alice.start("bash", job="tmp", attempt=2, movable=True, image=image)
    assert alice.ended("tmp", 2).outcome == "completed"
    assert alice.output("tmp").endswith(b"kept\n")


def test_a_tmpdir_of_the_users_choice_is_left_alone(alice):
    for fields, chosen in (
        ({"environment": b"TMPDIR=/home/alice"}, b"/home/alice\n"),
        ({"variables": {"TMPDIR": "/tmp"}}, b"/tmp\n"),
    ):
        end = alice.run("printenv", "TMPDIR", movable=True, **fields)
        assert alice.output(end.job) == chosen
