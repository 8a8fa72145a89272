"""What cannot be saved or restored is refused with the reason, and harms nothing."""

import os
import shutil
import socket
import subprocess

import pytest

from maxrm.migrate import reasons
from maxrm.migrate.processes import Descriptor, Holdings

WAIT = "print('ready'); input(); print('done')"


def goes_on_unharmed(desk, job):
    assert set(job.call("states")) == {"T"}
    assert job.finish() == 0
    assert desk.log.endswith("ready\ndone\n")
    assert not list(desk.images.glob("*")) + list(desk.images.glob(".*"))


def test_a_process_that_outlived_its_parent_is_not_left_behind(desk):
    job = desk.start("sh", "-c", "(setsid sleep 600 &); echo ready; read x; echo done")
    assert "has outlived its parent" in job.refusal()
    goes_on_unharmed(desk, job)


@pytest.mark.parametrize(
    ("setup", "reason"),
    [
        ("f = libc.inotify_init(); libc.inotify_add_watch(f, b'.', 2)", "inotify"),
        ("libc.prctl(4, 0, 0, 0, 0)", "forbids reading its memory"),
        ("f = os.memfd_create('x'); os.write(f, b'1'); m = mmap.mmap(f, 1)", "memory file"),
    ],
)
def test_what_only_root_could_move_is_named(desk, setup, reason):
    job = desk.python(f"import ctypes, mmap, os; libc = ctypes.CDLL(None); {setup}; {WAIT}")
    assert reason in job.refusal()
    goes_on_unharmed(desk, job)


def test_a_tcp_connection_is_named(desk):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        job = desk.python(f"import socket; s = socket.create_connection({address}); {WAIT}")
        assert job.refusal() == f"it has a network socket open (TCP, to port {address[1]})"
        goes_on_unharmed(desk, job)


def test_a_socket_to_another_program_is_named(desk):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(desk.folder / "s"))
        server.listen()
        (desk.folder / "s").chmod(0o777)
        job = desk.python(f"import socket; s = socket.socket(1); s.connect('s'); {WAIT}")
        with server.accept()[0]:
            assert job.refusal() == "it has a socket open to another program on this host"
            goes_on_unharmed(desk, job)


def test_an_x11_client_is_named(desk):
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "64x64x8"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            desk.environment["DISPLAY"] = ":" + server.stdout.readline().strip()
            job = desk.python(f"import ctypes; ctypes.CDLL('libX11.so.6').XOpenDisplay(0); {WAIT}")
            assert "connected to a display (X11)" in job.refusal()
            goes_on_unharmed(desk, job)
        finally:
            server.terminate()


def test_a_gpu_is_named():
    held = Holdings([Descriptor("/proc/1001/fd/5", "/dev/nvidia0")], [])
    assert "uses a GPU (/dev/nvidia0)" in reasons.obstacle(held)
    assert reasons.obstacle(Holdings([Descriptor("/proc/1001/fd/0", "/dev/null")], [])) is None


def test_a_missing_criu_is_named(desk):
    desk.environment["MAXRM_CRIU"] = ""
    job = desk.python(WAIT)
    assert job.refusal() == "CRIU is not installed on this host"
    goes_on_unharmed(desk, job)


def test_an_image_over_the_cap_is_refused_and_the_last_good_one_kept(desk):
    job = desk.python(f"data = b'x' * (30 << 20); {WAIT}")
    assert 30 < job.dump("one", cap_mib=50) < 50
    assert "over the pool's cap of 50 MiB" in job.refusal("two", cap_mib=50)
    assert os.listdir(desk.images) == ["one"]
    assert desk.restore("one").finish() == 0


