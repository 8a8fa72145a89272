"""The node daemon, which starts a host's services and restarts those that end.

It idles on every workstation, so it imports little and sleeps until a signal comes. SIGHUP makes
it read its plan again, and SIGTERM ends it and its services. `pool/keeper.py` runs it.
"""

import fcntl
import json
import os
import select
import signal
import time
from contextlib import suppress
from typing import Any

from maxrm.system.linux.proc import read_process
from maxrm.system.linux.tmpfiles import protect_from_tmpfiles

# "keeper" is the daemon's name on disk, which the state folders of existing pools use.
PLAN_FILE, LOCK_FILE, CHILDREN_FILE = "keeper.plan", "keeper.lock", "keeper.children"
LOG_FILE = "keeper.log"
PLAN_VERSION = 1
MAX_LOG_BYTES = 2 * 1024 * 1024

_ROUND_S = 20.0
_STEADY_S = 10.0  # a service that ran this long is restarted at once
_MAX_PAUSE_S = 10.0
_GRACE_S = 8.0  # between SIGTERM and SIGKILL


def _log(message: str) -> None:
    with suppress(OSError):  # a full disk must not end the daemon
        os.write(2, f"{time.strftime('%Y-%m-%dT%H:%M:%S%z')} {message}\n".encode())


class _ManagedService:
    """One service of the plan, running or due to start."""

    def __init__(self, name: str, entry: dict[str, Any]) -> None:
        self.name = name
        self.entry = entry
        self.pid = 0
        self.started_at = 0.0
        self.due_at = 0.0
        self.pause_s = 0.0

    def start(self) -> None:
        self.started_at = time.monotonic()
        log = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        command = self.entry["command"]
        try:
            self.pid = os.posix_spawnp(
                command[0],
                command,
                os.environ,
                file_actions=[
                    (os.POSIX_SPAWN_OPEN, 2, self.entry["log"], log, 0o600),
                    (os.POSIX_SPAWN_DUP2, 2, 1),
                ],
                setpgroup=0,
            )
        except OSError as error:
            self.ended(f"could not start ({error})")
        else:
            _log(f"started {self.name} as process {self.pid}")

    def ended(self, how: str) -> None:
        now = time.monotonic()
        steady = now - self.started_at >= _STEADY_S
        self.pause_s = 0.0 if steady else min(self.pause_s * 2 or 0.1, _MAX_PAUSE_S)
        self.pid, self.due_at = 0, now + self.pause_s
        _log(f"{self.name} {how}; starting it again in {self.pause_s:g} s")


