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


def test_what_a_job_makes_in_tmp_and_dev_shm_travels_with_it(desk):
    put(desk.host("a") / "tmp/old/input", "stays\n")
    put(desk.host("c") / "tmp/closed", "another job's\n")
    script = """
        echo one >/tmp/closed; echo two >/tmp/old/new; echo three >/dev/shm/x; mkdir /tmp/empty
        ln -s closed /tmp/link; exec 3>/tmp/open; echo ready; read x
        echo more >>/tmp/closed; echo four >&3; echo again; read x
        rmdir /tmp/empty; cat /tmp/link /tmp/old/* /dev/shm/x /tmp/open
    """
    job = desk.move(desk.start("sh", "-ec", script, host="a"), host="b")
    job.call("type", "\n")
    desk.expect("again")
    assert desk.move(job, host="c").finish() == 0
    assert desk.log.split() == ["ready", "again", "one", "more", "two", "three", "four"]
    assert os.listdir(desk.host("b") / "tmp") == []
    assert (desk.host("c") / "tmp/closed").read_text() == "another job's\n"


def test_a_job_that_never_moved_shares_the_hosts_tmp_even_after_a_restore(desk):
    put(desk.host("a") / "tmp/input", "was here\n", uid=0)
    script = "echo early >/tmp/result; echo ready; read x; cat /tmp/input /tmp/late >>/tmp/result"
    job = desk.start("sh", "-ec", script, host="a")
    assert (desk.host("a") / "tmp/result").read_text() == "early\n"
    job = desk.move(job, host="a")
    put(desk.host("a") / "tmp/late", "came later\n")
    assert job.finish() == 0
    assert (desk.host("a") / "tmp/result").read_text() == "early\nwas here\ncame later\n"


def test_a_moved_job_reaches_the_files_and_sockets_of_its_new_host_and_leaves_its_result(desk):
    tmp = desk.host("b") / "tmp"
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
        job = desk.move(desk.python(code, host="a"), host="b")
        assert job.finish() == 0
    job.call("conclude")
    assert (tmp / "result").read_text() == "theirs ours"
    assert os.listdir(tmp / "shared") == ["theirs"]


def test_what_a_moved_job_adds_to_a_folder_of_its_new_host_travels_on(desk):
    put(desk.host("b") / "tmp/mine/old", "")
    script = """
        touch /tmp/first; echo ready; read x; exec 3>/tmp/mine/open; echo a >/tmp/mine/closed
        echo again; read x; echo b >&3; cat /tmp/mine/*
    """
    job = desk.move(desk.start("sh", "-ec", script, host="a"), host="b")
    job.call("type", "\n")
    desk.expect("again")
    assert desk.move(job, host="c").finish() == 0
    assert desk.log == "ready\nagain\na\nb\n"


def test_a_job_that_returns_does_not_meet_the_files_that_it_has_deleted_since(desk):
    script = """
        echo 1 >/tmp/deleted; echo 1 >/tmp/result; echo ready; read x
        rm /tmp/deleted; echo 2 >>/tmp/result; echo again; read x; ls /tmp
    """
    job = desk.move(desk.start("sh", "-ec", script, host="a"), host="b")
    job.call("type", "\n")
    desk.expect("again")
    job = desk.move(job, host="a")
    assert job.finish() == 0
    job.call("conclude")
    assert desk.log == "ready\nagain\nresult\n"
    assert (desk.host("a") / "tmp/result").read_text() == "1\n2\n"


def test_a_job_that_leaves_takes_away_only_what_is_surely_its_own(desk):
    tmp = desk.host("a") / "tmp"
    put(tmp / "older", "")
    script = "exec 3>>/tmp/older 4>/tmp/own 5>/tmp/also-open; echo ready; read x"
    job = desk.start("sh", "-c", script, host="a")
    put(tmp / "another-jobs", "")
    with open(tmp / "also-open"):
        job = desk.move(job, host="b")
    assert sorted(os.listdir(tmp)) == ["also-open", "another-jobs", "older"]
    assert job.finish() == 0
    job.call("conclude")
    assert "another-jobs" not in os.listdir(job.host / "tmp")


LIBRARY = "int answer() { return NUMBER; }"
USER = """
    #include <stdio.h>
    int main() { puts("ready"); fflush(stdout); getchar(); return answer(); }
"""


def install(desk, host, number):
    """A program and its library, which have no build id and always the same size."""
    local, plain = desk.host(host) / "local", "-Wl,--build-id=none"
    desk.compile("libanswer.so", LIBRARY, "-shared", f"-DNUMBER={number}", plain)
    source = f"{USER} int release = {number};"
    desk.compile("user", source, "-L.", "-lanswer", "-Wl,-rpath,$ORIGIN", plain)
    for name in ("libanswer.so", "user"):
        (desk.folder / name).rename(local / name)
    local.chmod(0o755)


def test_a_program_and_a_library_that_differ_on_the_target_are_carried(desk):
    install(desk, "a", 11)
    install(desk, "b", 22)
    job = desk.move(desk.start("local/user", host="a"), host="b")
    assert desk.move(desk.move(job, host="c"), host="b").finish() == 11


@pytest.mark.parametrize("saved_first", [False, True])
def test_a_job_whose_program_and_library_were_upgraded_under_it_moves(desk, saved_first):
    install(desk, "a", 11)
    job = desk.start("local/user", host="a")
    if saved_first:
        job.dump()
        job.end()
    install(desk, "a", 22)
    job = desk.restore(host="a") if saved_first else job
    install(desk, "b", 22)
    assert desk.move(desk.move(job, host="b"), host="c").finish() == 11


