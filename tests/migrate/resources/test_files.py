"""Temporary files, programs and libraries travel with a job, and its own logs are rolled back."""

import os
import shutil
import socket
import time
from pathlib import Path

import pytest

from maxrm.migrate.resources.append_watcher import read_evidence
from tests.migrate.conftest import UID
from tests.rig import eventually

pytestmark = pytest.mark.usefixtures("root")  # to give each host folders of its own


def put(path, text, uid=UID):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    for each in (path, path.parent)[: 1 + (path.parent.name not in ("tmp", "shm"))]:
        os.chown(each, uid, uid)
    time.sleep(0.05)  # so that it is older than a job that starts now


def test_what_a_job_makes_in_tmp_and_dev_shm_travels_with_it(user):
    put(user.host("a") / "tmp/old/input", "stays\n")
    put(user.host("c") / "tmp/closed", "another job's\n")
    script = """
        echo one >/tmp/closed; echo two >/tmp/old/new; echo three >/dev/shm/x; mkdir /tmp/empty
        ln -s closed /tmp/link; exec 3>/tmp/open; echo ready; read x
        echo more >>/tmp/closed; echo four >&3; echo again; read x
        rmdir /tmp/empty; cat /tmp/link /tmp/old/* /dev/shm/x /tmp/open
    """
    job = user.move(user.start("sh", "-ec", script, host="a"), host="b")
    job.call("type", "\n")
    user.expect("again")
    assert user.move(job, host="c").finish() == 0
    assert user.log.split() == ["ready", "again", "one", "more", "two", "three", "four"]
    assert os.listdir(user.host("b") / "tmp") == []
    assert (user.host("c") / "tmp/closed").read_text() == "another job's\n"


def test_a_job_that_never_moved_shares_the_hosts_tmp_even_after_a_restore(user):
    put(user.host("a") / "tmp/input", "was here\n", uid=0)
    script = "echo early >/tmp/result; echo ready; read x; cat /tmp/input /tmp/late >>/tmp/result"
    job = user.start("sh", "-ec", script, host="a")
    assert (user.host("a") / "tmp/result").read_text() == "early\n"
    job = user.move(job, host="a")
    put(user.host("a") / "tmp/late", "came later\n")
    assert job.finish() == 0
    assert (user.host("a") / "tmp/result").read_text() == "early\nwas here\ncame later\n"


def test_a_moved_job_reaches_the_files_and_sockets_of_its_new_host_and_leaves_its_result(user):
    tmp = user.host("b") / "tmp"
    put(tmp / "shared/theirs", "theirs ")
    code = """
import os, socket
os.mkdir("/tmp/shared"); open("/tmp/shared/ours", "w").write("ours")
print("ready"); input()
socket.socket(1).connect("/tmp/socket")
text = open("/tmp/shared/theirs").read() + open("/tmp/shared/ours").read()
open("/tmp/result", "w").write(text)
"""
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(tmp / "socket"))
        server.listen()
        (tmp / "socket").chmod(0o777)
        job = user.move(user.python(code, host="a"), host="b")
        assert job.finish() == 0
    job.call("conclude")
    assert (tmp / "result").read_text() == "theirs ours"
    assert os.listdir(tmp / "shared") == ["theirs"]


def test_what_a_moved_job_adds_to_a_folder_of_its_new_host_travels_on(user):
    put(user.host("b") / "tmp/mine/old", "")
    script = """
        touch /tmp/first; echo ready; read x; exec 3>/tmp/mine/open; echo a >/tmp/mine/closed
        echo again; read x; echo b >&3; cat /tmp/mine/*
    """
    job = user.move(user.start("sh", "-ec", script, host="a"), host="b")
    job.call("type", "\n")
    user.expect("again")
    assert user.move(job, host="c").finish() == 0
    assert user.log == "ready\nagain\na\nb\n"


