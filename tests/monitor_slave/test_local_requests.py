"""`maxrm owner` and the slave's socket, used by accounts that have joined nothing."""

import os
import socket
import sys

import pytest

from maxrm.model.errors import NewerFormat
from maxrm.model.pools.lending import OPT_OUT_FILE
from maxrm.wire import stored
from maxrm.wire.messages import owner
from tests.monitor_slave.harness import STATE, LineProcess
from tests.rig import USERS, eventually


def refused(monitored, *words, user):
    done = monitored.host.maxrm("owner", *words, user=user, check=False)
    assert done.returncode and "Traceback" not in done.stderr
    return done.stderr


def test_a_claim_empties_the_host_outlives_the_slave_and_is_not_a_strangers_to_end(monitor_host):
    monitored = monitor_host()
    host, guest = monitored.host, monitored.guest()
    (status,) = host.json("owner", "status", user="owner")
    assert (status["pool"], status["account"], status["state"]) == ("lab", "pool", "absent")
    assert [(g["job"], g["user"], g["state"]) for g in status["guests"]] == [
        ("7", "alice", "running")
    ]
    shown = host.maxrm("owner", "claim", user="owner").stdout
    assert "claimed by owner" in shown and "leaving" in shown
    guest.told("leave", "claim")
    monitored.reports("claimed")
    monitored.restart_slave()
    host.maxrm("owner", "claim", "--for", "1s", user="bob")
    assert "owner claimed this host" in refused(monitored, "release", user="bob")
    assert (monitored.status().claimed_by, monitored.status().claim_ends_at) == ("owner", None)
    host.maxrm("owner", "release", user="owner")
    monitored.reports("absent")


def test_a_claim_for_a_while_ends_by_itself(monitor_host):
    monitored = monitor_host()
    guest = monitored.guest()
    (status,) = monitored.host.json("owner", "claim", "--for", "1s", user="owner")
    assert status["state"] == "claimed" and "T" in status["claim_ends_at"]
    eventually(lambda: any(verdict["action"] == "leave" for verdict in guest.verdicts))
    guest.told("run")


def test_a_job_cannot_claim_its_host(monitor_host):
    monitored = monitor_host()
    monitored.guest("sh", "-c", "sleep 0.2; maxrm owner claim 2>said")
    said = monitored.host.rig.home("alice") / "said"
    assert "a job cannot speak" in eventually(said.read_text, ignoring=(OSError,))


def test_a_named_owner_alone_may_claim_and_their_own_jobs_stay(monitor_host):
    monitored = monitor_host(owner="owner")
    theirs, other = monitored.guest(user="owner"), monitored.guest(user="bob")
    assert "only owner" in refused(monitored, "claim", user="bob")
    monitored.host.maxrm("owner", "claim", user="owner")
    other.told("leave", "claim")
    heard = len(theirs.lines)
    eventually(lambda: len(theirs.lines) > heard, "a heartbeat")
    assert all(verdict["action"] == "run" and verdict["own"] for verdict in theirs.verdicts)


def test_an_owner_keeps_hours_and_limits_what_is_lent(monitor_host):
    monitored = monitor_host()
    host = monitored.host
    old, new = monitored.guest(cpus=2), monitored.guest(job="8")
    host.maxrm("owner", "lend", "--cpus", "2", user="owner")
    assert "2 CPUs" in new.told("leave", "claim")["reason"]
    old.told("run")
    shown = host.maxrm("owner", "lend", "--memory", "1M", user="owner").stdout
    assert "Lends at most: 2 CPUs and 1M" in shown
    monitored.reports("absent", lend_cpus=2, lend_memory_mib=1)
    monitored.measure_again()
    old.told("leave", "memory")
    host.maxrm("owner", "hours", "mon-fri", "Sat, Sun 0-24", user="owner")
    monitored.reports("claimed", "kept by its owner", lend_cpus=2)
    (status,) = host.json("owner", "hours", "mon-fri", "9-18", "22-6", "sun", user="owner")
    assert status["lending"]["keep_hours"] == ["mon-fri 9-18", "22-6", "sun"]
    assert "'fry' is not a day" in refused(monitored, "hours", "fry", user="owner")
    assert "cannot lend 0" in refused(monitored, "lend", "--memory", "0M", user="owner")
    host.maxrm("owner", "hours", "--clear", user="owner")
    host.maxrm("owner", "lend", "--all", user="owner")
    monitored.reports("absent", lend_cpus=None, lend_memory_mib=None)


def test_one_file_opts_out_if_the_owner_made_it(monitor_host):
    monitored = monitor_host(owner="owner")
    host, guest = monitored.host, monitored.guest()
    for user, path, opts_out in (
        ("owner", OPT_OUT_FILE, True),
        ("bob", OPT_OUT_FILE, False),
        ("owner", "/home/owner/.maxrm-opt-out", True),
        ("root", "/etc/maxrm-opt-out", True),
    ):
        host.run("rm", "-f", OPT_OUT_FILE, user="root")
        host.run("touch", path, user=user)
        monitored.configure()
        monitored.reports(*(("claimed", path) if opts_out else ("absent",)))
    guest.told("leave", "claim")


def test_stored_terms_that_cannot_be_read_keep_the_host_for_its_owner(monitor_host):
    monitored = monitor_host()
    path = monitored.host.path(STATE) / "owner"
    path.write_bytes(b"scrambled")
    monitored.restart_slave()
    monitored.reports("claimed", "is damaged")
    monitored.host.maxrm("owner", "release", user="owner")
    monitored.reports("absent")
    stored.save(path, {}, version=99)
    os.chown(path, USERS["pool"], -1)
    before = path.read_bytes()
    monitored.restart_slave()
    assert "upgrade maxrm" in refused(monitored, "release", user="owner")
    assert path.read_bytes() == before


def test_a_dedicated_host_or_one_in_no_pool_says_why_it_cannot_be_claimed(monitor_host):
    monitored = monitor_host(dedicated=True)
    eventually(monitored.status)
    assert "is dedicated to the pool lab" in refused(monitored, "claim", user="owner")
    monitored.slave.terminate()
    assert monitored.slave.wait() == 0
    assert "no pool runs on this machine" in refused(monitored, "status", user="owner")


def test_guests_find_the_slave_when_another_account_has_its_socket_name(monitor_host):
    monitored = monitor_host()
    monitored.slave.kill()
    monitored.slave.wait()
    source = (
        "import socket, sys; s = socket.socket(socket.AF_UNIX); s.bind('\\0' + sys.argv[1])\n"
        "s.listen(); print('bound'); sys.stdin.read()"
    )
    name = owner.socket_name(monitored.deployment.address.pool_id)[1:]
    other = LineProcess(monitored.host, sys.executable, "-uc", source, name, user="bob")
    eventually(lambda: other.lines)
    monitored.start_slave()
    monitored.guest().told("run")


def test_bad_or_newer_messages_end_one_link_and_harm_no_other(monitor_host):
    monitored = monitor_host()
    guest = monitored.guest()
    name = owner.socket_name(monitored.deployment.address.pool_id)
    for junk in (b"\xff" * 8, b"\0\0\0\2hi"):
        with monitored.host.network(), socket.socket(socket.AF_UNIX) as link:
            link.connect(name)
            link.sendall(junk)
            assert link.recv(1) == b""
    with monitored.host.network(), owner.dial(name) as link, pytest.raises(NewerFormat):
        owner.ask(link, owner.Claim(version=owner.VERSION + 1))
    assert [each.state for each in monitored.status().guests] == ["running"]
    guest.close()
    eventually(lambda: not monitored.status().guests)
