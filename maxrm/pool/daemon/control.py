"""Starts, reloads and stops the node daemon of a state folder on this host."""

import fcntl
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from maxrm.model.errors import Unavailable

# Units and crontabs store this name, and `leftover_daemons` looks for it in command lines.
DAEMON_MODULE = "maxrm.pool.keeper"

_INHERITED_VARIABLES = frozenset(
    {
        "HOME", "USER", "LOGNAME", "SHELL", "PATH", "LANG", "TZ", "XDG_CONFIG_HOME",
        "PYTHONPATH", "PYTHONUSERBASE", "LD_LIBRARY_PATH", "DBUS_SYSTEM_BUS_ADDRESS",
    }
)  # fmt: skip
_JOB_VARIABLES = frozenset({"MAXRM_JOB_ID", "MAXRM_TASK_ID", "MAXRM_CPUS", "MAXRM_HOST"})


def module_command(module: str, *words: str) -> list[str]:
    """The command that runs a module with this Python. -P keeps the current folder off its path."""
    return [sys.executable, "-P", "-m", module, *words]


def service_environment() -> dict[str, str]:
    """The caller's environment, without what belongs to a login session or a job."""
    return {
        key: value
        for key, value in os.environ.items()
        if key in _INHERITED_VARIABLES
        or (key.startswith(("LC_", "MAXRM_")) and key not in _JOB_VARIABLES)
    }


def daemon_pid(folder: str) -> int | None:
    """The process id of this folder's daemon, if one runs. This costs only a few system calls."""
    try:
        lock = os.open(os.path.join(folder, "keeper.lock"), os.O_RDWR | os.O_NOFOLLOW)
    except OSError:
        return None
    try:
        os.lockf(lock, os.F_TEST, 0)
    except OSError:
        return int(os.pread(lock, 20, 0).strip() or 0) or None
    else:
        return None
    finally:
        os.close(lock)


@contextmanager
def change_lock(folder: str) -> Iterator[None]:
    """Hold the lock that lets one process at a time start or stop what is in this folder."""
    lock = os.open(os.path.join(folder, "change.lock"), os.O_RDWR | os.O_CREAT, 0o600)
    try:
        # A home on NFS may have no lock service, which is no reason not to start.
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
    finally:
        os.close(lock)


def start_daemon(folder: str) -> None:
    """Start a daemon with none of the caller's descriptors, folder or terminal."""
    import subprocess

    path = os.path.join(folder, "keeper.log")
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as log:
        subprocess.run(
            module_command(DAEMON_MODULE, folder),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd="/",
            env=service_environment(),
            start_new_session=True,
        )
    if daemon_pid(folder) is None:
        raise Unavailable(f"the services did not start ({last_log_line(path)}); see {path}")


def wait_for_daemon(folder: str) -> bool:
    """Wait a little for a daemon that systemd is starting."""
    deadline = time.monotonic() + 5
    while daemon_pid(folder) is None and time.monotonic() < deadline:
        time.sleep(0.02)
    return daemon_pid(folder) is not None


def reload_daemon(pid: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGHUP)


def stop_daemon(folder: str) -> None:
    """Stop the daemon, and return once it and its services have ended."""
    from maxrm.pool.daemon.node_daemon import end_orphans

    for number in (signal.SIGTERM, signal.SIGKILL):
        if pid := daemon_pid(folder):
            with suppress(ProcessLookupError):
                os.kill(pid, number)
                os.kill(pid, signal.SIGCONT)
        deadline = time.monotonic() + 20
        while daemon_pid(folder) and time.monotonic() < deadline:
            time.sleep(0.01)
    end_orphans(folder)


def running_modules(module: str, first_word: str) -> dict[int, int]:
    """The user id, by process id, of each process that runs this `module_command`."""
    from maxrm.system.linux import proc  # imported late, since every command loads this module

    found = {}
    for pid in proc.pids() if os.path.isdir("/proc") else ():
        with suppress(OSError):
            if proc.arguments(pid)[2:5] == ["-m", module, first_word]:
                found[pid] = os.stat(f"/proc/{pid}").st_uid
    return found


def leftover_daemons(folder: str) -> list[int]:
    """This account's daemons whose state folder was deleted, and which have yet to notice."""
    daemons, present = running_modules(DAEMON_MODULE, folder), daemon_pid(folder)
    return [pid for pid, uid in daemons.items() if uid == os.geteuid() and pid != present]


def stop_leftover_daemons(folder: str) -> None:
    """Stop them, and return once their services have released the pool's ports."""
    for pid in leftover_daemons(folder):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
    deadline = time.monotonic() + 20
    while leftover_daemons(folder) and time.monotonic() < deadline:
        time.sleep(0.05)


def last_log_line(log: str) -> str:
    try:
        with open(log, "rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - 1000, 0))
            return file.read().decode(errors="replace").strip().splitlines()[-1]
    except (OSError, IndexError):
        return "it logged nothing"
