"""Real masters and slaves on test hosts, and the feed that follows them."""

import contextlib
import sys
import time

import pytest
from msgspec.structs import replace

from maxrm.model.hosts import HostFacts, HostSample
from maxrm.model.pools.config import HostConfig
from maxrm.monitor_master import merge
from maxrm.monitor_master.curve_store import curves_path
from maxrm.monitor_master.curves import ClassCurves
from maxrm.monitor_master.report_table import ReportTable
from maxrm.wire.messages import monitoring
from maxrm.wire.transport.codec import decode, encode
from maxrm.wire.transport.sockets import Context, client_socket, new_key_pair
from tests.monitor_slave.harness import STATE, MonitoredHost, deployments
from tests.rig import eventually


@pytest.fixture
def pair(make_rig):
    """Two scheduler hosts, on which nothing runs yet."""
    rig = make_rig("ws1", "ws2")
    hosts = [HostConfig(name=host.name) for host in rig]
    made = deployments({host.name: host.ip for host in rig}, hosts)
    return [MonitoredHost(host, made[host.name]) for host in rig]


def curves_file(station):
    return station.host.path(curves_path(STATE, "Linux"))


def test_losing_one_master_blinds_nobody_and_a_lost_host_falls_silent(pair, monkeypatch):
    one, two = pair
    for station in pair:
        station.start_master()
        station.start_slave()
    with contextlib.closing(one.follow()) as follower:
        two.follower = follower
        two.reports("absent")
        eventually(lambda: all(each.alive for each in follower.feed.health()))
        one.master.kill()
        one.master.wait()
        two.host.maxrm("owner", "claim", user="owner")
        two.reports("claimed")
        eventually(lambda: [each.alive for each in follower.feed.health()] == [False, True])
        assert "silent" not in {report.sample.owner for report in follower.reports}
        assert len(eventually(lambda: follower.outlooks.get("ws2")).p_return) > 1

        one.start_master()
        two.host.power_cut()
        one.host.maxrm("owner", "claim", user="owner")
        one.reports("claimed")
        monkeypatch.setattr(merge, "SILENT_S", 2.0)
        two.reports("silent", "stopped reporting")
    monkeypatch.undo()
    with contextlib.closing(one.follow()) as successor:
        one.reports("claimed")
        assert successor.facts["ws1"].ip == one.host.ip


def test_curves_outlive_their_master_and_reach_a_new_one(pair):
    one, two = pair
    learned = ClassCurves()
    for step in range(24):
        learned.observe("ws1", time.time() - 300 * (24 - step), 40.0, 10.0, False)
    curves_file(one).write_bytes(learned.dump())
    curves_file(two).write_bytes(b"scrambled")
    one.start_master()
    with contextlib.closing(one.follow()) as follower:
        eventually(lambda: follower.feed.health()[0].alive)
        assert follower.forecast("ws1").observed_s == pytest.approx(23 * 300, abs=5)
        assert follower.forecast("nowhere") is None
        two.start_master()
        eventually(lambda: follower.feed.health()[1].alive)
        assert follower.forecast("nowhere") is None
    two.master.terminate()
    assert two.master.wait() == 0
    assert ClassCurves.load(curves_file(two).read_bytes()).hosts() == ["ws1"]
    assert curves_file(two).with_suffix(".damaged").read_bytes() == b"scrambled"


def test_a_host_is_known_by_its_key_and_may_only_report(pair):
    one, two = pair
    one.start_master()
    stranger = new_key_pair()
    report = monitoring.Report(1, 1, HostSample(owner="present"), HostFacts(name="ws1"), 1.5)
    with contextlib.closing(one.follow()) as follower, one.host.network(), Context() as context:

        def dial(key):
            socket = client_socket(context, key, one.deployment.address.server_key)
            socket.connect(monitoring.endpoint(one.deployment, "Linux", "ws1"))
            return socket

        with dial(stranger) as unknown, dial(two.deployment.key) as slave:
            unknown.send(encode(replace(report, run=2)))
            for message in (
                b"junk",
                encode(monitoring.Follow()),
                encode(replace(report, version=99, clock=9.0)),
                encode(report),
            ):
                slave.send(message)
            assert slave.poll(60_000)
            assert decode(slave.recv(), monitoring.ToSlave) == monitoring.Echo(1.5)
            eventually(lambda: follower.samples)
            assert list(follower.samples) == ["ws2"] and not unknown.poll(0)

        secrets = one.deployment.secrets
        keys = secrets.slave_keys | {stranger.public: "ws3"}
        one.deployment = replace(one.deployment, secrets=replace(secrets, slave_keys=keys))
        one.configure()

        def admitted():
            with dial(stranger) as new:
                new.send(encode(report))
                return new.poll(1000)

        eventually(admitted)
        eventually(lambda: "ws3" in follower.samples)


def test_a_master_that_cannot_start_says_why(pair):
    one, _ = pair
    one.start_master()
    eventually(lambda: ":7414" in one.host.sh("ss -ltn"))
    for words, cause in (
        ([STATE, "Linux"], "give the pool another port"),
        ([STATE, "Solaris"], "no class 'Solaris'"),
        (["/nowhere", "Linux"], "/nowhere/deployment"),
    ):
        done = one.host.run(sys.executable, "-m", "maxrm.monitor_master", *words, check=False)
        assert done.returncode == 1 and cause in done.stderr and "Traceback" not in done.stderr


def test_the_curves_learn_the_load_that_is_not_the_guests():
    table, start = ReportTable(), 1.8e9
    table.curves = ClassCurves()
    sample = HostSample(
        owner="absent",
        cpu_percent=90,
        guest_cpu_percent=70,
        memory_percent=60,
        guest_memory_mib=500,
    )
    assert not table.add("ws1", monitoring.Report(1, 0, sample), 0, start)
    for step in range(120):
        report = monitoring.Report(1, step, sample, HostFacts(name="ws1", memory_mib=1000))
        table.add("ws1", report, 60 * step, start + 60 * step)
    table.refresh_outlooks(7200, start + 7200)
    (entry,) = table.changes(7200)
    assert entry.outlook.cpu_percent[0] == pytest.approx(20, abs=3)
    assert entry.outlook.memory_percent[0] == pytest.approx(10, abs=3)
    table.add("ws1", report, 7201, start + 7201)
    assert table.changes(7201)[0].outlook is None
