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


def test_cancel_warns_first_and_leaves_nothing_even_of_those_that_ignore_it(station):
    stubborn = "(trap '' TERM; exec setsid sleep 600) & (trap 'echo warned; exit' TERM;"
    job = station.shell(f"{stubborn} sleep 600 & wait) & {FAMILY}")
    processes = station.wait_for_processes(7)
    assert station.stop(job).outcome == "cancelled"
    assert gone(processes)
    assert b"warned" in station.output(job)


def test_what_a_job_leaves_running_ends_with_it(station):
    os.mkfifo(station.outside / "gate")
    job = station.shell("setsid sleep 600 & sleep 600 & echo up; read < gate; exit 3")
    processes = station.wait_for_processes(3)
    (station.outside / "gate").write_text("\n")
    assert station.ended(job).exit_code == 3
    assert gone(processes)


@pytest.mark.parametrize("outcome", ["migrated", "lost"])
def test_a_superseded_attempt_is_killed_without_running_again(station, outcome):
    job = station.shell("trap 'echo ran' TERM CONT; echo up; sleep 600 & wait")
    assert station.stop(job, outcome).outcome == outcome
    assert station.output(job) == b"up\n"


def test_stopping_an_unknown_attempt_reports_it_lost_and_bars_a_late_start(station):
    station.order(orders.StopAttempt("999", 1, "cancelled"))
    assert station.expect(orders.AttemptEnded, "999").outcome == "lost"
    station.start("true", job="999")
    assert station.roster().live == ()
    assert not (station.outside / "999.out").exists()


def test_the_time_limit_counts_what_earlier_attempts_used(station):
    end = station.run("sleep", "600", time_limit_s=3600, ran_s=3599.8)
    assert (end.outcome, end.signal) == ("time_limit", signal.SIGTERM)
    assert end.ran_s >= 0.19
    assert "1h" in end.detail


def test_a_renewal_changes_the_time_limit(station):
    job = station.start("sleep", "600", time_limit_s=3600)
    station.expect(orders.AttemptStarted, job)
    station.order(orders.Renew(station.roster().clock, 600, ((job, 1, False),), (), (0.1,)))
    assert station.ended(job).outcome == "time_limit"


def test_paused_time_counts_toward_nothing(station):
    born = time.monotonic()
    job = station.shell(FAMILY, time_limit_s=600)
    processes = station.wait_for_processes(4)
    station.order(orders.SetPaused(job, 1, True))
    eventually(lambda: stopped(processes))
    station.order(orders.CheckpointAttempt(job, 1, pause=True))
    station.expect(orders.CheckpointFailed, job)  # so the supervisor has stopped its clock
    since = time.monotonic()
    processes[0].resume()
    eventually(lambda: stopped(processes), "it to be frozen again")
    paused_s = time.monotonic() - since
    station.order(orders.Renew(station.clock, 600, ((job, 1, False),)))
    eventually(lambda: running(processes))
    end = station.stop(job)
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


def test_a_lapsed_lease_freezes_the_job_until_it_is_renewed(station):
    job = station.shell(FAMILY)
    processes = station.wait_for_processes(4)
    station.order(orders.Renew(station.clock - 599.8, 600, ((job, 1, False),)))
    station.expect(orders.AttemptChanged, job, frozen="lease")
    eventually(lambda: stopped(processes))
    station.order(orders.Renew(station.clock, 600, ((job, 1, False),)))
    station.expect(orders.AttemptChanged, job, frozen="")
    eventually(lambda: running(processes))
    station.stop(job)


def test_a_job_without_its_lease_is_cancelled_without_running_again(station):
    job = station.shell("trap 'echo ran' TERM CONT; echo up; sleep 600 & wait")
    station.order(orders.Renew(station.clock - 601, 600, ((job, 1, False),)))
    station.expect(orders.AttemptChanged, job, frozen="lease")
    assert station.stop(job).outcome == "cancelled"
    assert station.output(job) == b"up\n"


