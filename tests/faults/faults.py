"""The faults. Each is a context: the harm is done on entry, and mended on exit."""

import contextlib
import signal

import psutil

PROGRAMS = {
    "scheduler": "-m maxrm.scheduler",
    "etcd": "bin/etcd",
    "monitor master": "-m maxrm.monitor_master",
    "monitor slave": "-m maxrm.monitor_slave",
    "launcher": "-m maxrm.launch",
    "runner": "-m maxrm.runner",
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
def step_clock(host, offset_s):
    host.set_clock(offset_s)
    yield True
    host.set_clock(0)


DECK = [
    *((harm, what) for harm in (kill, pause) for what in PROGRAMS),
    (pause, "host"),
    *[(partition, "host"), (power_cut, "host")] * 3,
    (step_clock, 86_400),
    (step_clock, -86_400),
]
