"""Two hosts on a site's own etcd, with a plug-in policy that goes wrong where /tmp/mood says."""

import pytest

from tests.rig import Pool, eventually
from tests.rig.commands import PATH

PLUG_IN = """
import os, time
from maxrm.policy import Policy

def moody(job, hosts):
    while os.path.exists("/tmp/mood/stuck"):
        time.sleep(0.1)
    return ~hosts.everywhere if os.path.exists("/tmp/mood/wrong") else None

POLICY = Policy(priorities={}, terms={}, constraints=(moody,))
"""
ETCD = "http://192.0.2.13:2379"
PLUG_INS = "/home/pool/plug-ins"


@pytest.fixture
def pool(make_rig):
    rig = make_rig("ws1", "ws2", "site", sshd=[f"SetEnv PATH={PATH} PYTHONPATH={PLUG_INS}"])
    rig.write("plug-ins/moody.py", PLUG_IN)
    rig.write("plug-ins/moody-1.dist-info/METADATA", "Name: moody\nVersion: 1\n")
    rig.write("plug-ins/moody-1.dist-info/entry_points.txt", "[maxrm.policies]\nmoody=moody:POLICY")
    with open(rig["site"].disk / "var/log/etcd.log", "w") as log:
        urls = [f"--listen-client-urls={ETCD}", f"--advertise-client-urls={ETCD}"]
        rig["site"].spawn("etcd", "--data-dir=/var/tmp/etcd", *urls, stderr=log)
    pool = Pool(
        rig,
        hosts={name: {"dedicated": "true"} for name in ("ws1", "ws2")},
        schedulers=["ws1", "ws2"],
        xml=f'<etcd endpoints="{ETCD}"/><placement policy="moody"/>',
    )
    pool.up(env={"PYTHONPATH": PLUG_INS})
    eventually(lambda: roles(pool) == ("ws1", ["ws2"]))
    return pool


def roles(pool):
    status = pool.json("status")
    return status["master"], status["spares"]


@pytest.mark.parametrize(
    ("mood", "fault"), [("wrong", "started the test job 0 times"), ("stuck", "did not answer")]
)
def test_a_live_master_that_fails_its_checks_is_deposed_and_becomes_a_spare(pool, mood, fault):
    pool.rig["ws1"].sh(f"mkdir /tmp/mood; touch /tmp/mood/{mood}")
    eventually(lambda: roles(pool) == ("ws2", ["ws1"]), timeout=120)
    assert fault in pool.rig["ws2"].sh("grep deposing /var/tmp/maxrm-*/*/scheduler.log")
    pool.job_in(pool.submit("--", "true"), "completed")
