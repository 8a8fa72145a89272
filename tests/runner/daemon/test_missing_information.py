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
def test_a_guest_does_not_start_before_a_slow_slave_has_answered(own_station, fields):
    station, mark = own_station, own_station.outside / "ran"
    with socket.socket(socket.AF_UNIX) as slow_slave:
        slow_slave.bind(owner.socket_name(station.pool_id))
        slow_slave.listen()
        job = station.start("touch", "ran", **GUEST | fields)
        assert not station.expect(orders.AttemptChanged, job, frozen="slave_silent").started
        assert not mark.exists()
    with ScriptedSlave(station.pool_id):
        eventually(mark.exists, "the job to start")


def test_a_job_is_not_restored_on_a_host_whose_owner_is_there(station, slave):
    slave.set_verdict("freeze", "owner")
    image = orders.Image(id="never-read", job="unwelcome", size_mib=1, made_at=0, ran_s=0)
    end = station.run("true", job="unwelcome", movable=True, image=image, **GUEST)
    assert (end.outcome, end.detail) == ("evicted", "the owner is using the host")


@pytest.mark.parametrize("movable", [False, True])
@pytest.mark.parametrize("runner_lives", [False, True])
def test_an_attempt_is_found_after_its_state_folder_was_deleted(own_station, movable, runner_lives):
    station = own_station
    job = station.shell("echo up; until [ -e go ]; do sleep 0.05; done; exit 7", movable=movable)
    if not runner_lives:
        station.runner.kill()
    shutil.rmtree(station.state)
    station.disconnect()
    assert [live.job for live in station.connect().live] == [job]
    (station.outside / "go").touch()
    assert station.ended(job).exit_code == 7


def test_an_end_is_still_reported_after_the_state_folder_was_deleted(own_station):
    job = own_station.start("sh", "-c", "exit 7")
    own_station.expect(orders.AttemptEnded, job)
    runner = own_station.runner
    shutil.rmtree(own_station.state)
    eventually(lambda: gone([runner]), "the runner to make way")
    own_station.disconnect()
    assert [(end.job, end.exit_code) for end in own_station.connect().ended] == [(job, 7)]


def test_an_attempt_that_cannot_be_found_again_is_killed_before_it_is_denied(own_station):
    own_station.shell("echo up; exec sleep 600")
    processes = own_station.wait_for_processes(1)
    processes[0].parent().send_signal(signal.SIGSTOP)
    own_station.runner.kill()
    shutil.rmtree(own_station.state)
    own_station.disconnect()
    assert running(processes)
    assert own_station.connect().live == ()
    eventually(lambda: gone(processes))
