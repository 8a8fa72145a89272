"""Cancelling, limits and the lease: each must reach every process of a job."""

import os
import signal
import sys
import time

import pytest

from maxrm.wire.messages import orders
from tests.rig import eventually
from tests.runner.harness import gone, running, stopped

FAMILY = "sleep 600 & setsid sleep 600 & (env -i setsid sleep 600 &); echo up; exec sleep 600"


def test_cancel_warns_first_and_leaves_nothing_even_of_those_that_ignore_it(runner):
    stubborn = "(trap '' TERM; exec setsid sleep 600) & (trap 'echo warned; exit' TERM;"
    job = runner.shell(f"{stubborn} sleep 600 & wait) & {FAMILY}")
    processes = runner.wait_for_processes(7)
    assert runner.stop(job).outcome == "cancelled"
    assert gone(processes)
    assert b"warned" in runner.output(job)


def test_what_a_job_leaves_running_ends_with_it(runner):
    os.mkfifo(runner.outside / "gate")
    job = runner.shell("setsid sleep 600 & sleep 600 & echo up; read < gate; exit 3")
    processes = runner.wait_for_processes(3)
    (runner.outside / "gate").write_text("\n")
    assert runner.ended(job).exit_code == 3
    assert gone(processes)


@pytest.mark.parametrize("outcome", ["migrated", "lost"])
def test_a_superseded_attempt_is_killed_without_running_again(runner, outcome):
    job = runner.shell("trap 'echo ran' TERM CONT; echo up; sleep 600 & wait")
    assert runner.stop(job, outcome).outcome == outcome
    assert runner.output(job) == b"up\n"


def test_stopping_an_unknown_attempt_reports_it_lost_and_bars_a_late_start(runner):
    runner.order(orders.StopAttempt("999", 1, "cancelled"))
    assert runner.expect(orders.AttemptEnded, "999").outcome == "lost"
    runner.start("true", job="999")
    assert runner.roster().live == ()
    assert not (runner.outside / "999.out").exists()


def test_the_time_limit_counts_what_earlier_attempts_used(runner):
    end = runner.run("sleep", "600", time_limit_s=3600, ran_s=3599.8)
    assert (end.outcome, end.signal) == ("time_limit", signal.SIGTERM)
    assert end.ran_s >= 0.19
    assert "1h" in end.detail


def test_a_renewal_changes_the_time_limit(runner):
    job = runner.start("sleep", "600", time_limit_s=3600)
    runner.expect(orders.AttemptStarted, job)
    runner.order(orders.Renew(runner.roster().clock, 600, ((job, 1, False),), (), (0.1,)))
    assert runner.ended(job).outcome == "time_limit"


def test_paused_time_counts_toward_nothing(runner):
    born = time.monotonic()
    job = runner.shell(FAMILY, time_limit_s=600)
    processes = runner.wait_for_processes(4)
    runner.order(orders.SetPaused(job, 1, True))
    eventually(lambda: stopped(processes))
    runner.order(orders.CheckpointAttempt(job, 1, pause=True))
    runner.expect(orders.CheckpointFailed, job)  # so the supervisor has stopped its clock
    since = time.monotonic()
    processes[0].resume()
    eventually(lambda: stopped(processes), "it to be frozen again")
    paused_s = time.monotonic() - since
    runner.order(orders.Renew(runner.clock, 600, ((job, 1, False),)))
    eventually(lambda: running(processes))
    end = runner.stop(job)
    assert end.ran_s < time.monotonic() - born - paused_s


HOG = "import time; x = b'x' * 40 * 2**20; time.sleep(600)"


def test_the_memory_limit_holds_for_the_whole_tree(alice):
    line = '"$0" -Sc "$1" & setsid "$0" -Sc "$1"; wait'
    end = alice.run("sh", "-c", line, sys.executable, HOG, memory_mib=70)
    assert end.outcome == "memory_limit"
    assert "70 MiB" in end.detail
    assert end.peak_memory_mib > 70


def test_shared_pages_count_once_toward_the_memory_limit(alice):
    program = "import os, time; x = b'x' * 40 * 2**20; os.fork(); os.fork(); time.sleep(0.8)"
    assert alice.run(sys.executable, "-Sc", program, memory_mib=70).outcome == "completed"


def test_an_expired_lease_freezes_the_job_until_it_is_renewed(runner):
    job = runner.shell(FAMILY)
    processes = runner.wait_for_processes(4)
    runner.order(orders.Renew(runner.clock - 599.8, 600, ((job, 1, False),)))
    runner.expect(orders.AttemptChanged, job, frozen="lease")
    eventually(lambda: stopped(processes))
    runner.order(orders.Renew(runner.clock, 600, ((job, 1, False),)))
    runner.expect(orders.AttemptChanged, job, frozen="")
    eventually(lambda: running(processes))
    runner.stop(job)


