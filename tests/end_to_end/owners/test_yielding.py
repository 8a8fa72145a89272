"""An owner comes back to a real X desktop on which another user's jobs run."""

import contextlib
import os

import psutil
import pytest

from tests.monitor_slave.desktops import Xvfb
from tests.rig import Pool, eventually
from tests.runner.harness import gone, running, stopped

FAMILY = "sleep 7001 & (setsid sleep 7001 &); exec sleep 7001"
ON_DESK = ("--tag", "desk")


class Office:
    """The scheduler on ws1, and the owner's desktop on ws2. Jobs are alice's."""

    def __init__(self, rig):
        self.server, self.desk = rig["ws1"], rig["ws2"]
        self.desktop = Xvfb(self.desk)
        hosts = {"ws1": {"dedicated": "true"}, "ws2": {"tags": "desk", "owner": "owner"}}
        self.pool = Pool(rig, hosts=hosts, owner={"idle": "2s", "grace": "1h"}).up()
        self.desktop.watch()
        self.pool.join("alice")

    def await_free(self):
        eventually(lambda: self.pool.host_states()["ws2"] == "available", "the owner to be away")

    def submit(self, *flags):
        job = self.pool.submit(*ON_DESK, *flags, "--shell", FAMILY, user="alice")
        return job, self.family()

    def family(self):
        def sleepers():
            found = [p for p in self.desk.processes("sleep 7001") if p.name() == "sleep"]
            return len(found) == 3 and found

        return eventually(sleepers, "the job's processes", ignoring=[psutil.Error])

    def touch_until(self, condition):
        eventually(lambda: self.desktop.touch() or condition())

    def state(self, job):
        return self.pool.job(job, user="alice")["state"]

    def cancel(self, job):
        self.pool.maxrm("cancel", job, user="alice")
        return self.pool.job_in(job, "cancelled", user="alice")


@pytest.fixture(scope="module")
def running_office(make_module_rig):
    return Office(make_module_rig("ws1", "ws2"))


@pytest.fixture
def office(running_office):
    running_office.await_free()
    return running_office


@contextlib.contextmanager
def suspended(processes):
    assert processes
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            process.resume()


def test_a_brief_touch_only_suspends_a_guest(office):
    job, processes = office.submit("--movable")
    assert {os.sched_getscheduler(process.pid) for process in processes} == {os.SCHED_IDLE}
    office.desktop.touch()
    eventually(lambda: stopped(processes))
    office.touch_until(lambda: office.state(job) == "suspended")
    eventually(lambda: running(processes))
    office.pool.job_in(job, "running", user="alice")
    assert len(office.cancel(job)["attempts"]) == 1
    assert gone(processes)


def test_the_host_yields_and_resumes_with_no_scheduler_and_no_runner(office):
    job, processes = office.submit("--not-movable")
    with suspended(office.server.processes("maxrm.scheduler")):
        (runner,) = [p for p in office.desk.processes("maxrm.runner") if p.name() == "maxrm-runner"]
        runner.kill()
        office.desktop.touch()
        eventually(lambda: stopped(processes))
        eventually(lambda: running(processes))
    assert len(office.cancel(job)["attempts"]) == 1
    assert gone(processes)


def test_a_claim_empties_the_desk_and_an_unmovable_job_starts_again_later(office):
    job, processes = office.submit("--not-movable")
    office.desktop.run("maxrm", "owner", "claim")
    eventually(lambda: gone(processes))
    office.pool.job_in(job, "queued", user="alice")
    office.desktop.run("maxrm", "owner", "release")
    office.family()
    office.pool.job_in(job, "running", user="alice")
    outcomes = [attempt["outcome"] for attempt in office.cancel(job)["attempts"]]
    assert outcomes == ["evicted", "cancelled"]


def test_an_interactive_job_gives_way_and_is_never_frozen(office):
    client = office.pool.spawn("maxrm", "run", *ON_DESK, "--shell", FAMILY, user="alice")
    processes = office.family()
    assert {os.sched_getscheduler(process.pid) for process in processes} == {os.SCHED_OTHER}
    office.touch_until(lambda: {os.sched_getscheduler(p.pid) for p in processes} == {os.SCHED_IDLE})
    assert running(processes)
    client.terminate()
    eventually(lambda: gone(processes))
