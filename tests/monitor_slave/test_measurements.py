"""What the slave measures, and the signs of an owner other than a desktop's input."""

import os
import platform
import subprocess
import sys
import time

import psutil
import pytest
from msgspec.structs import replace

from maxrm.monitor_slave.metrics import facts, gpu
from maxrm.monitor_slave.metrics.load import Sampler
from maxrm.monitor_slave.metrics.processes import ProcessTable
from maxrm.system.linux import cpu
from tests.monitor_slave.harness import LineProcess
from tests.rig import eventually

TYPIST = """
import os, pty, sys
pid, master = pty.fork()
if not pid:
    os.execlp("cat", "cat")
print("open", flush=True)
for line in sys.stdin:
    os.write(master, line.encode())
"""
NVIDIA_SMI = """#!/bin/sh
case $1 in
--query-gpu=*) echo 'GPU-a, 24564, 87, 9000, NVIDIA RTX, Ada'
    echo 'GPU-b, 2048, [N/A], [N/A], GT 710';;
*) echo 'GPU-a, 4242';;
esac
"""


@pytest.fixture
def host(make_rig):
    return make_rig("ws1")["ws1"]


def power_supply(host, **supplies):
    host.small_disk("/sys/class/power_supply")
    for supply, files in supplies.items():
        folder = host.path("/sys/class/power_supply") / supply
        folder.mkdir()
        for name, text in files.items():
            (folder / name).write_text(text + "\n")
    return host.path("/sys/class/power_supply")


def test_a_host_reports_what_it_is_and_how_it_is(monitor_host):
    monitored = monitor_host()
    sample = eventually(lambda: (s := monitored.reports("absent")).latency_ms and s)
    found = monitored.follower.facts["ws1"]
    assert (found.ip, found.os, found.arch) == (monitored.host.ip, "Linux", platform.machine())
    assert (found.cpus, found.mac) == (len(os.sched_getaffinity(0)), "02:00:00:00:00:0b")
    assert found.memory_mib == psutil.virtual_memory().total >> 20
    assert sample.disk_free_mib > 0 and 0 < sample.memory_percent < 100
    assert 3 <= sample.processes < 20
    assert sample.network_mbit_s + sample.network_free_mbit_s == pytest.approx(10_000)
    eventually(lambda: "CRIU" in monitored.follower.facts["ws1"].checkpoint_problem)
    libraries = " ".join(each.path for each in psutil.Process(monitored.slave.pid).memory_maps())
    assert "psutil" in libraries
    assert not any(name in libraries for name in ("numpy", "scipy", "cryptography", "Qt"))


def test_typing_on_a_terminal_is_the_owner_but_a_jobs_terminal_and_plain_ssh_are_not(monitor_host):
    monitored = monitor_host(idle_s=600)
    host, guest = monitored.host, monitored.guest()
    monitored.guest("sh", "-c", f"sleep 0.1; exec {sys.executable} -c '{TYPIST}'", job="8")
    host.spawn("ssh", "ws1", "sleep 600")
    eventually(lambda: host.path("/dev/pts/0").exists() and host.processes("sleep 600"))
    heard = len(guest.lines)
    eventually(lambda: len(guest.lines) > heard + 1, "heartbeats")
    assert {verdict["action"] for verdict in guest.verdicts} == {"run"}

    person = LineProcess(host, sys.executable, "-c", TYPIST, user="owner")
    assert guest.told("freeze", "owner")["reason"] == "input on the terminal pts/1"
    monitored.reports("present")  # so that the next "absent" is not the report from before
    os.utime(host.path("/dev/pts/1"), (time.time() - 700,) * 2)
    guest.told("run")
    assert 690 < monitored.reports("absent", sensor="terminal").idle_s < 800
    person.write_line("ls")
    guest.told("freeze", "owner")
    monitored.configure()
    monitored.reports("present", users=("owner",))
    person.close()
    guest.told("run")
    host.spawn(sys.executable, "-c", "import os, time; os.openpty(); time.sleep(600)", user="bob")
    guest.told("freeze", "owner")


def test_a_jobs_own_x_server_is_no_desktop(monitor_host):
    monitored = monitor_host(idle_s=600)
    monitored.guest("Xvfb", ":3", "-noreset", "-screen", "0", "64x64x8")
    eventually(lambda: ".X11-unix/X3" in monitored.host.sh("ss -lx"), "the job's X server")
    eventually(lambda: monitored.measure_again().guest_memory_mib > 0, "a scan")
    monitored.measure_again()
    assert (monitored.status().state, monitored.status().sensor) == ("absent", "terminal")


def test_work_that_is_not_a_guests_means_an_owner(monitor_host):
    monitored = monitor_host(cpu_percent=0.5)
    monitored.host.spawn(
        "sh",
        "-c",
        "while :; do sleep 0.02; head -c 5M /dev/zero | md5sum; done",
        user="owner",
        stdout=subprocess.DEVNULL,
    )
    eventually(lambda: "uses the CPU" in monitored.measure_again().reason)
    monitored.configure(
        owner=replace(monitored.deployment.config.owner, idle_s=600, cpu_percent=None)
    )
    monitored.reports("absent", timeout=30)


