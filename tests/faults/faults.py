"""The faults. Each is a context manager that injects the fault on entry and ends it on exit.

It yields whether the host had anything for the fault to hit.
"""

import contextlib
import shutil
import signal

import psutil

from tests.rig import USERS, eventually
from tests.rig.logind import System

PROGRAMS = {
    "scheduler": "-m maxrm.scheduler",
    "etcd": "bin/etcd",
    "monitor master": "-m maxrm.monitor_master",
    "monitor slave": "-m maxrm.monitor_slave",
    "launcher": "-m maxrm.launch",
    "runner": "-m maxrm.runner",
}
FOLDERS = {
    "images": f"var/tmp/maxrm-{USERS['alice']}/*/images",
    "user's state": f"var/tmp/maxrm-{USERS['alice']}",
    "pool's state": f"var/tmp/maxrm-{USERS['pool']}",
}


def _processes(host, what):
    if what == "host":
        programs = [process for each in PROGRAMS for process in _processes(host, each)]
        return programs + host.processes("sshd") + host.processes("-m maxrm.pool")
    found = host.processes(PROGRAMS[what])
    if what != "runner":
        return found
    # A supervisor is a fork of its runner, and so has the same command line.
    runners = []
    for process in found:
        with contextlib.suppress(psutil.Error):
            if process.name() == "maxrm-runner":
                runners.append(process)
    return runners


def _send(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


@contextlib.contextmanager
def kill(host, what):
    victims = _processes(host, what)
    _send(victims, signal.SIGKILL)
    yield bool(victims)


@contextlib.contextmanager
def pause(host, what):
    """Pausing a host spares its jobs and their supervisors, which is the harder case."""
    victims = _processes(host, what)
    _send(victims, signal.SIGSTOP)
    yield bool(victims)
    _send(victims, signal.SIGCONT)


@contextlib.contextmanager
def partition(host, _):
    host.rig.partition(host.name)
    yield True
    host.rig.heal(host.name)


@contextlib.contextmanager
def power_cut(host, _):
    host.power_cut()
    yield True
    host.boot()


@contextlib.contextmanager
def shut_down(host, _):
    """logind announces it and waits as long as it does by default; then all get SIGTERM."""
    system = System(host, delay_s=5)
    eventually(lambda: "maxrm" in system.call("ListInhibitors"), "the delay lock")
    system.call("PowerOff", "boolean:false")
    eventually(lambda: "poweroff.target" in system.init.lines, "the shutdown")
    _send(host.processes("maxrm"), signal.SIGTERM)
    with contextlib.suppress(AssertionError):
        eventually(lambda: not host.processes("maxrm"), timeout=2)
    with power_cut(host, _):
        yield True


@contextlib.contextmanager
def fill(host, _):
    with host.full("/var/tmp"):
        yield True


@contextlib.contextmanager
def hang(host, _):
    """The file server of the jobs' folder, which also holds their logs, stops answering."""
    (server,) = host.processes("bindfs")
    server.suspend()
    yield True
    server.resume()


@contextlib.contextmanager
def delete(host, what):
    folders = [folder for folder in host.disk.glob(FOLDERS[what]) if any(folder.iterdir())]
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
    yield bool(folders)


@contextlib.contextmanager
def step_clock(host, offset_s):
    host.set_clock(offset_s)
    yield True
    host.set_clock(0)


ALL_FAULTS = [
    *((fault, what) for fault in (kill, pause) for what in PROGRAMS),
    (pause, "host"),
    *[(partition, "host"), (power_cut, "host")] * 3,
    *[(shut_down, "host"), (fill, "disk"), (hang, "folder")] * 3,
    *((delete, what) for what in FOLDERS),
    (step_clock, 86_400),
    (step_clock, -86_400),
]
# Only `maxrm up` fixes this one. That needs every host to answer, so no other fault goes with it.
NEEDS_UP = (delete, "pool's state")


def takes_host_away(fault, what):
    """Whether the scheduler may be unable to reach the images on the host meanwhile."""
    if fault in (kill, pause):
        return what in ("host", "runner", "monitor slave")
    return fault in (partition, power_cut, shut_down) or (fault, what) == NEEDS_UP
