"""Guests, with a scripted slave."""

import os
import signal
import sys
import time

import psutil
import pytest

from maxrm.model.spec import Interactive
from maxrm.wire.messages import orders, owner
from tests.rig import eventually
from tests.runner.harness import ScriptedSlave, gone, running, stopped

FAMILY = "sleep 600 & (env -i setsid sleep 600 &); echo up; exec sleep 600"


def is_idle(process):
    with open(f"/proc/{process.pid}/autogroup") as group:
        return (
            group.read().split()[-1] == "19"
            and os.sched_getscheduler(process.pid) == os.SCHED_IDLE
            and process.ionice().ioclass == psutil.IOPRIO_CLASS_IDLE
        )


def oom_score(process):
    with open(f"/proc/{process.pid}/oom_score_adj") as score:
        return int(score.read())


@pytest.mark.parametrize("movable", [False, True])
def test_a_guest_of_an_ordinary_user_is_idle_in_every_session(host, alice, movable):
    with host.network(), ScriptedSlave(alice.pool_id) as slave:
        job = alice.shell(FAMILY, guest=True, movable=movable, pool_account="root")
        processes = alice.wait_for_processes(3)
        eventually(lambda: all(map(is_idle, processes)))
        assert {oom_score(process) for process in processes} == {1000}
        for supervisor in alice.own_processes("maxrm-super"):
            assert os.sched_getscheduler(supervisor.pid) == os.SCHED_OTHER
            assert oom_score(supervisor) == oom_score(alice.process)
        slave.set_verdict("freeze", "owner")
        eventually(lambda: stopped(processes))
        alice.stop(job)


def test_a_job_on_a_dedicated_host_keeps_its_priority_and_needs_no_slave(runner):
    job = runner.shell(FAMILY)
    processes = runner.wait_for_processes(3)
    assert {os.sched_getscheduler(process.pid) for process in processes} == {os.SCHED_OTHER}
    assert 1000 not in map(oom_score, processes)
    assert running(processes)
    runner.stop(job)


def test_a_touch_suspends_the_whole_tree_with_no_scheduler_and_no_runner(own_runner):
    runner = own_runner
    with ScriptedSlave(runner.pool_id) as slave:
        job = runner.shell(FAMILY, guest=True, name="family", cpus=2)
        assert slave.expect(owner.RegisterGuest) == owner.RegisterGuest(job, "family", cpus=2)
        processes = runner.wait_for_processes(3)
        runner.process.kill()
        slave.set_verdict("freeze", "owner")
        eventually(lambda: stopped(processes))
        runner.connect()
        eventually(lambda: runner.roster().live[0].frozen == "owner")
        slave.set_verdict("run")
        runner.expect(orders.AttemptChanged, job, frozen="")
        eventually(lambda: running(processes))


def test_a_job_that_forks_without_pause_is_frozen_whole(runner, slave):
    job = runner.shell("echo up; while :; do setsid sleep 0.2 & done", guest=True)
    slave.set_verdict("freeze", "owner")
    runner.expect(orders.AttemptChanged, job, frozen="owner")
    processes = runner.job_processes()
    eventually(
        lambda: all(stopped([p]) or gone([p]) or p.status() == "disk-sleep" for p in processes)
    )
    assert set(runner.job_processes()) <= set(processes)
    runner.stop(job)


def test_frozen_time_does_not_count_toward_the_time_limit(runner, slave):
    slave.set_verdict("freeze", "owner")
    job = runner.start("sleep", "600", guest=True, time_limit_s=1.0)
    runner.expect(orders.AttemptChanged, job, frozen="owner")
    time.sleep(1.2)
    assert [status.job for status in runner.roster().live] == [job]
    slave.set_verdict("run")
    end = runner.ended(job)
    assert end.outcome == "time_limit"
    assert end.ran_s >= 1.0


