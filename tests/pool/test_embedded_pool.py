import os
import subprocess
import sys
from pathlib import Path

from tests.rig import Embedded, eventually

SHIPPED = Path(__file__).parents[2] / "resources.xml"
OPEN = "from maxrm.client.pools import open_pool; print(open_pool(None).address.pool_id)"


def test_twenty_first_commands_make_one_pool_that_keeps_nothing_of_theirs(embedded):
    reader, writer = os.pipe()
    racers = [
        embedded.spawn(
            *(sys.executable, "-c", OPEN),
            stdout=subprocess.PIPE,
            pass_fds=[writer],
            env={"SSH_AUTH_SOCK": "/nonexistent"},
        )
        for _ in range(20)
    ]
    os.close(writer)
    assert len({racer.communicate()[0] for racer in racers}) == 1
    assert [racer.returncode for racer in racers] == [0] * 20
    with open(reader, "rb") as inherited:
        assert inherited.read() == b""
    assert embedded.json("status")["embedded"]
    assert len(embedded.processes("maxrm.pool.keeper")) == 1
    for process in embedded.processes("maxrm.pool.keeper") + embedded.processes("maxrm.scheduler"):
        assert (process.cwd(), process.terminal()) == ("/", None)
        assert os.getsid(process.pid) != os.getsid(0)
        assert "SSH_AUTH_SOCK" not in process.environ()
    assert not [link for process in embedded.processes() for link in process.net_connections()]


def test_it_comes_back_with_its_history_after_down_and_after_a_crash(embedded):
    job = embedded.submit("--", "true")
    embedded.maxrm("wait", job)
    embedded.submit("--", "sleep", "600")
    eventually(lambda: embedded.processes("sleep 600"))
    embedded.maxrm("down")
    status = embedded.maxrm("status", check=False)
    assert (status.returncode, status.stdout, "local is down" in status.stderr) == (1, "", True)
    eventually(lambda: not embedded.processes(), "every process to end", timeout=10)
    assert embedded.job(job)["state"] == "completed"
    for process in embedded.processes("maxrm.pool.keeper") + embedded.processes("maxrm.scheduler"):
        process.kill()
    assert embedded.job(job)["state"] == "completed"


def test_another_home_is_another_pool(embedded):
    with Embedded() as other:
        assert other.python(OPEN) != embedded.python(OPEN)


def test_hosts_that_share_a_home_each_have_their_own(make_rig):
    assert len({host.python(OPEN) for host in make_rig("ws1", "ws2")}) == 2


def test_down_with_no_pool_does_nothing(embedded):
    assert embedded.maxrm("down").stdout == "No pool was running.\n"
    assert not list(embedded.home.iterdir())


def test_a_pool_that_is_not_known_is_named(embedded):
    refusal = embedded.maxrm("status", env={"MAXRM_POOL": "lab"}, check=False)
    assert refusal.returncode == 1
    assert "no pool called lab" in refusal.stderr


def test_the_shipped_pool_file_works_with_no_sshd_and_can_grow(make_rig):
    rig = make_rig("ws1", "ws2")
    ws1, keys = rig["ws1"], rig.home() / ".ssh/authorized_keys"
    before = keys.read_text()
    ws1.kill("sshd")
    rig.write("resources.xml", SHIPPED.read_text())
    assert "Pool lab is up on 1 host" in ws1.maxrm("up").stdout
    assert ws1.maxrm("run", "--", "hostname").stdout == "ws1\n"
    assert keys.read_text() == before
    rig.write("resources.xml", SHIPPED.read_text().replace("</pool>", '<a hostname="ws2"/></pool>'))
    ws1.maxrm("up")
    assert ws1.maxrm("run", "--host", "ws2", "--", "hostname").stdout == "ws2\n"
    assert [host["name"] for host in ws1.json("hosts")] == ["ws1", "ws2"]
    assert len(ws1.json("jobs", "--all")) == 2


def test_a_full_disk_at_the_first_command_is_named_and_room_mends_it(make_rig):
    ws1, env = make_rig("ws1")["ws1"], {"MAXRM_STATE_DIR": "/var/tmp/small"}
    ws1.small_disk("/var/tmp/small")
    with ws1.full("/var/tmp/small"):
        refusal = ws1.maxrm("submit", "--", "true", env=env, check=False)
    assert (refusal.returncode, refusal.stdout) == (1, "")
    assert "make room" in refusal.stderr
    ws1.maxrm("run", "--", "true", env=env)


def test_an_up_that_starts_nothing_leaves_the_default_alone_and_can_be_corrected(embedded):
    def up(folder):
        text = f'<pool name="lab"><state dir="{folder}"/><host hostname="localhost"/></pool>'
        (embedded.folder / "resources.xml").write_text(text)
        return embedded.maxrm("up", check=False)

    assert "cannot make the state folder" in up("/proc/nowhere").stderr
    assert embedded.maxrm("down").stdout == "No pool was running.\n"
    assert up(embedded.state).returncode == 0
    assert embedded.json("status")["pool"] == "lab"
