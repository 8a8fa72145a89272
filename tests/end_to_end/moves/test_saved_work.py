"""A full disk, a broken copy, a shutdown and a lost scheduler cost a job none of its saved work."""

import contextlib
import fcntl
import os
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.migrate.scenarios import (
    Counter,
    await_free,
    claimed,
    criu_held,
    guests_lifted,
    images,
    switch_on,
)
from tests.rig import Pool, eventually
from tests.rig.logind import System

DESK = ("--tag", "desk")


@pytest.fixture(scope="module")
def lab(make_module_rig):
    rig = make_module_rig("ws1", "ws2", "ws3")
    desk = {"tags": "desk", "cpus": 4}
    # As under systemd, so that a disk mounted later reaches the namespaces of running programs.
    rig["ws3"].run("mount", "--make-shared", "/var/tmp", user="root")
    hosts = {"ws1": {"tags": "server"}, "ws2": desk, "ws3": desk}
    return Pool(rig, hosts=hosts, xml='<jobs lease="5s"/>').up()


@pytest.fixture
def pool(lab):
    switch_on(lab)
    await_free(lab, "ws2", "ws3")
    with guests_lifted(lab.rig):
        yield lab
    if left := [job["id"] for job in lab.json("jobs")]:
        lab.maxrm("cancel", *left)


def set_lease(pool, lease):
    """A long one is also the least time for which a job waits before it starts afresh."""
    pool.xml = f'<jobs lease="{lease}"/>'
    pool.up()


def saved_on_ws2_and_ws1(pool, count=1, **program):
    """Jobs that run on ws2, and whose images have their second copy on the server."""
    with claimed(pool.rig["ws3"]):
        eventually(lambda: pool.host_states()["ws3"] == "owner")
        jobs = [Counter(pool, *DESK, **program) for _ in range(count)]
        for job in jobs:
            pool.maxrm("checkpoint", job.id)
            assert images_of(job, "ws1")
    await_free(pool, "ws3")
    return jobs


def images_of(job, host):
    return [each for each in images(job.pool.rig[host]) if each.name.startswith(f"{job.id}-")]


def image_folder(host):
    (state,) = host.path("/var/tmp").glob("maxrm-61001/*/")
    folder = f"/var/tmp/maxrm-61001/{state.name}/images"
    host.run("mkdir", "-pm", "700", folder)
    return folder


@contextlib.contextmanager
def copies_held(host):
    """Yields a function that returns once a copy to the host is stuck at its image folder."""
    fd = os.open(host.path(image_folder(host)), os.O_RDONLY)
    fcntl.flock(fd, fcntl.LOCK_EX)

    def one_waits():
        locks = Path("/proc/locks").read_text().splitlines()
        status = os.fstat(fd)
        file = f"{os.major(status.st_dev):02x}:{os.minor(status.st_dev):02x}:{status.st_ino} "
        return any("->" in line and file in line for line in locks)

    try:
        yield lambda: eventually(one_waits, "a copy to begin", timeout=90)
    finally:
        os.close(fd)


@contextlib.contextmanager
def no_room_for_images(host):
    folder = image_folder(host)
    host.small_disk(folder, "4m")
    try:
        yield
    finally:
        host.run("umount", "--lazy", folder, user="root")


def await_why(job, words):
    def said():
        summary = job.pool.json("why", job.id)["summary"]
        assert words in summary, summary
        return summary

    return eventually(said, f"why to say {words!r}", timeout=90)


def refusals(job):
    return [a["detail"] for a in job.info["attempts"] if a["outcome"] == "restore_failed"]


def test_a_broken_copy_and_a_full_target_leave_the_last_copy_in_reach_alone(pool):
    (job,), target = saved_on_ws2_and_ws1(pool), pool.rig["ws3"]
    (copy,) = images_of(job, "ws1")
    # A runner that had yet to start would wait for the lock itself.
    pool.job_in(pool.submit("--host", "ws3", "--not-movable", "--", "sleep", "600"), "running")
    with no_room_for_images(target):
        with copies_held(target) as reached:
            pool.rig["ws2"].power_cut()
            reached()
            for session in target.processes(": pool ") + target.processes(": pool@"):
                with contextlib.suppress(psutil.NoSuchProcess):
                    session.kill()
            broken, *_ = eventually(lambda: refusals(job), "the copy to break")
        assert "is full" not in broken
        await_why(job, "is full")
        await_why(job, f"its image is kept, and 'maxrm checkpoint --discard {job.id}'")
        assert copy.exists()
    pool.job_in(job.id, "running", timeout=90)
    job.goes_on()
    assert job.finish()["attempts"][-1]["restored"]


