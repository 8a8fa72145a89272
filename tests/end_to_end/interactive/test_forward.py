"""`maxrm forward`, and JupyterLab in a real browser."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.end_to_end.interactive.browser import notebook_in_browser
from tests.migrate.scenarios import criu_held
from tests.rig import eventually

SERVER = """
import itertools, socket, socketserver, threading
numbers = itertools.count(1)
class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"%d %d" % (next(numbers), len(self.rfile.read())))
server = socketserver.ThreadingTCPServer(("127.0.0.1", 8123), Handler)
print("ready", flush=True)
server.serve_forever()
"""
CLIENT = """
import socket, sys
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as server:
    try:
        server.sendall(bytes(int(sys.argv[2])))
        server.shutdown(socket.SHUT_WR)
        print(server.makefile().read())
    except OSError:
        pass
"""


@pytest.fixture
def server(lab):
    job = lab.submit("--", sys.executable, "-c", SERVER)
    eventually(lambda: lab.maxrm("logs", job).stdout)
    return job


def test_one_address_holds_through_a_move_and_a_restart_and_only_for_its_user(lab, server):
    with lab.started("forward", server, "8123", "--local", "9123") as forward:
        assert forward.stdout.readline() == "127.0.0.1:9123\n"
        assert lab.python(CLIENT, 9123, 20_000_000) == "1 20000000"
        assert lab.python(CLIENT, 9123, 1, user="bob") == ""

        with ThreadPoolExecutor() as threads:
            with criu_held(lab.rig, "restore", user="alice") as reached:
                moving = threads.submit(lab.maxrm, "migrate", server)
                reached()
                waiting = threads.submit(lab.python, CLIENT, 9123, 5)
                eventually(lambda: lab.sh("ss -Htn dport 9123"), "the connection")
            moving.result()
            assert waiting.result() == "2 5"

        lab.rig["ws1"].kill("-m maxrm.scheduler")
        assert lab.python(CLIENT, 9123, 6) == "3 6"
        assert (
            "cannot listen on port 9123"
            in lab.maxrm("forward", server, "8123", "--local", "9123", check=False).stderr
        )
        lab.maxrm("cancel", server)
        assert forward.wait(60) == 0


def test_the_address_works_again_after_its_machine_has_slept(lab, server):
    with lab.started("forward", server, "8123") as forward:
        port = forward.stdout.readline().split(":")[1]
        assert lab.python(CLIENT, port, 1) == "1 1"
        (process,) = lab.rig["ws1"].processes("maxrm forward")
        process.suspend()
        host = lab.host_of(server)
        before = len(host.sh("ss -Hxp").splitlines())
        lab.sh("ss -K dport 7411", user="root", on="ws1")  # the job's host then forgets the client
        eventually(lambda: len(host.sh("ss -Hxp").splitlines()) < before, "its channel to close")
        process.resume()
        eventually(lambda: lab.python(CLIENT, port, 2, timeout=20) == "2 2", "an answer")


def test_a_port_on_which_only_another_user_listens_is_not_reached(lab, server):
    host = lab.host_of(server)
    with host.spawn(sys.executable, "-m", "http.server", "8124", user="bob") as other:
        eventually(lambda: host.sh("ss -Htln sport 8124"))
        with lab.started("forward", server, "8124") as forward:
            assert lab.python(CLIENT, forward.stdout.readline().split(":")[1], 1) == ""
            assert "nothing of yours listens on port 8124" in forward.stderr.readline()
        other.kill()


def test_after_a_move_the_same_tab_has_its_kernels_variables(lab, require):
    require(shutil.which("chromium"), "needs chromium; run scripts/test")
    opener = lab.rig.write("browser", '#!/bin/sh\ncat "${1#file://}" >opened\n', user="alice")
    lab.sh(f"chmod +x {opener}")
    with lab.started("jupyter", env={"BROWSER": opener}) as jupyter:
        url = jupyter.stdout.readline().strip()
        job = lab.job("last")
        assert url.startswith("http://127.0.0.1:") and "token=" in url
        eventually(lambda: url in lab.sh("cat opened"), "the browser")
        with notebook_in_browser(lab.rig["ws1"], url) as notebook:
            assert notebook.run("x = 6 * 7; print('x is', x)") == "x is 42"
            with ThreadPoolExecutor() as threads, ExitStack() as held:
                reached = held.enter_context(criu_held(lab.rig, "restore", user="alice"))
                moving = threads.submit(lab.maxrm, "migrate", job["id"])
                reached()
                during_the_move = "import socket; print(x, 'on', socket.gethostname())"
                answer = notebook.run(during_the_move, once_entered=held.close)
                moving.result()
            assert answer == f"42 on {lab.job(job['id'])['host']}"
        assert lab.job(job["id"])["host"] != job["host"]
    with lab.started("attach", job["id"], on="ws2") as again:
        assert again.stdout.readline().partition("?")[2].strip() == url.partition("?")[2]


def test_a_missing_jupyterlab_is_named_before_anything_starts(lab):
    maxrm = shutil.which("maxrm")
    refused = lab.run(maxrm, "jupyter", env={"PATH": "/usr/bin"}, check=False)
    assert "pip install jupyterlab" in refused.stderr
    assert lab.json("jobs") == []