def test_a_job_that_returns_does_not_meet_the_files_that_it_has_deleted_since(user):
    script = """
        echo 1 >/tmp/deleted; echo 1 >/tmp/result; echo ready; read x
        rm /tmp/deleted; echo 2 >>/tmp/result; echo again; read x; ls /tmp
    """
    job = user.move(user.start("sh", "-ec", script, host="a"), host="b")
    job.call("type", "\n")
    user.expect("again")
    job = user.move(job, host="a")
    assert job.finish() == 0
    job.call("conclude")
    assert user.log == "ready\nagain\nresult\n"
    assert (user.host("a") / "tmp/result").read_text() == "1\n2\n"


def test_a_job_that_leaves_takes_away_only_what_is_surely_its_own(user):
    tmp = user.host("a") / "tmp"
    put(tmp / "older", "")
    script = "exec 3>>/tmp/older 4>/tmp/own 5>/tmp/also-open; echo ready; read x"
    job = user.start("sh", "-c", script, host="a")
    put(tmp / "another-jobs", "")
    with open(tmp / "also-open"):
        job = user.move(job, host="b")
    assert sorted(os.listdir(tmp)) == ["also-open", "another-jobs", "older"]
    assert job.finish() == 0
    job.call("conclude")
    assert "another-jobs" not in os.listdir(job.host / "tmp")


LIBRARY = "int answer() { return NUMBER; }"
USER = """
    #include <stdio.h>
    int main() { puts("ready"); fflush(stdout); getchar(); return answer(); }
"""


def install(user, host, number):
    """A program and its library, which have no build id and always the same size."""
    local, plain = user.host(host) / "local", "-Wl,--build-id=none"
    user.compile("libanswer.so", LIBRARY, "-shared", f"-DNUMBER={number}", plain)
    source = f"{USER} int release = {number};"
    user.compile("user", source, "-L.", "-lanswer", "-Wl,-rpath,$ORIGIN", plain)
    for name in ("libanswer.so", "user"):
        (user.folder / name).rename(local / name)
    local.chmod(0o755)


def test_a_program_and_a_library_that_differ_on_the_target_are_carried(user):
    install(user, "a", 11)
    install(user, "b", 22)
    job = user.move(user.start("local/user", host="a"), host="b")
    assert user.move(user.move(job, host="c"), host="b").finish() == 11


@pytest.mark.parametrize("saved_first", [False, True])
def test_a_job_whose_program_and_library_were_upgraded_under_it_moves(user, saved_first):
    install(user, "a", 11)
    job = user.start("local/user", host="a")
    if saved_first:
        job.dump()
        job.end()
    install(user, "a", 22)
    job = user.restore(host="a") if saved_first else job
    install(user, "b", 22)
    assert user.move(user.move(job, host="b"), host="c").finish() == 11


def test_a_job_goes_on_at_a_host_with_another_libc(user):
    maps = Path("/proc/self/maps").read_text().splitlines()
    libc = next(line.split()[-1] for line in maps if "/libc.so" in line)
    shutil.copy(libc, user.host("a") / "local")
    (user.host("b") / "local/libc.so.6").write_bytes(bytes(os.path.getsize(libc)))
    command = ("env", f"LD_LIBRARY_PATH={user.folder}/local", "sh", "-c", "echo ready; read x")
    assert user.move(user.start(*command, host="a"), host="b").finish() == 0


def test_a_job_that_holds_a_file_of_its_control_group_open_moves_to_a_host_without_it(user):
    def host_with(group):
        make = f"mount -t tmpfs none /sys/fs/cgroup && echo max >/sys/fs/cgroup/{group}"
        return {"prefix": ["sh", "-c", f'{make} && exec "$@"', "sh"]}

    script = "exec 3</sys/fs/cgroup/one; echo ready; read x; cat <&3"
    job = user.move(user.start("sh", "-c", script, **host_with("one")), **host_with("two"))
    assert user.move(job, **host_with("three")).finish() == 0
    assert user.log == "ready\nmax\n"


def test_inotify_watches_go_on(user):
    code = """
import ctypes, os, struct
libc = ctypes.CDLL(None); os.makedirs("deep/down"); open("/tmp/file", "w")
fd = libc.inotify_init()
watches = [libc.inotify_add_watch(fd, path, 0x102) for path in (b"deep/down", b"/tmp/file")]
print("ready"); input()
open("deep/down/new", "w"); print(struct.unpack_from("i", os.read(fd, 99))[0] == watches[0])
open("/tmp/file", "a").write("x"); print(struct.unpack_from("i", os.read(fd, 99))[0] == watches[1])
"""
    assert user.move(user.move(user.python(code))).finish() == 0
    assert user.log == "ready\nTrue\nTrue\n"