def test_a_job_goes_on_at_a_host_with_another_libc(desk):
    maps = Path("/proc/self/maps").read_text().splitlines()
    libc = next(line.split()[-1] for line in maps if "/libc.so" in line)
    shutil.copy(libc, desk.host("a") / "local")
    (desk.host("b") / "local/libc.so.6").write_bytes(bytes(os.path.getsize(libc)))
    command = ("env", f"LD_LIBRARY_PATH={desk.folder}/local", "sh", "-c", "echo ready; read x")
    assert desk.move(desk.start(*command, host="a"), host="b").finish() == 0


def test_a_job_that_holds_a_file_of_its_control_group_open_moves_to_a_host_without_it(desk):
    def host_with(group):
        make = f"mount -t tmpfs none /sys/fs/cgroup && echo max >/sys/fs/cgroup/{group}"
        return {"prefix": ["sh", "-c", f'{make} && exec "$@"', "sh"]}

    script = "exec 3</sys/fs/cgroup/one; echo ready; read x; cat <&3"
    job = desk.move(desk.start("sh", "-c", script, **host_with("one")), **host_with("two"))
    assert desk.move(job, **host_with("three")).finish() == 0
    assert desk.log == "ready\nmax\n"


def test_inotify_watches_go_on(desk):
    code = """
import ctypes, os, struct
libc = ctypes.CDLL(None); os.makedirs("deep/down"); open("/tmp/file", "w")
fd = libc.inotify_init()
watches = [libc.inotify_add_watch(fd, path, 0x102) for path in (b"deep/down", b"/tmp/file")]
print("ready"); input()
open("deep/down/new", "w"); print(struct.unpack_from("i", os.read(fd, 99))[0] == watches[0])
open("/tmp/file", "a").write("x"); print(struct.unpack_from("i", os.read(fd, 99))[0] == watches[1])
"""
    assert desk.move(desk.move(desk.python(code))).finish() == 0
    assert desk.log == "ready\nTrue\nTrue\n"


LOGGER = """
log = open("own.log", {mode!r}, buffering=1)
print("first", file=log); print("ready")
while line := input():
    print(line, file=log)
"""


def logger_with_an_image(desk, mode="a"):
    job = desk.python(LOGGER.format(mode=mode))
    job.dump()
    job.call("thaw")
    return job, desk.folder / "own.log"


def add_line(desk, job, line):
    log = desk.folder / "own.log"
    job.call("type", f"{line}\n")
    eventually(lambda: line in log.read_text())
    eventually(lambda: (e := evidence(desk)).is_shared or e.size == log.stat().st_size)


def evidence(desk):
    return read_evidence(str(desk.folder / "evidence"), "7")[str(desk.folder / "own.log")]


@pytest.mark.parametrize("mode", ["a", "w", "a+"])
def test_what_a_job_appended_after_its_image_is_cut_off_and_kept(desk, mode):
    job, log = logger_with_an_image(desk, mode)
    for turn in (1, 2):
        add_line(desk, job, "second")
        job.end()
        job = desk.restore()
        job.call("thaw")
        kept = desk.folder / f".own.log.maxrm-cut-{turn}"
        assert job.remarks[0].endswith(f"{log} since its image was cut off, and is in {kept}")
        assert (log.read_text(), kept.read_text()) == ("first\n", "second\n")
    assert job.finish("second\n\n") == 0
    assert log.read_text() == "first\nsecond\n"
    job.call("conclude")
    assert os.listdir(desk.folder / "evidence") == []


@pytest.mark.parametrize("when", ["briefly", "with the file kept open", "after the power cut"])
def test_a_file_that_another_process_wrote_to_is_never_rolled_back(desk, when):
    job, log = logger_with_an_image(desk)
    add_line(desk, job, "second")
    with open(log, "a", buffering=1) as other:
        if when == "after the power cut":
            job.end()
            time.sleep(1.1)
        other.write("another's\n")
        if when == "briefly":
            other.close()
        if when == "with the file kept open":
            eventually(lambda: evidence(desk).is_shared)
        if when != "after the power cut":
            add_line(desk, job, "third")
            eventually(lambda: evidence(desk).is_shared)
            job.end()
    before = log.read_text()
    job = desk.restore()
    assert f"{log} was not rolled back" in job.remarks[0]
    assert job.finish("last\n\n") == 0
    assert log.read_text() == before + "last\n"


def test_an_image_is_refused_if_another_wrote_to_a_file_that_the_job_writes_in_place(desk):
    job, log = logger_with_an_image(desk, "w")
    job.end()
    time.sleep(1.1)
    with open(log, "a") as other:
        other.write("another's\n")
    assert f"{log} has changed since the checkpoint" in desk.refusal()
    assert log.read_text() == "first\nanother's\n"


def test_ssh_accepts_the_files_that_the_hosts_configuration_includes(desk):
    etc = desk.folder / "etc-ssh"
    (etc / "ssh_config.d").mkdir(parents=True)
    (etc / "ssh_config").write_text("Include /etc/ssh/ssh_config.d/*.conf\n")
    (etc / "ssh_config.d/site.conf").symlink_to("../real.conf")
    (etc / "real.conf").write_text('  include "nested.conf"\n')
    (etc / "nested.conf").write_text("Port 4321\n")
    mount = f'mount --bind {etc} /etc/ssh && mount --bind {etc}/passwd /etc/passwd && exec "$@"'
    (etc / "passwd").write_text(f"user:x:{UID}:{UID}::{desk.folder}:/bin/sh\n")
    how = {"prefix": ["sh", "-c", mount, "sh"]}
    script = "ssh -TG ws1 | grep ^port; echo ready; read x; ssh -TG ws1 | grep ^port"
    assert desk.move(desk.start("sh", "-c", script, **how), **how).finish() == 0
    assert desk.log == "port 4321\nready\nport 4321\n"
