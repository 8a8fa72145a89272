"""A real launcher against real sshd, with the test as its scheduler."""

import socket
import subprocess

import pytest

from maxrm.wire.messages import launcher, orders
from tests.launch.bench import Bench
from tests.rig import Rig, eventually


@pytest.fixture(scope="module")
def rig(make_module_rig):
    rig = make_module_rig("ws1", "ws2", "ws3")
    rig.add("odd", ssh_port=2222)
    rig.add("bare", maxrm=False)
    rig.add("certified")
    return rig


@pytest.fixture
def launch(rig, tmp_path):
    """`launch(hosts, config=, known=)` starts a launcher on ws1's network, with alice's key."""
    benches = []

    def start(hosts, config="", known=None):
        if known is None:
            known = "".join(f"{host.ip} {host.public_key.strip()}\n" for host in rig)
        (tmp_path / "known").write_text(known)
        (tmp_path / "included").write_text(config)
        (tmp_path / "config").write_text(
            f"Include {tmp_path}/included\nHost *\n UserKnownHostsFile {tmp_path}/known\n"
            f" GlobalKnownHostsFile /dev/null\n IdentityAgent none\n IdentityFile {key}\n"
        )
        files = {"ssh_config_file": tmp_path / "config", "known_hosts_file": tmp_path / "known"}
        with rig["ws1"].network():
            benches.append(Bench(tmp_path, hosts, job_key_file=key, **files).start())
        return benches[-1]

    key = tmp_path / "key"
    key.write_bytes((rig.home("alice") / ".ssh/id_ed25519").read_bytes())
    key.chmod(0o600)
    yield start
    for bench in benches:
        bench.close()


def test_a_job_runs_as_its_user_despite_a_chatty_bashrc(rig, launch):
    rig.write(".bashrc", "echo Welcome; head -c 99999 /dev/urandom; echo oh >&2", user="alice")
    try:
        bench = launch({"ws2": rig["ws2"].ip})
        line = 'test "$(id -un)@$(hostname)" = alice@ws2 && exit 255'
        assert bench.run("alice", "ws2", "1", "sh", "-c", line).exit_code == 255
    finally:
        rig.write(".bashrc", "", user="alice")


def test_an_included_alias_with_another_port_works_directly_and_through_a_jump_host(rig, launch):
    odd, gate = rig["odd"], rig["ws3"]
    config = f"""
Host near far
  HostName {odd.ip}
  Port 2222
Host far
  ProxyJump alice@{gate.ip}:22
"""
    known = f"[{odd.ip}]:2222 {odd.public_key.strip()}\n{gate.ip} {gate.public_key.strip()}\n"
    bench = launch({"near": None, "far": None}, config, known)
    assert bench.run("alice", "far", "1", "true").outcome == "completed"
    assert gate.processes(": alice [priv]")
    assert bench.run("alice", "near", "2", "true").outcome == "completed"


def test_host_keys_are_judged_as_ssh_judges_them(rig, launch, tmp_path):
    ws2 = rig["ws2"]
    good, other = ws2.public_key.strip(), Rig.make_key(tmp_path / "other").strip()
    (tmp_path / "hashed").write_text(f"hashed {good}\n")
    subprocess.run(["ssh-keygen", "-Hf", tmp_path / "hashed"], check=True, capture_output=True)
    known = (tmp_path / "hashed").read_text()
    known += f"wild* {good}\nchanged {other}\nrevoked {good}\n@revoked revoked {good}\n"
    names = ("hashed", "wildcard", "changed", "revoked", "unknown", "lenient")
    config = "".join(f"Host {name}\n HostKeyAlias {name}\n" for name in names)
    config += " StrictHostKeyChecking accept-new\n"
    bench = launch(dict.fromkeys(names, ws2.ip), config, known)
    for name in ("hashed", "wildcard", "lenient"):
        assert isinstance(bench.connect("alice", name), orders.Roster), name
    assert "lenient ssh-ed25519 " in (tmp_path / "known").read_text()
    assert "ssh-keygen -R 'changed'" in bench.connect("alice", "changed").reason
    assert "is revoked" in bench.connect("alice", "revoked").reason
    assert "not known; 'maxrm up'" in bench.connect("alice", "unknown").reason


