"""Damaged images, full disks and power cuts cost a job as little as they can."""

import contextlib
import os
import subprocess

import pytest

from tests.migrate.scenarios import (
    Counter,
    await_free,
    claimed,
    criu_held,
    guests_lifted,
    images,
    no_images_left,
    switch_on,
)
from tests.rig import Pool, eventually

DESK = ("--tag", "desk")


@pytest.fixture(scope="module")
def lab(make_module_rig):
    rig = make_module_rig("ws1", "ws2", "ws3")
    desk = {"tags": "desk", "cpus": 4}
    hosts = {"ws1": {"tags": "server"}, "ws2": desk, "ws3": desk}
    return Pool(rig, hosts=hosts, xml='<jobs lease="5s"/>').up()


@pytest.fixture
def pool(lab):
    switch_on(lab)
    for host in lab.rig:
        # As under systemd, so that a disk mounted later reaches the namespaces of running jobs.
        host.run("mount", "--make-shared", "/var/tmp", user="root")
    await_free(lab, "ws2", "ws3")
    with guests_lifted(lab.rig):
        yield lab
    if left := [job["id"] for job in lab.json("jobs")]:
        lab.maxrm("cancel", *left)


def desks(job):
    """The host that the job is on, and the other."""
    first = job.host
    return first, first.rig["ws3" if first.name == "ws2" else "ws2"]


@contextlib.contextmanager
def out_of_use(pool, host):
    """Until the scheduler hears of a claim, it may restore a job there, which adds a copy."""
    with claimed(host):
        eventually(lambda: pool.host_states()[host.name] == "owner")
        yield


def await_parked(pool, *jobs):
    """The two copies of each job's image, once nothing can change them."""

    def parked():
        assert [pool.host_states()[name] for name in ("ws2", "ws3")] == ["owner"] * 2
        assert all(attempt["outcome"] for job in jobs for attempt in job.info["attempts"])
        found = [image for host in pool.rig for image in images(host)]
        names = [image.name for image in found]
        assert len(set(names)) == len(jobs) and {names.count(name) for name in names} == {2}, names
        return found

    return eventually(parked, "two copies of each image")


def damage(image):
    with max(image.glob("pages-*"), key=os.path.getsize).open("r+b") as pages:
        pages.seek(100_000)
        pages.write(b"\x01\x02\x03\x04")


def start_moving(job):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return job.pool.spawn("maxrm", "migrate", job.id, **quiet)


@pytest.mark.parametrize("end", [0, 1], ids=["source", "target"])
def test_a_full_disk_leaves_the_job_running_where_it_was(pool, end):
    job = Counter(pool, *DESK, setup="ballast = b'x' * (30 << 20)")
    host = desks(job)[end]
    (state,) = host.path("/var/tmp").glob("maxrm-61001/*/")
    folder = f"/var/tmp/maxrm-61001/{state.name}/images"
    host.run("mkdir", "-pm", "700", folder)
    host.small_disk(folder, "24m")
    try:
        refused = pool.maxrm("migrate", job.id, check=False)
        assert refused.returncode == 1 and "is full" in refused.stderr
        job.goes_on()
    finally:
        host.run("umount", "--lazy", folder, user="root")
    job.finish()
    no_images_left(pool.rig)


def test_a_damaged_image_is_passed_over_for_its_second_copy(pool):
    job = Counter(pool, *DESK)
    first, second = desks(job)
    with out_of_use(pool, second), claimed(first):
        (on_a_desk,) = set(await_parked(pool, job)) - set(images(pool.rig["ws1"]))
        damage(on_a_desk)
    pool.job_in(job.id, "running")
    job.goes_on()
    job.finish()


def test_with_every_copy_damaged_a_job_starts_again_unless_that_is_forbidden(pool):
    with out_of_use(pool, pool.rig["ws3"]):
        again, once = Counter(pool, *DESK), Counter(pool, *DESK, "--no-restart")
        with claimed(pool.rig["ws2"]):
            for image in await_parked(pool, again, once):
                damage(image)
    assert "damaged" in str(pool.job_in(once.id, "held"))
    assert once.starts == 1
    eventually(lambda: again.starts == 2, "a fresh start")
    assert "damaged" in pool.maxrm("show", again.id).stdout
    again.finish(starts=2)
    pool.maxrm("cancel", once.id)
    no_images_left(pool.rig)


def test_a_power_cut_at_the_target_in_mid_move_loses_nothing(pool):
    job = Counter(pool, *DESK)
    _, target = desks(job)
    with criu_held(pool.rig, "restore") as reached:
        mover = start_moving(job)
        reached()
        target.power_cut()
    job.goes_on()
    assert mover.wait(60) == 1
    job.finish()


def test_a_power_cut_at_the_source_in_mid_move_loses_nothing(pool):
    job = Counter(pool, *DESK)
    source, target = desks(job)
    with criu_held(pool.rig, "restore") as reached:
        mover = start_moving(job)
        reached()
        (process,) = source.processes(f"{job.name}.py")
        assert process.status() == "stopped"
        source.power_cut()
    job.goes_on()
    assert mover.wait(60) == 0
    assert job.finish()["attempts"][-1]["host"] == target.name


def test_periodic_images_outlive_a_power_cut_and_undo_only_what_a_job_appended(pool):
    flags = (*DESK, "--checkpoint-every", "2s")
    first, second = pool.rig["ws2"], pool.rig["ws3"]
    with claimed(second):
        eventually(lambda: pool.host_states()["ws3"] == "owner")
        clean = Counter(pool, *flags)
        logger = Counter(
            pool, *flags, setup="f = open('log', 'a', 1)", step="print(number, file=f)"
        )
        overwrite = "os.pwrite(f, b'%9d' % time.time_ns(), 0)"
        writer = Counter(pool, *flags, setup="f = os.open('mine', 0o101)", step=overwrite)

    def second_copies():
        found = [image for name in ("ws1", "ws3") for image in images(pool.rig[name])]
        saved = {image.name.partition("-")[0] for image in found}
        return saved >= {job.id for job in (clean, logger, writer)}

    eventually(second_copies, "images on a second host")
    with criu_held(pool.rig, "dump") as reached:
        reached()
        eventually(lambda: len(first.processes("/criu dump")) == 3, "all three dumps to begin")
        first.power_cut()

    clean.runs_elsewhere_than(first)
    clean.goes_on()
    assert clean.finish()["attempts"][-1]["restored"]
    eventually(lambda: writer.starts == 2, "a fresh start")
    assert "/home/pool/mine has changed" in pool.maxrm("show", writer.id).stdout
    writer.finish(starts=2)
    logger.runs_elsewhere_than(first)
    logger.goes_on()
    logger.finish()
    assert (pool.rig.home() / "log").read_text().split() == logger.lines()[:-1]
    assert "is in /home/pool/.log.maxrm-cut-1" in pool.maxrm("show", logger.id).stdout
    switch_on(pool)
    no_images_left(pool.rig)
