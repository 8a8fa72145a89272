"""What cannot be saved or restored is refused with the reason, and harms nothing."""

import os
import socket
import subprocess

import pytest

from maxrm.migrate import blockers
from maxrm.migrate.inventory import Inventory
from maxrm.system.linux.proc import Descriptor

WAIT = "print('ready'); input(); print('done')"


def goes_on_unharmed(user, job):
    assert set(job.call("states")) == {"T"}
    assert job.finish() == 0
    assert user.log.endswith("ready\ndone\n")
    assert not list(user.images.glob("*")) + list(user.images.glob(".*"))


@pytest.mark.parametrize(
    ("setup", "reason"),
    [
        ("libc.prctl(4, 0, 0, 0, 0)", "forbids reading its memory; start it outside"),
        ("libc.syscall(425, 8, ctypes.create_string_buffer(120))", "it uses io_uring, which"),
        ("libc.msgsnd(libc.msgget(0, 0o600), b'\\1' + bytes(8), 1, 0)", "message queue"),
        ("libc.unshare(0x10000000)", "runs in a container"),
        (
            "libc.prctl(38, 1, 0, 0, 0); rule = ctypes.create_string_buffer(b'\\6' + bytes(5) + "
            "b'\\xff\\x7f'); libc.prctl(22, 2, (ctypes.c_long * 2)(1, ctypes.addressof(rule)))",
            "confined itself with seccomp",
        ),
        (
            "f = open('gone', 'w'); libc.inotify_add_watch(libc.inotify_init(), b'gone', 2); "
            "os.unlink('gone')",
            "it watches a file (inotify) that is deleted",
        ),
    ],
)
def test_what_cannot_move_is_named_while_the_job_runs_and_when_it_is_refused(user, setup, reason):
    job = user.python(f"import ctypes, os; libc = ctypes.CDLL(None); {setup}; {WAIT}")
    (foretold,), _ = job.call("examine")
    assert reason in foretold
    assert job.refusal() == foretold
    goes_on_unharmed(user, job)


def test_a_program_that_only_loads_the_x11_library_is_not_said_to_have_a_display(user):
    with socket.create_server(("127.0.0.1", 0)) as server:
        host, port = server.getsockname()
        connect = f"s = socket.create_connection(({host!r}, {port}))"
        job = user.python(f"import ctypes, socket; ctypes.CDLL('libX11.so.6'); {connect}; {WAIT}")
        assert job.call("examine") == [[], [f"{host}:{port}"]]


def test_an_x11_client_is_named(user):
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "64x64x8"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            user.environment["DISPLAY"] = ":" + server.stdout.readline().strip()
            job = user.python(f"import ctypes; ctypes.CDLL('libX11.so.6').XOpenDisplay(0); {WAIT}")
            assert "connected to a display (X11)" in job.refusal()
            goes_on_unharmed(user, job)
        finally:
            server.terminate()


def test_a_gpu_is_named():
    def found(path):
        held = Inventory([], [Descriptor(1001, 5, path)], [], [])
        return list(blockers.devices(None, held, None))

    assert "uses a GPU (/dev/nvidia0)" in found("/dev/nvidia0")[0]
    assert "has the device /dev/ttyUSB0 open" in found("/dev/ttyUSB0")[0]
    assert found("/dev/null") == found("/dev/shm/a") == found("/dev/pts/3") == []


def test_a_missing_criu_is_named(user):
    user.environment["MAXRM_CRIU"] = ""
    job = user.python(WAIT)
    assert job.refusal() == "CRIU is not installed on this host"
    goes_on_unharmed(user, job)


def test_an_image_over_the_cap_is_refused_and_the_last_good_one_kept(user):
    job = user.python(f"data = b'x' * (30 << 20); {WAIT}")
    assert 30 < job.dump("one", cap_mib=50) < 50
    assert "over the pool's cap of 50 MiB" in job.refusal("two", cap_mib=50)
    assert os.listdir(user.images) == ["one"]
    assert user.restore("one").finish() == 0


@pytest.mark.parametrize(
    "ballast",
    [
        "data = b'x' * (40 << 20)",
        # Not counted beforehand, so that the disk fills under CRIU itself.
        "import tempfile; f = tempfile.TemporaryFile(dir='.'); f.write(b'x' * (40 << 20))",
    ],
)
def test_a_full_disk_is_named(user, root, ballast):
    user.images.mkdir()
    mount = 'mount -t tmpfs -o size=32m,mode=777 tmpfs images && exec "$@"'
    job = user.python(f"{ballast}; {WAIT}", prefix=["unshare", "-m", "sh", "-c", mount, "sh"])
    assert "the disk that holds checkpoints is full" in job.refusal()
    assert os.listdir(f"/proc/{job.process.pid}/root{user.images}") == []
    goes_on_unharmed(user, job)


@pytest.mark.parametrize("part", ["pages-*", "core-*", "manifest"])
def test_four_changed_bytes_are_noticed(user, part):
    user.python(WAIT).dump()
    (path,) = (user.images / "one").glob(part)
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(b"\x01\x02\x03\x04")
    assert "the checkpoint is damaged" in user.refusal()


def test_images_are_private(user):
    user.python(WAIT).dump()
    paths = [user.images, *user.images.rglob("*")]
    assert len(paths) > 10
    assert {path.stat().st_mode & 0o077 for path in paths} == {0}


def test_logs_are_rolled_back_so_that_no_line_repeats(user):
    job = user.python(WAIT, ready="ready\n")  # unbuffered, the line is two writes
    job.dump()
    job.finish()
    again = user.restore()
    assert user.log == "ready\n"
    assert again.finish() == 0
    assert user.log == "ready\ndone\n"


def test_an_image_is_refused_once_the_job_has_overwritten_its_own_file(user):
    user.write("results", "0000")
    job = user.python(f"f = open('results', 'r+'); {WAIT}; f.write('1'); f.close()")
    job.dump()
    job.finish()
    assert f"{user.folder}/results has changed since the checkpoint" in user.refusal()
    assert (user.folder / "results").read_text() == "1000"
    assert user.log == "ready\ndone\n"


def test_a_big_file_changed_in_place_is_noticed_by_its_date(user):
    job = user.python(f"f = open('big', 'w'); f.truncate(1 << 30); {WAIT}; f.write('1'); f.close()")
    job.dump()
    job.finish()
    assert "big has changed since the checkpoint" in user.refusal()


def test_an_equal_copy_of_a_file_will_do_and_a_missing_one_is_named(user):
    user.write("input", "abcdef")
    job = user.python(f"f = open('input', 'rb', 0); f.read(2); {WAIT}; print(f.read())")
    job.dump()
    (user.folder / "input").unlink()
    assert user.refusal() == f"{user.folder}/input, which the job uses, is not on this host"
    user.write("input", "abcdef")
    assert user.restore().finish() == 0
    assert user.log.endswith("b'cdef'\n")


@pytest.mark.parametrize("lock", ["flock", "lockf"])
def test_a_lock_is_restored_but_never_waited_for(user, lock):
    job = user.python(f"import fcntl; f = open('db', 'w'); fcntl.{lock}(f, fcntl.LOCK_EX); {WAIT}")
    job.dump()
    assert "needs its lock on" in user.refusal()
    job.end()
    user.restore()
    assert "needs its lock on" in user.refusal()


def test_another_user_id_is_named(user, root):
    user.python(WAIT).dump()
    assert "another user or group id" in user.refusal(uid=0)
