"""Moves a process out of its login session, into a scope of the user's own systemd.

There a logout cannot kill it (`KillUserProcesses`), another process's out-of-memory kill does not
stop it (`OOMPolicy`), and it may make control groups. None of this needs root.

The user's systemd ends with their last session unless the account *lingers*. So maxrm turns
lingering on while it has units on a host, and off again if it was off before. `folder` is always
the user's folder of state folders, which holds the file that records this.
"""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from maxrm.system.accounts import account_name
from maxrm.system.linux import cgroups
from maxrm.system.linux.tools import run_tool

_OWN_LINGERING = "lingering"  # this file exists while the account lingers only for maxrm
_MANAGER = (
    "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
)  # fmt: skip
_TIMEOUT_S = 10.0


def is_running() -> bool:
    return os.path.isdir("/run/systemd/system")


def lingers() -> bool:
    return os.path.exists(f"/var/lib/systemd/linger/{account_name()}")


@contextmanager
def lingering(folder: str) -> Iterator[bool]:
    """Turn lingering on, and yield whether it is. Start the unit that needs it within the block."""
    with _locked(folder):
        if is_running() and not lingers():
            claim_lingering(folder)
            if _set_lingering("enable-linger"):
                # A login without PAM has not started the user's systemd, so that begins only now.
                _comes_true(lambda: os.path.exists(f"/run/user/{os.geteuid()}/systemd/private"))
            else:
                os.unlink(f"{folder}/{_OWN_LINGERING}")
        yield is_running() and lingers()


def claim_lingering(folder: str) -> None:
    """Record that `end_lingering` is to turn it off."""
    os.close(os.open(f"{folder}/{_OWN_LINGERING}", os.O_WRONLY | os.O_CREAT, 0o600))


def end_lingering(folder: str) -> bool:
    """Turn off lingering that maxrm turned on, unless a unit other than the caller's needs it."""
    mark = f"{folder}/{_OWN_LINGERING}"
    with suppress(OSError), _locked(folder):
        if os.path.exists(mark) and not _other_units() and _set_lingering("disable-linger"):
            os.unlink(mark)
            return True
    return False


def move_to_scope(pid: int, name: str, folder: str) -> str | None:
    """Returns the folder of the new scope's control group, or None if the host allows no scope."""
    if not is_running() or os.geteuid() == 0:  # root needs neither the cure nor the delegation
        return None
    unit = f"maxrm-{name}-{pid}.scope"
    # Delegate also sets OOMPolicy=continue. The user's slice still limits the number of tasks.
    settings = f"4 PIDs au 1 {pid} Delegate b true TasksMax t {2**64 - 1}"
    settings += " CollectMode s inactive-or-failed"
    start = ["StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", *settings.split(), "0"]
    with suppress(OSError), lingering(folder) as is_on:
        is_asked = is_on and not run_tool("busctl", "--user", "call", *_MANAGER, *start).returncode
        if is_asked and _comes_true(lambda: cgroups.group_of(pid).endswith(f"/{unit}")):
            return cgroups.group_of(pid)
    end_lingering(folder)
    return None


def delegated_controllers() -> list[str]:
    """The controllers that the scopes of this account get. Its systemd must be running."""
    uid = os.geteuid()
    return cgroups.controllers_of(f"{cgroups.ROOT}/user.slice/user-{uid}.slice/user@{uid}.service")


def _set_lingering(verb: str) -> bool:
    return not run_tool("loginctl", "--no-ask-password", verb, str(os.geteuid())).returncode


def _other_units() -> list[str]:
    listing = ("list-units", "--plain", "--no-legend", "--state=active,activating", "maxrm-*")
    lines = os.fsdecode(run_tool("systemctl", "--user", *listing).stdout).splitlines()
    own = cgroups.group_of(os.getpid()).split("/")
    return [unit for line in lines if (unit := line.split()[0]) not in own]


def _comes_true(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.002)
    return True


@contextmanager
def _locked(folder: str) -> Iterator[None]:
    lock = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # a folder on NFS cannot be locked
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
    finally:
        os.close(lock)
