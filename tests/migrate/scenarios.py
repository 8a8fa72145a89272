"""Jobs and owners for the tests of moves between hosts."""

import contextlib
import glob
import itertools
import subprocess
import sys
import threading
from pathlib import Path

from tests.rig import eventually

_COUNTER = """
import os, sys, time
name = sys.argv[1]
with open(name + ".starts", "a") as starts:
    starts.write("started\\n")
{setup}
number = 0
while not os.path.exists(name + ".stop"):
    print(number, flush=True)
    {step}
    number += 1
    time.sleep(0.03)
print("end", number)
"""
# Stands in front of CRIU, and lingers before an action for as long as a file asks it to.
_SLOW_CRIU = """#!/bin/sh
while [ -e {home}/hold-$1 ]; do : >{home}/held-$1; sleep 0.1; done
exec /usr/local/bin/criu "$@"
"""
_numbers = itertools.count()


class Counter:
    """A running job that prints 0, 1, 2... until it is told to finish."""

    def __init__(self, pool, *flags, setup="", step=""):
        self.pool, self.home = pool, pool.rig.home()
        self.name = f"counter{next(_numbers)}"
        program = pool.rig.write(f"{self.name}.py", _COUNTER.format(setup=setup, step=step))
        self.submitted = pool.maxrm("submit", *flags, "--", sys.executable, program, self.name)
        self.id = self.submitted.stdout.strip()
        pool.job_in(self.id, "running")
        self.goes_on()

    @property
    def info(self):
        return self.pool.job(self.id)

    @property
    def host(self):
        return self.pool.rig[self.info["host"]]

    @property
    def starts(self):
        return (self.home / f"{self.name}.starts").read_text().count("started")

    def lines(self):
        log = self.home / f"maxrm-{self.id}.out"
        return log.read_text().splitlines() if log.exists() else []

    def goes_on(self):
        seen = len(self.lines())
        eventually(lambda: len(self.lines()) > seen + 1, f"job {self.id} to go on counting")

    def runs_elsewhere_than(self, host):
        def moved():
            info = self.info
            assert info["state"] == "running" and info["host"] != host.name, info
            return info

        return eventually(moved, f"job {self.id} to leave {host.name}", timeout=90)

    def finish(self, starts=1):
        """Checks that no line is missing or repeated, and returns the ended job."""
        (self.home / f"{self.name}.stop").touch()
        info = self.pool.job_in(self.id, "completed", "failed", timeout=90)
        assert (info["state"], self.starts) == ("completed", starts), info
        *counted, last = self.lines()
        assert counted == [str(number) for number in range(len(counted))]
        assert last == f"end {len(counted)}"
        return info


@contextlib.contextmanager
def guests_lifted(rig):
    """Gives guests a fair share of this machine, on which other tests would starve them."""

    def keep_lifting():
        while not done.wait(0.3):
            for pid in {host.init_pid for host in rig} - {None}:
                for group in glob.glob(f"/proc/{pid}/root/proc/[0-9]*/autogroup"):
                    with contextlib.suppress(OSError):
                        if Path(group).read_text().endswith("nice 19\n"):
                            Path(group).write_text("0")

    done = threading.Event()
    thread = threading.Thread(target=keep_lifting)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def images(host):
    """The folders of the pool account's images on a host, drafts included."""
    return sorted(host.path("/var/tmp").glob("maxrm-*/*/images/*"))


def no_images_left(rig):
    eventually(lambda: not any(map(images, rig)), "the images to go")


def start_desktop(host):
    command = ["Xvfb", ":0", "-displayfd", "1", "-noreset", "-screen", "0", "64x64x8"]
    server = host.spawn(*command, user="owner", stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    with server.stdout:
        assert server.stdout.readline() == b"0\n"


@contextlib.contextmanager
def owner_typing(host):
    # A letter that was down when the typist ended would repeat for ever.
    keys = ["xdotool", "key", "--repeat", "100000", "--repeat-delay", "100", "shift"]
    typist = host.spawn(*keys, user="owner", env={"DISPLAY": ":0"})
    try:
        yield
    finally:
        typist.kill()
        typist.wait()


@contextlib.contextmanager
def claimed(host):
    host.maxrm("owner", "claim", user="root")
    try:
        yield
    finally:
        host.maxrm("owner", "release", user="root")


def switch_on(pool):
    """Hosts rejoin by themselves, but `up` is quicker."""
    for host in pool.rig:
        if not host.is_up:
            host.boot()
            pool.up()


def await_free(pool, *names):
    def free():
        hosts = [host for host in pool.json("hosts") if host["name"] in names]
        assert all(host["state"] == "available" for host in hosts), hosts
        assert not any(host["checkpoint_problem"] for host in hosts), hosts
        return True

    eventually(free, f"{names} to take movable jobs")


@contextlib.contextmanager
def criu_held(rig, action, user="pool"):
    """Yields a function that returns once a `dump` or `restore` is about to begin."""
    home = rig.home(user)
    rig.write(".local/bin/criu", _SLOW_CRIU.format(home=f"/home/{user}"), user=user, mode=0o755)
    (home / f"hold-{action}").touch()
    try:
        yield lambda: eventually((home / f"held-{action}").exists, f"CRIU to {action}")
    finally:
        for name in (f"hold-{action}", f"held-{action}", ".local/bin/criu"):
            (home / name).unlink(missing_ok=True)


def received_mib(host):
    return int(host.sh("cat /sys/class/net/eth0/statistics/rx_bytes")) >> 20


@contextlib.contextmanager
def shaped(hosts, rate):
    """Limits what each host sends, to a rate such as "1gbit"."""
    limit = f"tbf rate {rate} burst 512kb latency 20ms"
    for host in hosts:
        host.sh(f"/usr/sbin/tc qdisc add dev eth0 root {limit}", user="root")
    try:
        yield
    finally:
        for host in hosts:
            host.sh("/usr/sbin/tc qdisc del dev eth0 root", user="root")
