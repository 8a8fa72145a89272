"""From a key press on a real X desktop until every process of every guest is stopped.

The pool, the owner and the guests' user are three ordinary accounts. There are two guests, one
movable and one not, each of 25 processes of which one computes.
"""

import subprocess
import sys
import time

from benchmarks.figures import Figure, Target
from tests.monitor_slave.desktops import Xvfb
from tests.rig import Pool, Rig, eventually

PRESSES, PROCESSES = 21, 25
GUEST = f"for n in $(seq {PROCESSES - 1}); do sleep 7002 & done; while :; do :; done"
KEYBOARD = """
import ctypes, sys, time
x11, xtest = ctypes.CDLL("libX11.so.6"), ctypes.CDLL("libXtst.so.6")
x11.XOpenDisplay.restype = ctypes.c_void_p
display = ctypes.c_void_p(x11.XOpenDisplay(None))
for _ in sys.stdin:
    pressed_at = time.monotonic()
    for down in (1, 0):
        xtest.XTestFakeKeyEvent(display, 50, down, 0)
    x11.XFlush(display)
    print(pressed_at, flush=True)
"""


def is_stopped(pid):
    with open(f"/proc/{pid}/stat", "rb") as stat:
        return stat.read().rpartition(b")")[2].split()[0] == b"T"


def guest_pids(host):
    pids = [p.pid for p in host.processes("sleep 7002") if p.name() in ("sh", "sleep")]
    return len(pids) == 2 * PROCESSES and pids


def freeze_ms(keyboard, pids):
    eventually(lambda: not any(map(is_stopped, pids)), "the guests to run")
    time.sleep(0.2)
    print(file=keyboard.stdin, flush=True)
    pressed_at = float(keyboard.stdout.readline())
    for pid in pids:
        while not is_stopped(pid):
            assert time.monotonic() < pressed_at + 10, "a guest was not frozen"
            time.sleep(0.0005)
    return (time.monotonic() - pressed_at) * 1000


def measure():
    with Rig("ws1", "ws2") as rig:
        desk = rig["ws2"]
        desktop = Xvfb(desk)
        hosts = {"ws1": {"dedicated": "true"}, "ws2": {"cpus": 2}}
        pool = Pool(rig, hosts=hosts, owner={"idle": "1s", "grace": "1h"}).up()
        desktop.watch()
        pool.join("alice")
        for flag in ("--movable", "--not-movable"):
            pool.submit("--host", "ws2", flag, "--", "sh", "-c", GUEST, user="alice")
        pids = eventually(lambda: guest_pids(desk), "the guests to start")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        keyboard = desk.spawn(
            sys.executable, "-c", KEYBOARD, user="owner", env=desktop.env, **pipes
        )
        times_ms = [freeze_ms(keyboard, pids) for _ in range(PRESSES)]
    yield Figure(f"Key press to {len(pids)} processes stopped", times_ms, "ms", [Target(25)])
