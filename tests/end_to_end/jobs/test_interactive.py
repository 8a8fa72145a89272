"""`maxrm run` and `maxrm logs` across hosts."""

import subprocess
import sys

import pytest

from tests.launch.terminal import Terminal
from tests.rig import eventually

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


@pytest.fixture(scope="module")
def lab(pool):
    pool.join("alice")
    pool.join("bob")
    return pool


@pytest.fixture(scope="module", autouse=True)
def deserted(lab):
    """A job whose client was killed. It is made first, so that its grace passes meanwhile."""
    words = ["run", "--host", "ws3", "--shell", "echo $MAXRM_JOB_ID; exec sleep 6543"]
    client = lab.spawn("maxrm", *words, user="bob", stdout=subprocess.PIPE)
    job = client.stdout.readline().decode().strip()
    client.kill()
    return job


def test_a_command_runs_on_another_host_as_its_user(lab):
    line = "echo $(id -un)@$(hostname); cat; exit 255"
    done = lab.maxrm("run", "--host", "ws2", "--shell", line, user="alice", input="in", check=False)
    assert (done.returncode, done.stdout, done.stderr) == (255, "alice@ws2\nin", "")


def test_50_mb_on_both_streams_at_once_cross_ssh(lab):
    line = "head -c 50000000 /dev/zero >&2 & head -c 50000000 /dev/zero; wait"
    done = lab.maxrm("run", "--host", "ws2", "--shell", line, user="alice", text=False)
    assert done.stdout == done.stderr == bytes(50_000_000)


def test_a_python_prompt_keeps_its_variables_and_ctrl_c_across_a_move(lab):
    words = ["maxrm", "run", "--movable", "--exclude", "ws1", "--", sys.executable, "-q"]
    with Terminal(lab, *words, user="alice") as terminal:
        terminal.expect(">>> ")
        terminal.type("x = 6 * 7\r")
        terminal.expect(">>> ")
        before = lab.job("last", user="alice")
        lab.maxrm("migrate", before["id"], user="alice")
        after = lab.job(before["id"], user="alice")["host"]
        assert after != before["host"]
        terminal.expect(f"moved to {after}\r\n")
        terminal.type("print('x is', x); import time; time.sleep(600)\r")
        terminal.expect("x is 42")
        terminal.type("\x03")
        terminal.expect("KeyboardInterrupt")
        terminal.expect(">>> ")
        terminal.type("exit(5)\r")
        assert terminal.status() == 5


def test_unread_input_and_unwritten_output_follow_two_moves(lab):
    data = b"".join(b"%d\n" % n for n in range(500_000))
    source = lab.rig.write("numbers", data, user="alice")
    line = f"exec maxrm run --movable -- cat < {source}"
    client = lab.spawn(
        "sh", "-c", line, user="alice", stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    output = client.stdout.read(1000)
    for _ in range(2):
        lab.maxrm("migrate", "last", user="alice")
        output += client.stdout.read(1_300_000)
    output += client.stdout.read()
    assert client.wait(60) == 0
    assert output == data
    assert client.stderr.read().count(b"moved to") == 2


def test_an_xterm_elsewhere_draws_on_a_display_that_needs_a_cookie(lab):
    here = lab.rig["ws1"]
    env = {"DISPLAY": ":7", "XAUTHORITY": "/tmp/cookies"}
    here.run("xauth", "add", ":7", ".", "5a" * 16, user="alice", env=env)
    server = here.spawn("Xvfb", ":7", "-auth", "/tmp/cookies", "-noreset", user="alice")
    try:
        ask = ["xdotool", "getmouselocation"]
        eventually(lambda: here.run(*ask, user="alice", env=env), "Xvfb")
        line = "echo $DISPLAY > display; until test -e seen; do sleep 0.05; done"
        words = ["xterm", "--host", "ws2", "--", "-T", "afar", "-e", "sh", "-c", line]
        client = lab.spawn("maxrm", *words, user="alice", env=env)
        search = ["xdotool", "search", "--name", "afar"]
        eventually(lambda: here.run(*search, user="alice", env=env), "the window")
        named = lab.rig.home("alice") / "display"
        there = {"DISPLAY": eventually(lambda: named.exists() and named.read_text().strip(), "it")}
        assert lab.rig["ws2"].run(*ask, user="bob", env=there, check=False).returncode
        lab.rig["ws2"].run(*ask, user="alice", env=there)
        lab.rig.write("seen", "", user="alice")
        assert client.wait(60) == 0
    finally:
        server.kill()


def test_logs_need_no_shared_folder_and_are_hidden_from_others(lab):
    line = "printf 'a\\0b'; until test -e /tmp/go; do sleep 0.05; done; echo c"
    job = lab.submit("--host", "ws2", "--chdir", "/tmp", "--shell", line, user="alice")
    follower = lab.spawn("maxrm", "logs", "-f", job, user="alice", stdout=subprocess.PIPE)
    assert follower.stdout.read(3) == b"a\0b"
    lab.rig["ws1"].kill("maxrm.launch")
    lab.rig["ws2"].run("touch", "/tmp/go")
    assert follower.communicate(timeout=60)[0] == b"c\n"
    assert not list(lab.rig["ws1"].path("/tmp").glob("maxrm-*.out"))
    refused = lab.maxrm("logs", job, user="bob", check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "alice" in refused.stderr


def test_a_job_ends_when_its_client_is_gone_for_good(lab, deserted):
    job = lab.job_in(deserted, "failed", "cancelled", user="bob")
    assert job["attempts"][-1]["outcome"] == "abandoned"
    assert not lab.rig["ws3"].processes("sleep 6543")