def test_a_claim_while_the_target_is_full_keeps_the_image_until_its_user_discards_it(pool):
    set_lease(pool, "10m")
    kept, discarded = saved_on_ws2_and_ws1(pool, count=2)
    with no_room_for_images(pool.rig["ws3"]), claimed(pool.rig["ws2"]):
        for job in kept, discarded:
            await_why(job, "is full")

        def discard():  # it is refused in the moments in which the job tries the target again
            return pool.maxrm("checkpoint", "--discard", discarded.id, check=False).stdout

        assert eventually(discard) == f"job {discarded.id} starts from the beginning\n"
        eventually(lambda: discarded.starts == 2, "a fresh start")
    pool.job_in(kept.id, "running")
    kept.finish()
    discarded.finish(starts=2)


@pytest.mark.parametrize(
    ("words", "step"), [(["migrate", "--to", "ws3"], "restore"), (["checkpoint"], "dump")]
)
def test_a_verb_whose_scheduler_is_lost_does_not_claim_what_did_not_happen(pool, words, step):
    job = Counter(pool, "--host", "ws2", "--movable")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with criu_held(pool.rig, step) as reached:
        verb = pool.spawn("maxrm", *words, job.id, **pipes)
        reached()
        pool.rig["ws1"].kill("maxrm.scheduler")
        printed, complaint = verb.communicate(timeout=90)
    assert (verb.returncode, printed) == (1, "") and "the scheduler was lost" in complaint
    job.goes_on()
    assert [attempt["host"] for attempt in job.finish()["attempts"]] == ["ws2"]


def test_a_job_that_writes_to_a_file_waits_for_its_host_after_a_shutdown(pool):
    set_lease(pool, "10m")
    host = pool.rig["ws2"]
    system = System(host, delay_s=60)
    eventually(lambda: "maxrm" in system.call("ListInhibitors"), "the delay lock", timeout=90)
    overwrite = "os.pwrite(f, b'%9d' % number, 0)"
    (job,) = saved_on_ws2_and_ws1(pool, setup="f = os.open('mine', 0o101)", step=overwrite)
    job.goes_on()
    with claimed(pool.rig["ws1"]), claimed(pool.rig["ws3"]):  # so the last image gets no copy
        eventually(lambda: pool.host_states()["ws3"] == pool.host_states()["ws1"] == "owner")
        system.call("PowerOff", "boolean:false")
        eventually(lambda: "poweroff.target" in system.init.lines, "the shutdown", timeout=90)
        pool.job_in(job.id, "queued")
        host.power_cut()
    eventually(lambda: refusals(job), "the older image to be tried", timeout=120)
    summary = await_why(job, "it starts from the beginning;")
    assert "waits for ws2, where its image is, since that is cheaper than" in summary
    host.boot()  # nobody runs `up`
    pool.job_in(job.id, "running", timeout=90)
    job.goes_on()
    job.finish()
    assert int((pool.rig.home() / "mine").read_text()) == len(job.lines()) - 2


def test_checkpoints_and_staged_files_outlast_down_for_every_user(pool):
    pool.join("bob")
    bob = {"user": "bob"}
    own = Counter(pool, *DESK)
    line = "echo started >>starts; until [ -e stop ]; do sleep 0.1; done"
    bobs = pool.submit(*DESK, "--shell", line, **bob)
    eventually((pool.rig.home("bob") / "starts").exists)
    pool.rig.write("in", "staged", **bob)
    staging = (*DESK, "--stage-in", "in", "--stage-out")
    ended = pool.submit(*staging, "early", "--", "cp", "in", "early", **bob)
    held = pool.submit("--hold", *staging, "late", "--", "cp", "in", "late", **bob)
    pool.job_in(ended, "completed", **bob)
    pool.maxrm("checkpoint", own.id)
    pool.maxrm("checkpoint", bobs, **bob)

    pool.maxrm("down", "--yes")
    pool.up()

    own.goes_on()
    own.finish()
    pool.rig.write("stop", "", **bob)
    pool.maxrm("release", held, **bob)
    pool.maxrm("wait", bobs, held, **bob)
    for job in (ended, held):
        pool.maxrm("fetch", job, **bob)
    found = [(pool.rig.home("bob") / name).read_text() for name in ("starts", "early", "late")]
    assert found == ["started\n", "staged", "staged"]
