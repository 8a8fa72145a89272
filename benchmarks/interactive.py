"""A key's echo and a forwarded port, in turns with ssh's, and a notebook's move."""

import sys
import time

from benchmarks.contenders import Driver
from benchmarks.figures import Figure, Target
from tests.end_to_end.interactive.browser import notebook_in_browser
from tests.end_to_end.interactive.lab import start_lab
from tests.rig import Rig, eventually

ROUNDS, KEYS, BULK_MB, MOVES = 4, 100, 300, 5
TERMINALS = {"ssh": ["ssh", "-t", "ws2"], "maxrm run": ["maxrm", "run", "--host", "ws2", "--"]}
SERVER = f"""
import socket
server, megabyte = socket.create_server(("127.0.0.1", 8123)), bytes(1_000_000)
print("ready", flush=True)
while True:
    with server.accept()[0] as client:
        for _ in range({BULK_MB}):
            client.sendall(megabyte)
"""


def echoes(user):
    times = {name: [] for name in TERMINALS}
    for _ in range(ROUNDS):
        for name, prefix in TERMINALS.items():
            times[name] += user("echo_ms", KEYS, *prefix)
    yield (ssh := Figure("A key's echo: ssh", times["ssh"], "ms"))
    target = Target(ssh.median + 2, basis="2 ms more than ssh")
    yield Figure("A key's echo: maxrm run", times["maxrm run"], "ms", [target])


def ports(lab, user):
    job = lab.submit("--host", "ws2", "--", sys.executable, "-c", SERVER)
    eventually(lambda: lab.maxrm("logs", job).stdout)
    tunnel = lab.spawn("ssh", "-N", "-L", "9001:127.0.0.1:8123", "ws2")
    with lab.started("forward", job, "8123", "--local", "9002") as forward:
        forward.stdout.readline()
        eventually(lambda: lab.sh("ss -Htln sport 9001"))
        rounds = [[user("download_mb_s", port) for port in (9001, 9002)] for _ in range(ROUNDS + 1)]
    tunnel.kill()
    lab.maxrm("cancel", job)
    theirs, ours = zip(*rounds[1:], strict=True)
    yield (ssh := Figure("A port: ssh -L", theirs, "MB/s"))
    yield Figure("A port: maxrm forward", ours, "MB/s", [Target(ssh.times(0.5), True, "half")])


def notebook_moves(lab):
    moved_s, times = [], []
    with (
        lab.started("jupyter") as jupyter,
        notebook_in_browser(lab.rig["ws1"], jupyter.stdout.readline().strip()) as notebook,
    ):
        assert notebook.run("x = 42; print(x)") == "42"
        for _ in range(MOVES):
            began = time.monotonic()
            lab.maxrm("migrate", "last")
            moved_s.append(time.monotonic() - began)
            assert notebook.run("print(x)") == "42"
            times.append(time.monotonic() - began)
    yield Figure("From typing migrate until a notebook's cell has run", times, "s", [Target(3)])
    yield Figure("... of which the command migrate", moved_s, "s")


def measure():
    with Rig("ws1", "ws2", "ws3") as rig:
        lab = start_lab(rig)
        user = Driver(rig["ws1"], "Person", user="alice")
        yield from echoes(user)
        yield from ports(lab, user)
        yield from notebook_moves(lab)