@pytest.mark.parametrize("movable", [False, True])
def test_a_guest_is_frozen_while_its_slave_is_silent(host, alice, movable):
    job = alice.start("sleep", "600", guest=True, movable=movable, pool_account="root")
    assert not alice.expect(orders.AttemptChanged, job, frozen="slave_silent").started
    with host.network(), ScriptedSlave(alice.pool_id):
        alice.expect(orders.AttemptChanged, job, frozen="")
        processes = alice.wait_for_processes(1)
    for _ in range(2):
        alice.expect(orders.AttemptChanged, job, frozen="slave_silent")
        eventually(lambda: stopped(processes))
        with host.network(), ScriptedSlave(alice.pool_id):
            alice.expect(orders.AttemptChanged, job, frozen="")
            assert running(processes)
    alice.stop(job)


@pytest.mark.parametrize("movable", [False, True])
def test_a_slave_of_another_account_is_not_believed(host, alice, movable):
    with host.network(), ScriptedSlave(alice.pool_id):
        job = alice.start("sleep", "600", guest=True, movable=movable, pool_account="pool")
        alice.expect(orders.AttemptChanged, job, frozen="slave_silent")
        alice.stop(job)


def test_the_owners_own_job_stays_even_if_the_slave_falls_silent(runner):
    with ScriptedSlave(runner.pool_id) as slave:
        slave.set_verdict("freeze", "owner")
        job = runner.start("sleep", "600", guest=True)
        runner.expect(orders.AttemptChanged, job, frozen="owner")
        slave.set_verdict("run", own=True)
        runner.expect(orders.AttemptChanged, job, frozen="")
    runner.order(orders.CheckpointAttempt(job, 1, pause=False))
    assert "movable" in runner.expect(orders.CheckpointFailed, job).reason
    assert [status.frozen for status in runner.roster().live] == [""]
    runner.stop(job)


@pytest.mark.parametrize("cause", ["claim", "memory", "shutdown"])
def test_an_unmovable_guest_that_must_leave_is_warned_then_evicted(runner, slave, cause):
    job = runner.shell("trap 'echo warned; exit' TERM; echo up; sleep 600 & wait", guest=True)
    processes = runner.wait_for_processes(2)
    slave.set_verdict("freeze", "owner")
    eventually(lambda: stopped(processes))
    slave.set_verdict("leave", cause)
    assert runner.ended(job).outcome == "evicted"
    assert gone(processes)
    assert runner.output(job) == b"up\nwarned\n"


def test_a_claim_gives_a_program_the_chance_to_save_itself(runner, slave):
    program = "import signal as s; s.pthread_sigmask(0, [10]); print(flush=True); s.sigwait([10])"
    job = runner.shell(
        f"exec {sys.executable} -Sc '{program}'", guest=True, checkpoint_signal=signal.SIGUSR1
    )
    slave.set_verdict("leave", "claim")
    assert runner.ended(job).outcome == "checkpointed"


def test_a_gpu_job_is_frozen_and_then_stopped(runner, slave):
    job = runner.shell(FAMILY, guest=True, gpus=(0,))
    slave.set_verdict("freeze", "owner")
    runner.expect(orders.AttemptChanged, job, frozen="owner")
    end = runner.ended(job)
    assert (end.outcome, "GPU" in end.detail) == ("evicted", True)


def test_an_unmovable_job_stays_frozen_through_a_sleep(runner, slave):
    job = runner.shell(FAMILY, guest=True)
    processes = runner.wait_for_processes(3)
    slave.set_verdict("leave", "sleep", deadline_s=5)
    slave.expect(owner.Ready)
    eventually(lambda: stopped(processes))
    slave.set_verdict("run")
    eventually(lambda: running(processes))
    runner.stop(job)


def test_an_interactive_guest_gives_way_but_runs_on_until_a_claim(host, alice):
    with host.network(), ScriptedSlave(alice.pool_id) as slave:
        terminal = {"interactive": Interactive(pty=True), "output": None, "error": None}
        job = alice.start("bash", "-c", FAMILY, guest=True, pool_account="root", **terminal)
        assert slave.expect(owner.RegisterGuest).interactive
        processes = alice.wait_for_processes(3)
        assert not any(map(is_idle, processes))
        slave.set_verdict("freeze", "owner")
        assert alice.expect(orders.AttemptChanged, job, wanted_away=True).frozen == ""
        eventually(lambda: all(map(is_idle, processes)))
        assert running(processes)
        slave.set_verdict("leave", "claim")
        eventually(lambda: gone(processes))
        assert alice.stop(job).outcome == "evicted"
