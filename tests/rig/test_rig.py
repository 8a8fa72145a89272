"""The rig must be as real as the other tests take it to be."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.rig import eventually
from tests.rig.commands import PIPES

NAMESPACES = ["unshare", "-Uc", "--keep-caps", "-pfm", "--mount-proc", "--time"]
SSH = ["ssh", "-o", "BatchMode=yes", "-o", "ConnectTimeout=20"]


@pytest.fixture(scope="module")
def rig(make_module_rig):
    rig = make_module_rig("ws1", "ws2", cron=True)
    rig.add("odd", userns=False, maxrm=False, ssh_port=2222)
    return rig


def test_a_user_logs_in_to_another_host_and_finds_maxrm(rig):
    line = "hostname; id -un; python -c 'import maxrm; print(maxrm.__name__)'; tty"
    done = rig["ws1"].run(*SSH, "-tt", "ws2", line, user="alice")
    assert done.stdout.split() == ["ws2", "alice", "maxrm", "/dev/pts/0"]


def test_a_host_can_lack_maxrm_and_use_another_port(rig):
    assert rig["ws1"].run(*SSH, "-p2222", "odd", "command -v maxrm", check=False).returncode == 1


def test_user_namespaces_work_unless_the_host_forbids_them(rig):
    assert rig["ws1"].run(*NAMESPACES, "sh", "-c", "echo $$").stdout == "1\n"
    assert "not permitted" in rig["odd"].run(*NAMESPACES, "true", check=False).stderr


def test_a_power_cut_keeps_the_disk_and_cron_runs_at_boot(rig):
    host = rig["ws2"]
    host.sh("touch /tmp/lost /var/tmp/kept; echo '@reboot hostname >booted' | crontab -")
    sleeper = host.spawn("sleep", "1000")
    host.reboot()
    assert sleeper.returncode == -9
    assert host.sh("ls /tmp /var/tmp").split() == ["/tmp:", "/var/tmp:", "kept"]
    assert not rig["ws1"].path("/var/tmp/kept").exists()
    eventually(lambda: rig["ws1"].sh("cat booted") == "ws2")


def test_a_partition_is_silent_and_heals(rig):
    probe = "import socket; socket.create_connection(('ws2', 22), float(__import__('sys').argv[1]))"
    rig["ws1"].python(probe, 30)
    rig.partition("ws2")
    with pytest.raises(AssertionError, match="timed out"):
        rig["ws1"].python(probe, 0.2)
    rig.heal()
    rig["ws1"].python(probe, 30)


def test_a_small_disk_fills_and_empties(rig):
    host = rig["ws1"]
    host.small_disk("/var/tmp/small")
    with host.full("/var/tmp/small"):
        assert host.run("sh", "-c", "echo x >/var/tmp/small/f", check=False).returncode
    host.sh("echo x >/var/tmp/small/f")


def test_one_hosts_wall_clock_steps_under_a_running_program(make_rig):
    host = make_rig("ws1", clocks=True)["ws1"]
    source = "import time; t = time.time() - time.monotonic(); input('?'); print(t - time.time())"
    program = host.spawn("python", "-uc", source + "; print(time.monotonic())", **PIPES)
    program.stdout.read(1)
    host.set_clock(-86_400)
    assert round(sum(map(float, program.communicate(b"\n")[0].split())), -2) == 86_400


def test_a_process_is_found_and_killed_on_its_own_host_only(rig):
    here, there = (rig[name].spawn("sleep", "1001") for name in ("ws1", "ws2"))
    assert rig["ws2"].kill("sleep 1001").pid == there.pid
    assert (there.wait(), here.poll()) == (-9, None)


def test_hosts_and_their_files_go_when_the_test_process_is_killed(rig):
    source = "from tests.rig import Rig; r = Rig('a'); print(r['a'].init_pid, r.folder); input()"
    with subprocess.Popen(
        [sys.executable, "-uc", source],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=Path(__file__).parents[2],
    ) as test:
        pid, folder = test.stdout.readline().split()
        init = psutil.Process(int(pid))
        test.kill()
    eventually(lambda: not init.is_running() and not os.path.exists(folder))