def test_an_order_that_arrives_after_its_lease_waits_for_a_renewal(station):
    job = station.start("true", lease_s=-1)
    assert not station.expect(orders.AttemptChanged, job, frozen="lease").started
    assert not (station.outside / f"{job}.out").exists()
    station.order(orders.Renew(station.clock, 600, ((job, 1, False),)))
    assert station.ended(job).outcome == "completed"


def test_a_job_that_could_start_nowhere_else_needs_no_lease(station):
    assert station.run("sleep", "0.1", lease_s=-1, leased=False).outcome == "completed"


def test_the_host_alone_empties_itself_before_a_closed_window(station):
    job = station.shell(FAMILY)
    processes = station.wait_for_processes(4)
    window = (time.time() + 5.5, time.time() + 3600)
    station.order(orders.Renew(station.clock, 600, ((job, 1, False),), (window,)))
    station.roster()
    station.disconnect()
    eventually(lambda: gone(processes))
    station.connect()
    end = eventually(lambda: [end for end in station.roster().ended if end.job == job])[0]
    assert (end.outcome, "maintenance" in end.detail) == ("evicted", True)
    assert station.run("touch", "never", closed=((0, window[1]),)).outcome == "evicted"
    assert not (station.outside / "never").exists()


SAVER = "trap 'echo saved; exit {}' USR1; echo up; while :; do sleep 0.05; done"


@pytest.mark.parametrize(
    ("exits", "expected", "outcome"),
    [(0, None, "checkpointed"), (85, 85, "checkpointed"), (1, 85, "evicted"), (0, 85, "completed")],
)
def test_a_program_is_asked_to_save_its_own_state(station, exits, expected, outcome):
    wrapped = f'bash -c "{SAVER.format(exits)}"; status=$?; echo wrapper lives; exit $status'
    job = station.shell(
        wrapped,
        checkpoint_signal=signal.SIGUSR1,
        checkpoint_exit_code=expected,
    )
    assert station.stop(job, "evicted").outcome == outcome
    assert station.output(job) == b"up\nsaved\nwrapper lives\n"


def test_a_program_may_save_and_exit_of_its_own_accord(station):
    assert station.run("sh", "-c", "exit 85", checkpoint_exit_code=85).outcome == "checkpointed"


def test_a_program_that_carries_on_after_a_periodic_signal_completes_when_it_exits(station):
    line = "trap 'echo saved; n=$((n + 1))' USR1; echo up; until [ 0$n = 02 ]; do sleep 0.05; done"
    job = station.shell(line, checkpoint_signal=signal.SIGUSR1, checkpoint_every_s=0.5)
    assert station.ended(job).outcome == "completed"


def test_a_program_that_finishes_just_after_its_first_signal_does_not_repeat_for_ever(station):
    fields = {"checkpoint_signal": signal.SIGUSR1, "checkpoint_every_s": 1.9, "job": "brief"}
    command = ("bash", "-c", "trap : USR1; sleep 2.9")
    first = station.run(*command, **fields)
    assert first.outcome == "checkpointed"
    station.start(*command, attempt=2, ran_s=first.ran_s, **fields)
    assert station.ended("brief", 2).outcome == "completed"


@pytest.mark.parametrize(
    "opening", ["os.memfd_create('x')", "os.open('/dev/shm', os.O_TMPFILE | 2)"]
)
def test_a_file_in_memory_counts_against_the_limit_once(station, opening):
    def outcome(mib):
        program = f"""
import mmap, os, time
fd = {opening}
for _ in range({mib}): os.write(fd, bytes(1 << 20))
part = mmap.mmap(fd, 60 << 20); sum(part[::4096]); time.sleep(1.5 if {mib} < 100 else 600)
"""
        return station.run(sys.executable, "-Sc", program, memory_mib=100).outcome

    assert (outcome(60), outcome(200)) == ("completed", "memory_limit")


def test_a_program_is_asked_to_save_periodically(station):
    job = station.shell(SAVER.format(0), checkpoint_signal=signal.SIGUSR1, checkpoint_every_s=1.5)
    assert station.ended(job).outcome == "checkpointed"