@pytest.mark.parametrize(
    "ballast",
    [
        "data = b'x' * (40 << 20)",
        # Not counted beforehand, so that the disk fills under CRIU itself.
        "import tempfile; f = tempfile.TemporaryFile(dir='.'); f.write(b'x' * (40 << 20))",
    ],
)
def test_a_full_disk_is_named(desk, root, ballast):
    desk.images.mkdir()
    mount = 'mount -t tmpfs -o size=32m,mode=777 tmpfs images && exec "$@"'
    job = desk.python(f"{ballast}; {WAIT}", prefix=["unshare", "-m", "sh", "-c", mount, "sh"])
    assert "the disk that holds checkpoints is full" in job.refusal()
    assert os.listdir(f"/proc/{job.process.pid}/root{desk.images}") == []
    goes_on_unharmed(desk, job)


@pytest.mark.parametrize("part", ["pages-*", "core-*", "manifest"])
def test_four_changed_bytes_are_noticed(desk, part):
    desk.python(WAIT).dump()
    (path,) = (desk.images / "one").glob(part)
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(b"\x01\x02\x03\x04")
    assert "the checkpoint is damaged" in desk.refusal()


def test_images_are_private(desk):
    desk.python(WAIT).dump()
    paths = [desk.images, *desk.images.rglob("*")]
    assert len(paths) > 10
    assert {path.stat().st_mode & 0o077 for path in paths} == {0}


def test_logs_are_rolled_back_so_that_no_line_repeats(desk):
    job = desk.python(WAIT)
    job.dump()
    job.finish()
    again = desk.restore()
    assert desk.log == "ready\n"
    assert again.finish() == 0
    assert desk.log == "ready\ndone\n"


@pytest.mark.parametrize("mode", ["a", "w", "r+"])
def test_an_image_is_refused_once_the_job_has_written_more_to_its_own_file(desk, mode):
    desk.write("results", "0000")
    job = desk.python(f"f = open('results', {mode!r}); {WAIT}; f.write('1'); f.close()")
    job.dump()
    job.finish()
    written = (desk.folder / "results").read_text()
    assert f"{desk.folder}/results has changed since the checkpoint" in desk.refusal()
    assert (desk.folder / "results").read_text() == written
    assert desk.log == "ready\ndone\n"


def test_a_big_file_changed_in_place_is_noticed_by_its_date(desk):
    job = desk.python(f"f = open('big', 'w'); f.truncate(1 << 30); {WAIT}; f.write('1'); f.close()")
    job.dump()
    job.finish()
    assert "big has changed since the checkpoint" in desk.refusal()


def test_an_equal_copy_of_a_file_will_do_and_a_missing_one_is_named(desk):
    desk.write("input", "abcdef")
    job = desk.python(f"f = open('input', 'rb', 0); f.read(2); {WAIT}; print(f.read())")
    job.dump()
    (desk.folder / "input").unlink()
    assert desk.refusal() == f"{desk.folder}/input, which the job uses, is not on this host"
    desk.write("input", "abcdef")
    assert desk.restore().finish() == 0
    assert desk.log.endswith("b'cdef'\n")


@pytest.mark.parametrize("same_size", [True, False])
def test_another_libc_is_named(desk, same_size):
    with open("/proc/self/maps") as maps:
        libc = next(line.split()[-1] for line in maps if "/libc.so" in line)
    copy = desk.folder / "libc.so.6"
    shutil.copy(libc, copy)
    job = desk.start("env", f"LD_LIBRARY_PATH={desk.folder}", "sh", "-c", "echo ready; read x")
    job.dump()
    job.end()
    data = bytearray(copy.read_bytes())
    data[data.index(b"\x03\0\0\0GNU\0") + 8] ^= 1  # the build id
    copy.write_bytes(data if same_size else data + b"\0")
    assert "this host has another libc" in desk.refusal()


@pytest.mark.parametrize("lock", ["flock", "lockf"])
def test_a_lock_is_restored_but_never_waited_for(desk, lock):
    job = desk.python(f"import fcntl; f = open('db', 'w'); fcntl.{lock}(f, fcntl.LOCK_EX); {WAIT}")
    job.dump()
    assert "needs its lock on" in desk.refusal()
    job.end()
    desk.restore()
    assert "needs its lock on" in desk.refusal()


def test_another_user_id_is_named(desk, root):
    desk.python(WAIT).dump()
    assert "another user or group id" in desk.refusal(uid=0)