LOGGER = """
log = open("own.log", {mode!r}, buffering=1)
print("first", file=log); print("ready")
while line := input():
    print(line, file=log)
"""


def logger_with_an_image(user, mode="a"):
    job = user.python(LOGGER.format(mode=mode))
    job.dump()
    job.call("thaw")
    return job, user.folder / "own.log"


def add_line(user, job, line):
    log = user.folder / "own.log"
    job.call("type", f"{line}\n")
    eventually(lambda: line in log.read_text())
    eventually(lambda: (e := evidence(user)).is_shared or e.size == log.stat().st_size)


def evidence(user):
    return read_evidence(str(user.folder / "evidence"), "7")[str(user.folder / "own.log")]


@pytest.mark.parametrize("mode", ["a", "w", "a+"])
def test_what_a_job_appended_after_its_image_is_cut_off_and_kept(user, mode):
    job, log = logger_with_an_image(user, mode)
    for turn in (1, 2):
        add_line(user, job, "second")
        job.end()
        job = user.restore()
        job.call("thaw")
        kept = user.folder / f".own.log.maxrm-cut-{turn}"
        assert job.remarks[0].endswith(f"{log} since its image was cut off, and is in {kept}")
        assert (log.read_text(), kept.read_text()) == ("first\n", "second\n")
    assert job.finish("second\n\n") == 0
    assert log.read_text() == "first\nsecond\n"
    job.call("conclude")
    assert os.listdir(user.folder / "evidence") == []


@pytest.mark.parametrize("when", ["briefly", "with the file kept open", "after the power cut"])
def test_a_file_that_another_process_wrote_to_is_never_rolled_back(user, when):
    job, log = logger_with_an_image(user)
    add_line(user, job, "second")
    with open(log, "a", buffering=1) as other:
        if when == "after the power cut":
            job.end()
            time.sleep(1.1)
        other.write("another's\n")
        if when == "briefly":
            other.close()
        if when == "with the file kept open":
            eventually(lambda: evidence(user).is_shared)
        if when != "after the power cut":
            add_line(user, job, "third")
            eventually(lambda: evidence(user).is_shared)
            job.end()
    before = log.read_text()
    job = user.restore()
    assert f"{log} was not rolled back" in job.remarks[0]
    assert job.finish("last\n\n") == 0
    assert log.read_text() == before + "last\n"


def test_an_image_is_refused_if_another_wrote_to_a_file_that_the_job_writes_in_place(user):
    job, log = logger_with_an_image(user, "w")
    job.end()
    time.sleep(1.1)
    with open(log, "a") as other:
        other.write("another's\n")
    assert f"{log} has changed since the checkpoint" in user.refusal()
    assert log.read_text() == "first\nanother's\n"


def test_ssh_accepts_the_files_that_the_hosts_configuration_includes(user):
    etc = user.folder / "etc-ssh"
    (etc / "ssh_config.d").mkdir(parents=True)
    (etc / "ssh_config").write_text("Include /etc/ssh/ssh_config.d/*.conf\n")
    (etc / "ssh_config.d/site.conf").symlink_to("../real.conf")
    (etc / "real.conf").write_text('  include "nested.conf"\n')
    (etc / "nested.conf").write_text("Port 4321\n")
    mount = f'mount --bind {etc} /etc/ssh && mount --bind {etc}/passwd /etc/passwd && exec "$@"'
    (etc / "passwd").write_text(f"user:x:{UID}:{UID}::{user.folder}:/bin/sh\n")
    how = {"prefix": ["sh", "-c", mount, "sh"]}
    script = "ssh -TG ws1 | grep ^port; echo ready; read x; ssh -TG ws1 | grep ^port"
    assert user.move(user.start("sh", "-c", script, **how), **how).finish() == 0
    assert user.log == "port 4321\nready\nport 4321\n"