def test_a_job_without_its_lease_is_cancelled_without_running_again(runner):
    job = runner.shell("trap 'echo ran' TERM CONT; echo up; sleep 600 & wait")
    runner.order(orders.Renew(runner.clock - 601, 600, ((job, 1, False),)))
    runner.expect(orders.AttemptChanged, job, frozen="lease")
    assert runner.stop(job).outcome == "cancelled"
    assert runner.output(job) == b"up\n"


def test_an_order_that_arrives_after_its_lease_waits_for_a_renewal(runner):
    job = runner.start("true", lease_s=-1)
    assert not runner.expect(orders.AttemptChanged, job, frozen="lease").started
    assert not (runner.outside / f"{job}.out").exists()
    runner.order(orders.Renew(runner.clock, 600, ((job, 1, False),)))
    assert runner.ended(job).outcome == "completed"


def test_a_job_that_could_start_nowhere_else_needs_no_lease(runner):
    assert runner.run("sleep", "0.1", lease_s=-1, leased=False).outcome == "completed"


def test_the_host_alone_empties_itself_before_a_closed_window(runner):
    job = runner.shell(FAMILY)
    processes = runner.wait_for_processes(4)
    window = (time.time() + 5.5, time.time() + 3600)
    runner.order(orders.Renew(runner.clock, 600, ((job, 1, False),), (window,)))
    runner.roster()
    runner.disconnect()
    eventually(lambda: gone(processes))
    runner.connect()
    end = eventually(lambda: [end for end in runner.roster().ended if end.job == job])[0]
    assert (end.outcome, "maintenance" in end.detail) == ("evicted", True)
    assert runner.run("touch", "never", closed=((0, window[1]),)).outcome == "evicted"
    assert not (runner.outside / "never").exists()


SAVER = "trap 'echo saved; exit {}' USR1; echo up; while :; do sleep 0.05; done"


@pytest.mark.parametrize(
    ("exits", "expected", "outcome"),
    [(0, None, "checkpointed"), (85, 85, "checkpointed"), (1, 85, "evicted"), (0, 85, "completed")],
)
def test_a_program_is_asked_to_save_its_own_state(runner, exits, expected, outcome):
    wrapped = f'bash -c "{SAVER.format(exits)}"; status=$?; echo wrapper lives; exit $status'
    job = runner.shell(
        wrapped,
        checkpoint_signal=signal.SIGUSR1,
        checkpoint_exit_code=expected,
    )
    assert runner.stop(job, "evicted").outcome == outcome
    assert runner.output(job) == b"up\nsaved\nwrapper lives\n"


def test_a_program_may_save_and_exit_of_its_own_accord(runner):
    assert runner.run("sh", "-c", "exit 85", checkpoint_exit_code=85).outcome == "checkpointed"


def test_a_program_that_carries_on_after_a_periodic_signal_completes_when_it_exits(runner):
    line = "trap 'echo saved; n=$((n + 1))' USR1; echo up; until [ 0$n = 02 ]; do sleep 0.05; done"
    job = runner.shell(line, checkpoint_signal=signal.SIGUSR1, checkpoint_every_s=0.5)
    assert runner.ended(job).outcome == "completed"


def test_a_program_that_finishes_just_after_its_first_signal_does_not_repeat_for_ever(runner):
    fields = {"checkpoint_signal": signal.SIGUSR1, "checkpoint_every_s": 1.9, "job": "brief"}
    command = ("bash", "-c", "trap : USR1; sleep 2.9")
    first = runner.run(*command, **fields)
    assert first.outcome == "checkpointed"
    runner.start(*command, attempt=2, ran_s=first.ran_s, **fields)
    assert runner.ended("brief", 2).outcome == "completed"


@pytest.mark.parametrize(
    "opening", ["os.memfd_create('x')", "os.open('/dev/shm', os.O_TMPFILE | 2)"]
)
def test_a_file_in_memory_counts_against_the_limit_once(runner, opening):
    def outcome(mib):
        program = f"""
import mmap, os, time
fd = {opening}
for _ in range({mib}): os.write(fd, bytes(1 << 20))
part = mmap.mmap(fd, 60 << 20); sum(part[::4096]); time.sleep(1.5 if {mib} < 100 else 600)
"""
        return runner.run(sys.executable, "-Sc", program, memory_mib=100).outcome

    assert (outcome(60), outcome(200)) == ("completed", "memory_limit")


def test_a_program_is_asked_to_save_periodically(runner):
    job = runner.shell(SAVER.format(0), checkpoint_signal=signal.SIGUSR1, checkpoint_every_s=1.5)
    assert runner.ended(job).outcome == "checkpointed"
