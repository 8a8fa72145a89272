import os
import select
import signal
import subprocess
import sys
import time

import psutil
import pytest

from maxrm.client.jobs import launcher_channel
from maxrm.launch.links import RunnerLinks
from maxrm.launch.transport import runner_command
from maxrm.wire.channels.blocking import ChannelBroken, Declined
from maxrm.wire.messages import launcher, link, orders
from maxrm.wire.messages.streams import NO_SUCH_ATTEMPT, Range, ReadRange
from maxrm.wire.transport.frames import frame
from maxrm.wire.transport.loop import Loop
from maxrm.wire.transport.sockets import new_key_pair
from tests.launch.bench import Bench
from tests.rig import eventually

KEY, OTHERS_KEY = new_key_pair(), new_key_pair()


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    folder = tmp_path_factory.mktemp("launcher")
    bench = Bench(folder, state_root=str(folder)).start()
    bench.send(launcher.Admit({KEY.public: "me", OTHERS_KEY.public: "mallory"}))
    assert isinstance(bench.connect("me", "here"), orders.Roster)
    yield bench
    bench.close()
    *python, pool_id, root = runner_command(bench.deployment)
    subprocess.run([*python, "--stop", pool_id, root], check=True)


def read(bench, key, path):
    talk = bench.call(key, "here", link.Files()).conversation()
    talk.send(ReadRange(str(path), 1, 3))
    return talk.receive(Range)


def test_an_order_reaches_the_runner_and_its_outcome_comes_back(bench):
    assert bench.run("me", "here", "1", "sh", "-c", "exit 255").exit_code == 255


def test_a_client_reads_a_range_through_its_own_runner(bench, tmp_path):
    (tmp_path / "log").write_bytes(b"abcdef")
    assert read(bench, KEY, tmp_path / "log") == Range(b"bcd", 6)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(Declined, match="regular file"):
        read(bench, KEY, tmp_path / "pipe")


def test_a_key_reaches_only_the_runners_of_its_own_user(bench, tmp_path):
    (tmp_path / "log").write_bytes(b"secret")
    with pytest.raises(ChannelBroken, match="mallory@here"):
        read(bench, OTHERS_KEY, tmp_path / "log")


def test_an_unknown_key_gets_no_answer(bench, tmp_path, monkeypatch):
    monkeypatch.setattr(launcher_channel, "_SILENCE_S", 1.0)
    (tmp_path / "log").write_bytes(b"secret")
    with pytest.raises(ChannelBroken, match="does not answer"):
        read(bench, new_key_pair(), tmp_path / "log")


def test_a_terminal_of_an_attempt_that_is_not_there_is_refused(bench):
    with pytest.raises(ChannelBroken, match=NO_SUCH_ATTEMPT):
        bench.call(KEY, "here", link.Terminal("77", 1)).conversation().receive(object)


def test_copying_an_image_that_is_gone_is_answered_with_the_reason(bench):
    image = orders.Image(id="gone", job="1", size_mib=1, made_at=0, ran_s=0)
    bench.send(launcher.CopyImage("me", image, "here", "here"))
    copied = bench.take(lambda message: isinstance(message, launcher.ImageCopied))
    assert "no longer on this host" in copied.problem and copied.kind == "image_missing"


def test_a_dead_launcher_shows_as_the_end_of_its_messages(tmp_path):
    bench = Bench(tmp_path).start()
    os.kill(bench.process.pid, signal.SIGKILL)
    select.select([bench.process], [], [], 60)
    bench.send(launcher.Connect("me", "here"))
    with pytest.raises(EOFError):
        bench.process.receive()
    bench.close()


def test_the_launcher_survives_an_early_reload_and_dies_with_its_scheduler(tmp_path):
    Bench(tmp_path)
    source = """
import select, sys
from maxrm.launch.process import LauncherProcess
from maxrm.wire.messages.launcher import Connect
launcher = LauncherProcess(sys.argv[1], 1)
launcher.reload()
launcher.send([Connect("nobody", "here")])
select.select([launcher], [], [])
assert launcher.receive()
print(launcher.pid, flush=True)
sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", source, tmp_path], **pipes) as scheduler:
        child = psutil.Process(int(scheduler.stdout.readline()))
        scheduler.kill()

    def gone():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(gone, "the launcher to end")


class Line:
    ping_timeout_s, backlog = 9.0, 0

    def __init__(self):
        self.sent = b""

    def send(self, data):
        self.sent += data

    def close(self):
        pass


@pytest.fixture
def scripted():
    told, line = [], Line()
    return (
        RunnerLinks(Loop(), lambda *_: line, told.append, None).get_or_open("me", "ws1"),
        line,
        told,
    )


def test_a_greeting_cut_anywhere_is_found_after_any_chatter(scripted):
    connection, line, told = scripted
    for byte in b"maxrm-runner 7\n\xff" * 400 + link.GREETING + frame(orders.Roster(5.0)):
        assert not line.sent
        connection.received(bytes([byte]))
    assert told == [launcher.Reported("me", "ws1", orders.Roster(5.0))]


def test_a_runner_of_another_version_is_refused_with_the_remedy(scripted):
    connection, _, told = scripted
    connection.received(link.GREETING.replace(b"1", b"2") + frame(orders.Roster(5.0)))
    assert [type(message) for message in told] == [launcher.LinkDown]
    assert "install the same release" in told[0].reason


def test_an_idle_runners_goodbye_is_no_failure(scripted):
    connection, _, told = scripted
    connection.received(link.GREETING + frame(orders.Roster(5.0)) + frame(link.Goodbye()))
    connection.ended("")
    assert told[1:] == [launcher.LinkDown("me", "ws1", "")]


def test_a_quiet_runner_is_pinged_and_a_silent_one_dropped(scripted):
    connection, line, told = scripted
    connection.received(link.GREETING + frame(orders.Roster(5.0)))
    connection.check(time.monotonic() + 100)
    assert line.sent == frame(link.Ping()) and connection.open
    connection.check(time.monotonic() + 110)
    assert "stopped answering" in told[-1].reason
