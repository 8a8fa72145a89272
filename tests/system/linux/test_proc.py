import os
import socket
import subprocess
import time

import pytest

from maxrm.system.linux import proc


def test_a_process_whose_name_looks_like_fields_is_read_correctly(tmp_path):
    program = tmp_path / "a) Z 1 (b"
    program.symlink_to("/bin/sh")
    with subprocess.Popen([program], stdin=subprocess.PIPE, start_new_session=True) as child:
        process = proc.read_process(child.pid)
        assert child.pid in proc.pids()
        assert proc.descends_from(child.pid, {os.getpid()})
    assert (process.name, process.parent, process.session) == (program.name, os.getpid(), child.pid)
    assert process.state != b"Z" and process.terminal == 0
    assert process.started_s == pytest.approx(time.clock_gettime(time.CLOCK_BOOTTIME), abs=30)
    assert proc.read_process(child.pid) is None


def test_only_sockets_that_listen_are_listed():
    name = f"test {os.urandom(6).hex()}"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(f"\0{name}")
        entry = f"@{name}", os.fstat(server.fileno()).st_ino
        assert entry not in proc.listening_unix_sockets()
        server.listen()
        assert entry in proc.listening_unix_sockets()
