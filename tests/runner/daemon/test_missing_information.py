"""What a host does not know is never taken to be safe."""

import shutil
import signal
import socket

import pytest

from maxrm.model.spec import Interactive
from maxrm.wire.messages import orders, owner
from tests.rig import eventually
from tests.runner.harness import ScriptedSlave, gone, running

GUEST = {"guest": True, "pool_account": "root"}


@pytest.mark.parametrize("fields", [{}, {"movable": True}, {"interactive": Interactive()}])
def test_a_guest_does_not_start_before_a_slow_slave_has_answered(own_runner, fields):
    runner, mark = own_runner, own_runner.outside / "ran"
    with socket.socket(socket.AF_UNIX) as slow_slave:
        slow_slave.bind(owner.socket_name(runner.pool_id))
        slow_slave.listen()
        job = runner.start("touch", "ran", **GUEST | fields)
        assert not runner.expect(orders.AttemptChanged, job, frozen="slave_silent").started
        assert not mark.exists()
    with ScriptedSlave(runner.pool_id):
        eventually(mark.exists, "the job to start")


def test_a_job_is_not_restored_on_a_host_whose_owner_is_there(runner, slave):
    slave.set_verdict("freeze", "owner")
    image = orders.Image(id="never-read", job="unwelcome", size_mib=1, made_at=0, ran_s=0)
    end = runner.run("true", job="unwelcome", movable=True, image=image, **GUEST)
    assert (end.outcome, end.detail) == ("evicted", "the owner is using the host")


@pytest.mark.parametrize("movable", [False, True])
@pytest.mark.parametrize("runner_lives", [False, True])
def test_an_attempt_is_found_after_its_state_folder_was_deleted(own_runner, movable, runner_lives):
    runner = own_runner
    job = runner.shell("echo up; until [ -e go ]; do sleep 0.05; done; exit 7", movable=movable)
    if not runner_lives:
        runner.process.kill()
    shutil.rmtree(runner.state)
    runner.disconnect()
    assert [live.job for live in runner.connect().live] == [job]
    (runner.outside / "go").touch()
    assert runner.ended(job).exit_code == 7


def test_an_end_is_still_reported_after_the_state_folder_was_deleted(own_runner):
    job = own_runner.start("sh", "-c", "exit 7")
    own_runner.expect(orders.AttemptEnded, job)
    process = own_runner.process
    shutil.rmtree(own_runner.state)
    eventually(lambda: gone([process]), "the runner to make way")
    own_runner.disconnect()
    assert [(end.job, end.exit_code) for end in own_runner.connect().ended] == [(job, 7)]


def test_an_attempt_that_cannot_be_found_again_is_killed_before_it_is_denied(own_runner):
    own_runner.shell("echo up; exec sleep 600")
    processes = own_runner.wait_for_processes(1)
    processes[0].parent().send_signal(signal.SIGSTOP)
    own_runner.process.kill()
    shutil.rmtree(own_runner.state)
    own_runner.disconnect()
    assert running(processes)
    assert own_runner.connect().live == ()
    eventually(lambda: gone(processes))
