"""Plays the scheduler and the monitor slave to a real runner."""

import contextlib
import functools
import itertools
import os
import queue
import select
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil

from maxrm.wire.messages import link, orders, owner
from maxrm.wire.transport.frames import FrameReader, frame
from tests.rig import eventually

PATIENCE_S = 60
_numbers = itertools.count(1)


def new_pool_id():
    return "test" + os.urandom(6).hex()


def spawn_here(*argv, env=None, **options):
    return subprocess.Popen(argv, env=os.environ | (env or {}), **options)


class RunnerHarness:
    """One user's runner on one host, and the newest link to it.

    `spawn` starts a command there. Jobs run in `folder`, which the test sees as `outside`.
    """

    def __init__(self, folder, *, spawn=spawn_here, outside=None, root=None, env=None, pool=None):
        self.pool_id = pool or new_pool_id()
        self.folder, self.outside = str(folder), Path(outside or folder)
        self.root = str(root or self.outside / "state")
        self.epoch, self.login = 1, None
        self._spawn, self._env = spawn, env

    @classmethod
    def on(cls, host, user, root="/var/tmp"):
        """On a host of the rig, with jobs in the user's home."""
        spawn = functools.partial(host.spawn, user=user)
        return cls(f"/home/{user}", spawn=spawn, outside=host.rig.home(user), root=root)

    def __enter__(self):
        self.connect()
        return self

    def __exit__(self, *_):
        self.disconnect()
        assert self.command("--stop").wait(PATIENCE_S) == 0

    @property
    def state(self):
        return Path(self.root, f"maxrm-{os.geteuid()}", self.pool_id)

    def command(self, *flags, env=None, **options):
        argv = [sys.executable, "-m", "maxrm.runner", *flags, self.pool_id, self.root]
        return self._spawn(*argv, env=(self._env or {}) | (env or {}), **options)

    def connect(self):
        """Opens a new link, leaving any old one to its fate, and returns its first Roster."""
        self.login = self.command(stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self._reader, self.inbox = FrameReader(link.FromRunner), []
        finder = link.GreetingFinder()
        while (found := finder.feed(self._read(PATIENCE_S))) is None:
            pass
        self.inbox += self._reader.feed(found[1])
        roster = self.expect(orders.Roster)
        self._clock_offset = roster.clock - time.monotonic()
        return roster

    def disconnect(self):
        if self.login and not self.login.stdin.closed:
            self.login.stdin.close()
            self.login.wait(PATIENCE_S)
            self.login.stdout.close()

    @property
    def clock(self):
        return time.monotonic() + self._clock_offset

    def send(self, message):
        data = frame(message)
        while data:
            data = data[self.login.stdin.write(data) :]

    def order(self, order, epoch=None):
        self.send(link.Ordered(epoch or self.epoch, order))

    def expect(self, kind, job=None, **fields):
        """Takes the first message, past or to come, of this kind and with these values."""
        fields |= {"job": job} if job else {}
        deadline = time.monotonic() + PATIENCE_S
        while True:
            for message in self.inbox:
                if isinstance(message, kind) and all(
                    getattr(message, name) == value for name, value in fields.items()
                ):
                    self.inbox.remove(message)
                    return message
            self.inbox += self._reader.feed(self._read(deadline - time.monotonic()))

    def roster(self):
        self.send(link.Ping())
        self.expect(link.Pong)
        self.inbox = [message for message in self.inbox if not isinstance(message, orders.Roster)]
        self.send(link.Recount())
        return self.expect(orders.Roster)

    def start_order(self, *command, job=None, attempt=1, lease_s=600, **fields):
        job = job or str(next(_numbers))
        of_order = {name: fields.pop(name) for name in {"closed", "image", "paused"} & set(fields)}
        launch = {
            "folder": self.folder,
            "environment": b"PATH=/usr/bin:/bin",
            "output": f"{self.folder}/{job}.out",
            "error": f"{self.folder}/{job}.err",
        }
        launch = orders.Launch(command=command, **launch | fields)
        return orders.StartAttempt(job, attempt, launch, self.clock, lease_s, **of_order)

    def start(self, *command, **fields):
        order = self.start_order(*command, **fields)
        self.order(order)
        return order.job

    def shell(self, line, **fields):
        """Starts a bash line, and returns its job once it has printed something."""
        job = self.start("bash", "-c", line, **fields)
        self.expect(orders.AttemptStarted, job)
        eventually(lambda: self.output(job), f"output from {line}", interval=0.01)
        return job

    def ended(self, job, attempt=1):
        end = self.expect(orders.AttemptEnded, job, attempt=attempt)
        self.order(orders.ForgetAttempt(job, attempt))
        return end

    def run(self, *command, **fields):
        return self.ended(self.start(*command, **fields))

    def stop(self, job, outcome="cancelled", attempt=1):
        self.order(orders.StopAttempt(job, attempt, outcome))
        return self.ended(job, attempt)

    def output(self, job, suffix="out"):
        return (self.outside / f"{job}.{suffix}").read_bytes()

    def own_processes(self, name):
        """`name` is maxrm-runner, or maxrm-super for the supervisors."""
        found = psutil.process_iter(["name", "cmdline"])
        named = [p for p in found if p.info["name"] == name]
        return [p for p in named if self.pool_id in (p.info["cmdline"] or ())]

    @property
    def process(self):
        def alone():
            """A supervisor has the runner's name for a moment after its fork."""
            found = self.own_processes("maxrm-runner")
            return len(found) == 1 and found[0]

        return eventually(alone, "one runner")

    def job_processes(self):
        """Those of all jobs whose supervisor lives."""
        found = []
        for supervisor in self.own_processes("maxrm-super"):
            with contextlib.suppress(psutil.NoSuchProcess):
                found += supervisor.children(recursive=True)
        return found

    def wait_for_processes(self, count):
        return eventually(
            lambda: len(found := self.job_processes()) == count and found, interval=0.01
        )

    def _read(self, timeout_s):
        ready = select.select([self.login.stdout], [], [], max(timeout_s, 0))[0]
        assert ready, f"the runner said nothing more than {self.inbox}"
        data = os.read(self.login.stdout.fileno(), 2**20)
        assert data, f"the link closed after {self.inbox}"
        return data


def state_of(process):
    try:
        return process.status() if process.is_running() else psutil.STATUS_DEAD
    except psutil.NoSuchProcess:
        return psutil.STATUS_DEAD


def gone(processes):
    """A process shows as a zombie once its first thread ends, but its last holds the files."""

    def is_gone(process):
        try:
            return state_of(process) == psutil.STATUS_DEAD or (
                state_of(process) == psutil.STATUS_ZOMBIE and process.num_threads() == 1
            )
        except psutil.NoSuchProcess:
            return True

    return all(map(is_gone, processes))


def stopped(processes):
    return all(state_of(process) == psutil.STATUS_STOPPED for process in processes)


def running(processes):
    going = (psutil.STATUS_RUNNING, psutil.STATUS_SLEEPING)
    return all(state_of(process) in going for process in processes)


class ScriptedSlave:
    """Listens where a pool's monitor slave would, and gives the verdict that it is told to."""

    def __init__(self, pool_id):
        self.heard = queue.Queue()
        self._verdict = owner.Verdict("run")
        self._guests = []
        self._lock = threading.Lock()
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(owner.socket_name(pool_id))
        self._listener.listen()
        self._wake, self._woken = socket.socketpair()
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._wake.close()
        self._thread.join()

    def set_verdict(self, action, cause="", **fields):
        self._verdict = owner.Verdict(action, cause, **fields)
        self._repeat()

    def expect(self, kind):
        while not isinstance(message := self.heard.get(timeout=PATIENCE_S), kind):
            pass
        return message

    def _repeat(self):
        with self._lock:
            for guest in self._guests:
                with contextlib.suppress(OSError):
                    guest.send(frame(self._verdict))

    def _serve(self):
        readers = {}
        while True:
            watched = [self._listener, self._woken, *readers]
            ready = select.select(watched, [], [], owner.HEARTBEAT_S)[0]
            if self._woken in ready:
                break
            for each in ready:
                if each is self._listener:
                    readers[each.accept()[0]] = FrameReader(owner.ToSlave)
                else:
                    self._receive(each, readers)
            self._repeat()
        for each in watched:
            each.close()

    def _receive(self, caller, readers):
        try:
            data = caller.recv(4096)
        except ConnectionError:
            data = b""
        for message in readers[caller].feed(data):
            if isinstance(message, owner.RegisterGuest):
                self._guests.append(caller)
            self.heard.put(message)
        if not data:
            del readers[caller]
            with self._lock:
                caller.close()
