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


def refused(station, *words, user):
    done = station.host.maxrm("owner", *words, user=user, check=False)
    assert done.returncode and "Traceback" not in done.stderr
    return done.stderr


def test_a_claim_empties_the_host_outlives_the_slave_and_is_not_a_strangers_to_end(make_station):
    station = make_station()
    host, guest = station.host, station.guest()
    (status,) = host.json("owner", "status", user="owner")
    assert (status["pool"], status["account"], status["state"]) == ("lab", "pool", "absent")
    assert [(g["job"], g["user"], g["state"]) for g in status["guests"]] == [
        ("7", "alice", "running")
    ]
    shown = host.maxrm("owner", "claim", user="owner").stdout
    assert "claimed by owner" in shown and "leaving" in shown
    guest.told("leave", "claim")
    station.reports("claimed")
    station.restart_slave()
    host.maxrm("owner", "claim", "--for", "1s", user="bob")
    assert "owner claimed this host" in refused(station, "release", user="bob")
    assert (station.status().claimed_by, station.status().claim_ends_at) == ("owner", None)
    host.maxrm("owner", "release", user="owner")
    station.reports("absent")


def test_a_claim_for_a_while_ends_by_itself(make_station):
    station = make_station()
    guest = station.guest()
    (status,) = station.host.json("owner", "claim", "--for", "1s", user="owner")
    assert status["state"] == "claimed" and "T" in status["claim_ends_at"]
    eventually(lambda: any(verdict["action"] == "leave" for verdict in guest.verdicts))
    guest.told("run")


def test_a_job_cannot_claim_its_host(make_station):
    station = make_station()
    station.guest("sh", "-c", "sleep 0.2; maxrm owner claim 2>said")
    said = station.host.rig.home("alice") / "said"
    assert "a job cannot speak" in eventually(said.read_text, ignoring=(OSError,))


def test_a_named_owner_alone_may_claim_and_their_own_jobs_stay(make_station):
    station = make_station(owner="owner")
    theirs, other = station.guest(user="owner"), station.guest(user="bob")
    assert "only owner" in refused(station, "claim", user="bob")
    station.host.maxrm("owner", "claim", user="owner")
    other.told("leave", "claim")
    heard = len(theirs.lines)
    eventually(lambda: len(theirs.lines) > heard, "a heartbeat")
    assert all(verdict["action"] == "run" and verdict["own"] for verdict in theirs.verdicts)


def test_an_owner_keeps_hours_and_limits_what_is_lent(make_station):
    station = make_station()
    host = station.host
    old, new = station.guest(cpus=2), station.guest(job="8")
    host.maxrm("owner", "lend", "--cpus", "2", user="owner")
    assert "2 CPUs" in new.told("leave", "claim")["reason"]
    old.told("run")
    shown = host.maxrm("owner", "lend", "--memory", "1M", user="owner").stdout
    assert "Lends at most: 2 CPUs and 1M" in shown
    station.reports("absent", lend_cpus=2, lend_memory_mib=1)
    station.measure_again()
    old.told("leave", "memory")
    host.maxrm("owner", "hours", "mon-fri", "Sat, Sun 0-24", user="owner")
    station.reports("claimed", "kept by its owner", lend_cpus=2)
    (status,) = host.json("owner", "hours", "mon-fri", "9-18", "22-6", "sun", user="owner")
    assert status["lending"]["keep_hours"] == ["mon-fri 9-18", "22-6", "sun"]
    assert "'fry' is not a day" in refused(station, "hours", "fry", user="owner")
    assert "cannot lend 0" in refused(station, "lend", "--memory", "0M", user="owner")
    host.maxrm("owner", "hours", "--clear", user="owner")
    host.maxrm("owner", "lend", "--all", user="owner")
    station.reports("absent", lend_cpus=None, lend_memory_mib=None)


def test_one_file_opts_out_if_the_owner_made_it(make_station):
    station = make_station(owner="owner")
    host, guest = station.host, station.guest()
    for user, path, opts_out in (
        ("owner", OPT_OUT_FILE, True),
        ("bob", OPT_OUT_FILE, False),
        ("owner", "/home/owner/.maxrm-opt-out", True),
        ("root", "/etc/maxrm-opt-out", True),
    ):
        host.run("rm", "-f", OPT_OUT_FILE, user="root")
        host.run("touch", path, user=user)
        station.configure()
        station.reports(*(("claimed", path) if opts_out else ("absent",)))
    guest.told("leave", "claim")


def test_stored_terms_that_cannot_be_read_keep_the_host_for_its_owner(make_station):
    station = make_station()
    path = station.host.path(STATE) / "owner"
    path.write_bytes(b"scrambled")
    station.restart_slave()
    station.reports("claimed", "is damaged")
    station.host.maxrm("owner", "release", user="owner")
    station.reports("absent")
    stored.save(path, {}, version=99)
    os.chown(path, USERS["pool"], -1)
    before = path.read_bytes()
    station.restart_slave()
    assert "upgrade maxrm" in refused(station, "release", user="owner")
    assert path.read_bytes() == before


def test_a_dedicated_host_or_one_in_no_pool_says_why_it_cannot_be_claimed(make_station):
    station = make_station(dedicated=True)
    eventually(station.status)
    assert "is dedicated to the pool lab" in refused(station, "claim", user="owner")
    station.slave.terminate()
    assert station.slave.wait() == 0
    assert "no pool runs on this machine" in refused(station, "status", user="owner")


def test_guests_find_the_slave_when_another_account_has_its_socket_name(make_station):
    station = make_station()
    station.slave.kill()
    station.slave.wait()
    source = (
        "import socket, sys; s = socket.socket(socket.AF_UNIX); s.bind('\\0' + sys.argv[1])\n"
        "s.listen(); print('bound'); sys.stdin.read()"
    )
    name = owner.socket_name(station.deployment.address.pool_id)[1:]
    other = LineProcess(station.host, sys.executable, "-uc", source, name, user="bob")
    eventually(lambda: other.lines)
    station.start_slave()
    station.guest().told("run")


def test_bad_or_newer_messages_end_one_link_and_harm_no_other(make_station):
    station = make_station()
    guest = station.guest()
    name = owner.socket_name(station.deployment.address.pool_id)
    for junk in (b"\xff" * 8, b"\0\0\0\2hi"):
        with station.host.network(), socket.socket(socket.AF_UNIX) as link:
            link.connect(name)
            link.sendall(junk)
            assert link.recv(1) == b""
    with station.host.network(), owner.dial(name) as link, pytest.raises(NewerFormat):
        owner.ask(link, owner.Claim(version=owner.VERSION + 1))
    assert [each.state for each in station.status().guests] == ["running"]
    guest.close()
    eventually(lambda: not station.status().guests)