class _NodeDaemon:
    def __init__(self, folder: str, lock: int) -> None:
        self._folder = folder
        self._lock = lock
        self._children: dict[str, _ManagedService] = {}

    def run(self, signals: int) -> None:
        self._read_plan()
        while self._has_folder():
            self._reap()
            self._start_due()
            for log in (LOG_FILE, *(child.entry["log"] for child in self._children.values())):
                _rotate(os.path.join(self._folder, log))
            waits = [c.due_at - time.monotonic() for c in self._children.values() if not c.pid]
            if select.select([signals], [], [], max(min([_ROUND_S, *waits]), 0))[0]:
                numbers = os.read(signals, 256)
                if signal.SIGTERM in numbers or signal.SIGINT in numbers:
                    break
                if signal.SIGHUP in numbers:
                    self._read_plan()
        _terminate([child.pid for child in self._children.values() if child.pid])
        _log("stopped")

    def _has_folder(self) -> bool:
        return os.fstat(self._lock).st_nlink > 0

    def _read_plan(self) -> None:
        try:
            with open(os.path.join(self._folder, PLAN_FILE), "rb") as file:
                plan = json.load(file)
            if plan["version"] > PLAN_VERSION:
                raise ValueError("a newer maxrm wrote it")
            entries: dict[str, dict[str, Any]] = plan["services"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            _log(f"keeping the services as they are, since the plan cannot be read: {error}")
            return
        self._reap()
        old = self._children
        kept = {name: child for name, child in old.items() if entries.get(name) == child.entry}
        _terminate([child.pid for name, child in old.items() if name not in kept and child.pid])
        for child in kept.values():
            child.due_at = 0.0
            if child.pid and child.entry["reloads"]:
                os.kill(child.pid, signal.SIGHUP)
        self._children = {
            name: kept.get(name) or _ManagedService(name, entries[name]) for name in entries
        }

    def _reap(self) -> None:
        for child in self._children.values():
            if child.pid:
                pid, status = os.waitpid(child.pid, os.WNOHANG)
                if pid:
                    code = os.waitstatus_to_exitcode(status)
                    child.ended(f"exited with {code}" if code >= 0 else f"died of signal {-code}")

    def _start_due(self) -> None:
        now = time.monotonic()
        due = [child for child in self._children.values() if not child.pid and child.due_at <= now]
        for child in due:
            child.start()
        if due:
            running = {c.name: [c.pid, _identity(c.pid)] for c in self._children.values() if c.pid}
            with suppress(OSError), open(os.path.join(self._folder, CHILDREN_FILE), "w") as file:
                json.dump(running, file)


def _identity(pid: int) -> str | None:
    """A text that tells a process from a later one with its id, or None if it has ended."""
    process = read_process(pid)
    if process is None or process.state == b"Z":
        return None
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id") as boot_id:
        return f"{boot_id.read().strip()}/{process.start_ticks}"
    return None


def running_services(folder: str) -> dict[str, int]:
    """The process id of each service that a daemon started here and that still runs."""
    try:
        with open(os.path.join(folder, CHILDREN_FILE), "rb") as file:
            recorded = json.load(file)
        return {
            name: pid
            for name, (pid, identity) in recorded.items()
            if identity and _identity(pid) == identity
        }
    except (OSError, ValueError):
        return {}


def end_orphans(folder: str) -> None:
    """End the services of a daemon that was killed. They keep running until this is called."""
    _terminate(list(running_services(folder).values()))


def _terminate(pids: list[int]) -> None:
    """End these processes, and what is left of their process groups."""
    left = pids
    for number, send in ((signal.SIGTERM, os.kill), (signal.SIGKILL, os.killpg)):
        for pid in pids:
            with suppress(ProcessLookupError, PermissionError):
                send(pid, number)
                send(pid, signal.SIGCONT)
        deadline = time.monotonic() + _GRACE_S
        while (left := [pid for pid in left if _is_alive(pid)]) and time.monotonic() < deadline:
            time.sleep(0.01)


def _is_alive(pid: int) -> bool:
    try:
        return os.waitpid(pid, os.WNOHANG)[0] == 0
    except ChildProcessError:
        return _identity(pid) is not None


def _rotate(log: str) -> None:
    """Move the end of a long log to NAME.old.log. Its writer appends, so it carries on."""
    with suppress(OSError):
        if os.stat(log).st_size > MAX_LOG_BYTES:
            with open(log, "rb+") as file:
                file.seek(-MAX_LOG_BYTES, os.SEEK_END)
                end = file.read(2 * MAX_LOG_BYTES)
                file.truncate(0)
            with open(f"{log.removesuffix('.log')}.old.log", "wb") as old:
                old.write(end)


def _signal_pipe() -> int:
    """Return a pipe that yields signal numbers. No signal stays ignored or blocked."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGCHLD):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    return reader


def _redirect_stderr(log: str) -> None:
    """Log to this file whoever started the daemon. The line in the crontab discards stderr."""
    with suppress(OSError):
        descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        if descriptor != 2:
            os.dup2(descriptor, 2)
            os.close(descriptor)


def _detach(folder: str) -> None:
    """Go on in a child, which the parent first moves out of the login session if it can."""
    moved, moving = os.pipe()
    if child := os.fork():
        from maxrm.system.linux import systemd  # only here, so that the daemon stays small

        users_folder, pool_id = os.path.split(folder)
        systemd.move_to_scope(child, f"{pool_id}-services", users_folder)
        os._exit(0)
    os.close(moving)
    os.read(moved, 1)
    os.close(moved)


def main(folder: str, *, detach: bool) -> None:
    """With `detach` the first process exits, and stdout closes once the daemon takes signals."""
    if detach:
        _detach(folder)
    os.umask(0o077)
    os.chdir("/")
    _redirect_stderr(os.path.join(folder, LOG_FILE))
    signals = _signal_pipe()
    lock = os.open(os.path.join(folder, LOCK_FILE), os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        _log("another node daemon is running here")
        return
    os.pwrite(lock, b"%-20d" % os.getpid(), 0)
    protect_from_tmpfiles(folder)
    end_orphans(folder)
    os.dup2(2, 1)
    _NodeDaemon(folder, lock).run(signals)
