"""Which way a big job's memory takes in a move, and how often it is sent."""

import contextlib

import pytest

from tests.migrate.scenarios import (
    Counter,
    await_free,
    criu_held,
    guests_lifted,
    no_images_left,
    owner_typing,
    received_mib,
    shaped,
    start_desktop,
)
from tests.rig import Pool, eventually

DESKS = ("ws2", "ws3")
NOTING_CRIU = '#!/bin/sh\necho $1 >>/home/pool/actions; exec /usr/local/bin/criu "$@"\n'


def start_pool(rig, **attributes):
    hosts = {"ws1": {}} | {name: {"tags": "desk", **attributes} for name in DESKS}
    pool = Pool(rig, hosts=hosts, owner={"idle": "2s", "grace": "1s"}).up()
    await_free(pool, *DESKS)
    return pool


@pytest.fixture
def pool(make_rig):
    """Each test needs a scheduler that has not yet timed a move."""
    return start_pool(make_rig("ws1", *DESKS), dedicated="true")


@pytest.fixture
def desktops(make_rig):
    rig = make_rig("ws1", *DESKS)
    for name in DESKS:
        start_desktop(rig[name])
    with guests_lifted(rig):
        yield start_pool(rig)


def big_job(pool, content="os.urandom(80 << 20)", step=""):
    job = Counter(pool, "--tag", "desk", setup=f"ballast = bytearray({content})", step=step)
    eventually(lambda: (job.info["memory_used_mib"] or 0) >= 80, "its memory to be reported")
    return job


def move(job):
    """What CRIU did, and the MiB that reached the scheduler's host and the target."""
    rig = job.pool.rig
    hosts = rig["ws1"], rig["ws3" if job.host.name == "ws2" else "ws2"]
    rig.write(".local/bin/criu", NOTING_CRIU, mode=0o755)
    rig.write("actions", "")
    before = [received_mib(host) for host in hosts]
    job.pool.maxrm("migrate", job.id)
    received = [received_mib(host) - was for host, was in zip(hosts, before, strict=True)]
    return (rig.home() / "actions").read_text().split(), *received


def image_findings(pool):
    findings = pool.json("doctor", check=False)
    return {f["host"]: f["verdict"] for f in findings if f["check"] == "images"}


@contextlib.contextmanager
def firewall(host):
    rules = "chain input { type filter hook input priority 0; tcp dport 7510-7541 drop; }"
    host.run("/usr/sbin/nft", "-f", "-", input=f"table inet wall {{ {rules}\n}}", user="root")
    yield
    host.run("/usr/sbin/nft", "delete table inet wall", user="root")


def test_most_of_a_big_job_travels_before_its_pause_and_straight_to_its_target(pool):
    job = big_job(pool)
    actions, at_scheduler, at_target = move(job)
    assert actions == ["dump", "dump", "restore"]
    assert at_scheduler < 3 and 80 <= at_target < 110
    job.finish()
    no_images_left(pool.rig)
    assert image_findings(pool) == dict.fromkeys(("ws1", *DESKS), "ok")
    assert not any(":75" in host.sh("ss -Hltn") for host in pool.rig)


def test_a_job_that_keeps_rewriting_its_memory_gets_no_first_copy(pool):
    job = big_job(pool, step="ballast[::4096] = bytes([number % 256]) * (len(ballast) // 4096)")
    actions, _, at_target = move(job)
    assert (actions, 80 <= at_target < 110) == (["dump", "restore"], True)
    assert job.finish()["checkpoint_problem"] == ""


def test_a_firewall_makes_the_scheduler_relay_the_image_and_doctor_says_so(pool):
    job = big_job(pool)
    target = "ws3" if job.host.name == "ws2" else "ws2"
    with firewall(pool.rig[target]):
        assert move(job)[1] >= 80
        assert [host for host, verdict in image_findings(pool).items() if verdict != "ok"] == [
            target
        ]
    job.finish()


def test_memory_is_compressed_for_a_slow_link(pool):
    job = big_job(pool, "os.urandom(64) * (80 << 14)")
    with shaped([job.host], "50mbit"):
        assert move(job)[2] < 40
    job.finish()


@pytest.mark.parametrize("target_fails", [False, True])
def test_an_owner_gets_the_memory_back_before_the_job_has_been_restored(desktops, target_fails):
    job = Counter(pool := desktops, "--tag", "desk")
    first = job.host
    with owner_typing(first):
        with criu_held(pool.rig, "restore") as restore_is_due:
            restore_is_due()
            eventually(lambda: not first.processes(job.name), "its processes to go")
            if target_fails:
                pool.rig["ws3" if first.name == "ws2" else "ws2"].kill("criu restore")
                eventually(lambda: job.info["attempts"][0]["outcome"], "the move to be given up")
        if not target_fails:
            job.runs_elsewhere_than(first)
    pool.job_in(job.id, "running")
    job.goes_on()
    outcome = job.finish()["attempts"][0]["outcome"]
    assert outcome == ("checkpointed" if target_fails else "migrated")