def test_a_guests_cpu_time_and_memory_are_told_apart_short_lived_children_included():
    work = "held = bytearray(b'x' * 2**26); print(flush=True); input()\n"
    work += "import os; os.system('head -c 150M /dev/zero | md5sum'); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", work], **pipes) as job:
        job.stdout.readline()
        sampler = Sampler(0.0, "lo", desktops=False)
        sampler.roots = frozenset({job.pid})
        first = sampler.read().load
        job.stdin.write(b"\n")
        job.stdout.readline()
        load = eventually(lambda: (new := sampler.read().load) is not first and new)
        job.kill()
    assert 64 <= load.guests.memory_mib < 100
    assert load.guests.cpu_percent > 0
    assert load.owner_cpu_percent <= load.cpu_percent - load.guests.cpu_percent + 0.2


def test_a_guests_orphan_is_still_the_guests_at_the_next_scan():
    adopter = "from maxrm.system.linux import libc; import os; libc.adopt_orphans()\n"
    adopter += "os.system('sleep 600 & echo $!; read line'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", adopter], **pipes) as job:
        orphan, table = int(job.stdout.readline()), ProcessTable()
        table.scan(())
        job.stdin.write(b"\n")
        job.stdout.readline()
        table.scan(())
        psutil.Process(orphan).kill()
        job.kill()
    assert table.tree([job.pid]) == {job.pid, orphan}


def test_guests_leave_when_memory_is_short(host, monitor_host):
    real = host.path("/proc/meminfo").read_text()
    host.run("mount", "--bind", host.rig.write("meminfo", real), "/proc/meminfo", user="root")
    monitored = monitor_host(host)
    guest = monitored.guest()
    guest.told("run")
    with open(host.rig.home() / "meminfo", "a") as meminfo:
        meminfo.write("MemAvailable: 1024 kB\n")
    guest.told("leave", "memory")
    monitored.reports("present", "short of memory")


def test_a_host_on_battery_is_not_lent_whatever_its_mouse_runs_on(host, monitor_host):
    mouse = {"type": "Battery", "scope": "Device", "status": "Discharging"}
    supplies = power_supply(host, mouse=mouse, BAT0={"type": "Battery", "status": "Full"})
    monitored = monitor_host(host)
    monitored.reports("absent")
    (supplies / "BAT0/status").write_text("Discharging\n")
    monitored.configure()
    monitored.reports("present", "battery")


def test_probes_that_hang_stop_neither_reports_nor_heartbeats(host, monitor_host):
    os.mkfifo(power_supply(host, BAT0={}) / "BAT0/status")
    host.rig.write("bin/nvidia-smi", "#!/bin/sh\nexec sleep 600\n", mode=0o755)
    monitored = monitor_host(host)
    monitored.restart_slave(PATH="/home/pool/bin:/usr/bin:/bin")
    guest = monitored.guest()
    eventually(lambda: len(guest.lines) >= 2, "heartbeats")
    host.maxrm("owner", "claim", user="owner")
    monitored.reports("claimed", disk_free_mib=0)
    assert host.processes("sleep 600")


def test_gpus_are_read_and_only_load_without_a_guest_is_the_owners(tmp_path, monkeypatch):
    program = tmp_path / "nvidia-smi"
    program.write_text(NVIDIA_SMI)
    program.chmod(0o755)
    monkeypatch.setattr(gpu, "PROGRAM", str(program))
    reading = gpu.read_gpus(lambda pid: False)
    assert reading.gpus == (gpu.Gpu("NVIDIA RTX, Ada", 24564, 87, 9000), gpu.Gpu("GT 710", 2048))
    assert reading.foreign_percent == 87
    assert gpu.read_gpus(lambda pid: pid == 4242).foreign_percent == 0
    program.write_text("#!/bin/sh\necho 'NVIDIA-SMI has failed, for, lack, of, a driver'; exit 9")
    assert gpu.read_gpus(bool) == ((), 0)


@pytest.mark.parametrize("verb", ["run", "submit"])
def test_a_new_pool_refuses_no_gpu_job_while_a_cold_driver_starts(embedded, verb):
    program = embedded.home / "nvidia-smi"
    program.write_text(NVIDIA_SMI.replace("case", "sleep 3; case", 1))
    program.chmod(0o755)
    embedded.env["PATH"] = f"{embedded.home}:{embedded.env['PATH']}"
    embedded.maxrm(verb, "--gpus", "2", "--shell", "echo $CUDA_VISIBLE_DEVICES >cards")
    embedded.maxrm("wait", "last")
    assert (embedded.folder / "cards").read_text() == "0,1\n"


def test_a_busy_gpu_means_an_owner(host, monitor_host):
    host.rig.write("bin/nvidia-smi", NVIDIA_SMI, mode=0o755)
    monitored = monitor_host(host, cpu_percent=100)
    monitored.restart_slave(PATH="/home/pool/bin:/usr/bin:/bin")
    eventually(lambda: "uses the GPU" in monitored.measure_again().reason)
    assert monitored.reports("present").gpus[0].memory_used_mib == 9000
    assert [card.memory_mib for card in monitored.follower.facts["ws1"].gpus] == [24564, 2048]


def test_the_speed_index_is_the_best_ever_measured_on_this_cpu(tmp_path):
    first = facts.SpeedIndex(str(tmp_path)).measure()
    assert 0.01 < first < 100
    again = facts.SpeedIndex(str(tmp_path))
    assert again.best == first
    again.best = 1000.0
    assert again.measure() == 1000.0


def test_only_flags_that_a_program_can_rely_on_are_reported():
    assert cpu.usable_flags({"flags": "hypervisor avx2 ibrs popcnt"}) == ("avx2", "popcnt")
    assert cpu.usable_flags({"Features": "sve asimd"}) == ("asimd", "sve")
