"""The runner's own life: links, crashes, idleness and stopping."""

import os
import subprocess

import pytest

from maxrm.runner import records
from maxrm.wire.messages import link, orders
from maxrm.wire.transport.frames import frame
from tests.rig import eventually
from tests.runner.harness import RunnerHarness, gone, running, stopped

FAMILY = "sleep 600 & (env -i setsid sleep 600 &); echo $$; exec sleep 600"
GATED = "echo up; until [ -e go ]; do sleep 0.02; done; echo done; exit 7"


def kill_runner(runner):
    runner.process.kill()
    runner.login.wait(60)


def test_an_outcome_is_repeated_on_each_link_until_it_is_acknowledged(own_runner):
    runner = own_runner
    job = runner.start("sh", "-c", "exit 4")
    end = runner.expect(orders.AttemptEnded, job)
    process, old_login = runner.process, runner.login
    assert runner.connect().ended == (end,)
    assert old_login.wait(60) == 0
    assert runner.process == process
    runner.order(orders.ForgetAttempt(job, 1))
    assert runner.roster().ended == ()
    assert not list(runner.state.glob("runner/records/*"))


def test_logins_at_once_share_one_runner(tmp_path):
    runner = RunnerHarness(tmp_path)
    fronts = [runner.command(stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(4)]
    for front in fronts:
        assert front.stdout.read(len(link.GREETING)) == link.GREETING
    with runner:
        assert len(runner.own_processes("maxrm-runner")) == 1
        assert [front.wait(60) for front in fronts] == [0] * 4


def test_a_repeated_order_starts_nothing_again(own_runner):
    order = own_runner.start_order("sh", "-c", "echo once >> count")
    own_runner.order(order)
    own_runner.order(order)
    own_runner.expect(orders.AttemptEnded, order.job)
    own_runner.order(order)
    assert own_runner.roster().live == ()
    assert (own_runner.outside / "count").read_text() == "once\n"


def test_a_deposed_leader_is_ignored_even_by_the_next_runner(own_runner):
    runner = own_runner
    runner.epoch = 5
    runner.run("true")
    kill_runner(runner)
    runner.connect()
    runner.order(runner.start_order("sleep", "600"), epoch=4)
    assert runner.roster().live == ()


def test_a_job_outlives_its_runner_and_obeys_the_next(own_runner):
    runner = own_runner
    job = runner.shell(FAMILY)
    processes = runner.wait_for_processes(3)
    kill_runner(runner)
    assert [status.job for status in runner.connect().live] == [job]
    eventually(lambda: runner.roster().live[0].started)
    assert running(processes)
    assert runner.stop(job).outcome == "cancelled"
    assert gone(processes)


def test_a_job_that_ends_with_no_runner_keeps_its_output_and_status(own_runner):
    runner = own_runner
    job = runner.shell(GATED)
    kill_runner(runner)
    (runner.outside / "go").touch()
    eventually(lambda: not runner.own_processes("maxrm-super"))
    (end,) = runner.connect().ended
    assert (end.job, end.outcome, end.exit_code) == (job, "failed", 7)
    assert runner.output(job) == b"up\ndone\n"


@pytest.mark.parametrize("signal", ["kill", "terminate"])
def test_the_death_of_a_supervisor_leaves_nothing_behind(own_runner, signal):
    job = own_runner.shell(FAMILY)
    processes = own_runner.wait_for_processes(3)
    (supervisor,) = own_runner.own_processes("maxrm-super")
    getattr(supervisor, signal)()
    assert own_runner.ended(job).outcome == "lost"
    assert gone(processes)
    assert own_runner.run("true").outcome == "completed"


@pytest.mark.parametrize("trap", ["-", "'exit 0'"])
def test_a_sigterm_to_every_process_is_not_the_jobs_own_end(own_runner, trap):
    job = own_runner.shell(f"trap {trap} TERM; echo up; sleep 600 & wait")
    processes = own_runner.wait_for_processes(2)
    (supervisor,) = own_runner.own_processes("maxrm-super")
    supervisor.suspend()  # as on a busy host, other events are in front of the signal
    own_runner.order(orders.SetPaused(job, 1, False))
    own_runner.run("true")  # by its end, the order has been passed on
    for process in (supervisor, *processes):
        process.terminate()
    eventually(lambda: all(p.status() == "zombie" for p in processes if p.is_running()))
    supervisor.resume()
    assert own_runner.ended(job).outcome == "lost"


def test_with_no_runner_either_the_group_dies_at_once_and_the_rest_later(own_runner):
    runner = own_runner
    job = runner.shell(FAMILY)
    processes = runner.wait_for_processes(3)
    (supervisor,) = runner.own_processes("maxrm-super")
    eventually(lambda: len({os.getpgid(process.pid) for process in processes}) == 2)
    group = [process for process in processes if os.getpgid(process.pid) == int(runner.output(job))]
    kill_runner(runner)
    supervisor.kill()
    eventually(lambda: gone(group))
    runner.connect()
    (end,) = eventually(lambda: runner.roster().ended)
    assert (end.job, end.outcome) == (job, "lost")
    assert gone(processes)


def test_an_idle_supervisor_that_was_killed_costs_no_job(own_runner):
    own_runner.run("true")
    (spare,) = own_runner.own_processes("maxrm-super")
    process = own_runner.process
    process.suspend()  # so that it learns of the death and of the order together
    eventually(lambda: stopped([process]))
    spare.kill()
    eventually(lambda: gone([spare]))
    job = own_runner.start("true")
    process.resume()
    assert own_runner.ended(job).outcome == "completed"


@pytest.mark.parametrize("content", [b"", b"\0\0\0\0\0\0", b"\xff" * 50])
def test_a_record_that_a_power_cut_damaged_is_a_lost_attempt(own_runner, content):
    kill_runner(own_runner)
    (own_runner.state / "runner/records/17.3@2").write_bytes(content)
    (end,) = own_runner.connect().ended
    assert (end.job, end.attempt, end.outcome) == ("17.3", 2, "lost")


def test_a_record_of_a_later_release_is_refused_untouched(own_runner):
    kill_runner(own_runner)
    record = own_runner.state / "runner/records/1@1"
    content = frame({"type": "Begun", "version": records.VERSION + 1})
    record.write_bytes(content)
    refused = own_runner.command(stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    assert refused.wait(60) == 1
    assert b"upgrade maxrm" in refused.stderr.read()
    assert record.read_bytes() == content
    record.unlink()


def test_a_garbled_link_is_dropped_with_a_reason_and_harms_no_job(own_runner):
    job = own_runner.shell(FAMILY)
    own_runner.login.stdin.write(b"\0\0\0\2??")
    assert "malformed" in own_runner.expect(link.Goodbye).reason
    assert [status.job for status in own_runner.connect().live] == [job]


def test_rosters_come_every_quarter_lease(own_runner):
    own_runner.order(orders.Renew(own_runner.clock, 0.4, ()))
    first, second = own_runner.expect(orders.Roster), own_runner.expect(orders.Roster)
    assert 0.09 < second.clock - first.clock < 20


def test_an_idle_runner_says_goodbye_and_leaves_no_process(tmp_path):
    with RunnerHarness(tmp_path, env={"MAXRM_RUNNER_IDLE_S": "2"}) as runner:
        assert runner.run("sleep", "2.6").outcome == "completed"
        assert runner.expect(link.Goodbye).reason == ""
        eventually(lambda: not runner.own_processes("maxrm-runner"))
        eventually(lambda: not runner.own_processes("maxrm-super"))


def test_stopping_ends_even_the_jobs_of_a_dead_runner_and_removes_the_files(own_runner):
    own_runner.shell(FAMILY)
    processes = own_runner.wait_for_processes(3)
    kill_runner(own_runner)
    assert own_runner.command(env={"SSH_ORIGINAL_COMMAND": "stop"}).wait(60) == 0
    assert gone(processes)
    assert os.listdir(own_runner.root) == []
    eventually(lambda: not own_runner.own_processes("maxrm-super"))


def test_a_long_state_folder_name_is_no_obstacle(tmp_path):
    with RunnerHarness(tmp_path, root=tmp_path / ("long" * 40)) as runner:
        assert runner.run("true").outcome == "completed"


def test_a_full_state_disk_refuses_new_jobs_and_still_records_ends(host):
    host.small_disk("/mnt/state")
    with RunnerHarness.on(host, "pool", root="/mnt/state") as runner:
        job = runner.shell(GATED)
        with host.full("/mnt/state"):
            end = runner.run("true")
            assert (end.outcome, "No space left" in end.detail) == ("not_started", True)
            kill_runner(runner)
            (runner.outside / "go").touch()
            eventually(lambda: not runner.own_processes("maxrm-super"))
            assert [(end.job, end.exit_code) for end in runner.connect().ended] == [(job, 7)]
        assert runner.run("true").outcome == "completed"