@pytest.mark.parametrize(
    ("options", "lines", "fault"),
    [
        ("-h -n other,named", "@cert-authority * {ca}", ""),
        ("-h -n other", "@cert-authority * {ca}", "is for other, and not for named"),
        ("-h -n named -V -2d:-1d", "@cert-authority * {ca}", "has expired"),
        ("-h -n named", "@cert-authority * {stranger}", "unknown or revoked"),
        ("-h -n named", "@cert-authority * {ca}\n@revoked * {ca}", "unknown or revoked"),
        ("-h -n named", "@cert-authority * {ca}\n@revoked * {own}", "is revoked"),
        ("-h -n named", "@cert-authority other {ca}", "is not known"),
        ("-h -n other", "@cert-authority * {ca}\nnamed {own}", ""),
    ],
)
def test_host_certificates_are_judged_as_ssh_judges_them(rig, launch, options, lines, fault):
    host = rig["certified"]
    keys = {"ca": host.certify(*options.split()), "own": host.public_key}
    known = lines.format(stranger=rig["ws1"].public_key, **keys) + "\n"
    answer = launch({"named": host.ip}, "HostKeyAlias named", known).connect("alice", "named")
    assert fault in answer.reason if fault else isinstance(answer, orders.Roster)


def test_users_whose_key_is_refused_do_not_lock_the_others_out(rig, launch):
    """OpenSSH 9.8 and later would; `scripts/test-debian trixie` has such a release."""
    bench = launch({"ws2": rig["ws2"].ip})
    for _ in range(5):
        for user in ("bob", "owner"):
            assert f"log in as {user}" in bench.connect(user, "ws2").reason
    assert isinstance(bench.connect("alice", "ws2"), orders.Roster)


def test_each_way_of_failing_names_its_cause(rig, launch):
    hosts = {"ws2": rig["ws2"].ip, "shut": rig["odd"].ip, "bare": rig["bare"].ip}
    bench = launch(hosts)
    assert "does not let the pool log in as bob" in bench.connect("bob", "ws2").reason
    assert "start sshd on shut" in bench.connect("alice", "shut").reason
    assert "No such file" in bench.connect("alice", "bare").reason
    assert "not a host of pool" in bench.connect("alice", "-oProxyCommand=x").reason


def test_many_logins_at_once_get_past_a_stock_sshd_and_past_stuck_hosts(rig, launch):
    if "persourcepenalties" in rig["ws2"].sh("/usr/sbin/sshd -T", user="root"):
        pytest.skip(
            "this sshd penalises refused logins, so the launcher does not make many at once"
        )
    with rig["ws1"].network():
        mute = socket.create_server((rig["ws1"].ip, 0), backlog=64)
    with mute:
        stuck = {f"stuck{n}": rig["ws1"].ip for n in range(20)}
        # Logins that are refused cost the host no Python, yet all must get as far as that.
        crowd = [f"user{n}" for n in range(25)]
        config = f"Host stuck*\n Port {mute.getsockname()[1]}\n"
        bench = launch(stuck | {"ws2": rig["ws2"].ip}, config)
        bench.send(*(launcher.Connect("alice", host) for host in stuck))
        bench.send(*(launcher.Connect(user, "ws2") for user in crowd))
        assert isinstance(bench.connect("alice", "ws2"), orders.Roster)
        for user in crowd:
            assert "log in as" in bench.report(orders.Roster, user, "ws2").reason
        assert set(stuck) - {message.host for message in bench.inbox}, "it waited for them all"
        assert "MaxStartups" not in (rig["ws2"].disk / "var/log/sshd.log").read_text()


def test_a_killed_runner_and_a_cut_cable_are_both_noticed(rig, launch):
    bench = launch({"ws3": rig["ws3"].ip})
    assert isinstance(bench.connect("alice", "ws3"), orders.Roster)
    for process in eventually(lambda: rig["ws3"].processes(bench.address.pool_id), "the runner"):
        process.kill()
    assert "ended unexpectedly" in bench.report((), "alice", "ws3").reason
    assert isinstance(bench.connect("alice", "ws3"), orders.Roster)
    rig.partition("ws3")
    try:
        assert "connection to ws3 broke" in bench.report((), "alice", "ws3").reason
    finally:
        rig.heal()
