"""The doctor's checks of what systemd and GNOME do to jobs: logout, control groups and sleep."""

import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from glob import glob

from maxrm.model.pools.reports import Finding
from maxrm.model.units import format_duration
from maxrm.pool.diagnostics.system_checks import passed
from maxrm.system.accounts import account_name
from maxrm.system.linux import cgroups, systemd
from maxrm.system.linux.tools import run_tool

_SYSTEMD_FOLDERS = ("/usr/lib/systemd", "/usr/local/lib/systemd", "/run/systemd", "/etc/systemd")
_GNOME_POWER = "org.gnome.settings-daemon.plugins.power"
_NEVER_SLEEP = "systemctl mask sleep.target suspend.target hibernate.target"


def logout_and_cgroups(*, dedicated: bool) -> Iterator[Finding]:
    """Both depend on whether the account may linger, which only a trial shows."""
    controllers: list[str] | None = None
    if systemd.lingers():
        controllers = systemd.delegated_controllers()
    elif systemd.is_running():
        with tempfile.TemporaryDirectory(prefix="maxrm-") as folder:
            with systemd.lingering(folder) as lingers:
                controllers = systemd.delegated_controllers() if lingers else None
            systemd.end_lingering(folder)
    yield _logout(may_linger=controllers is not None)
    yield _cgroups(controllers, dedicated)


def _logout(*, may_linger: bool) -> Finding:
    settings, user = _systemd_settings("logind.conf"), account_name()
    # Distributions differ in the default, which only the running logind knows.
    login1 = ("org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager")
    live = run_tool("busctl", "get-property", *login1, "KillUserProcesses").stdout
    kills = b"true" in live if live else _is_on(settings.get("KillUserProcesses", "no"))
    if only := settings.get("KillOnlyUsers", "").split():
        kills = user in only
    if not kills or user in settings.get("KillExcludeUsers", "root").split():
        return passed("logout", "processes outlive a logout")
    if may_linger:
        return passed("logout", "logout kills processes, so maxrm runs outside the login session")
    return Finding(
        check="logout",
        verdict="problem",
        detail=(
            "logout kills processes (KillUserProcesses) and you may not linger, so services and "
            "jobs end with SSH"
        ),
        remedy=(
            f"have root run 'loginctl enable-linger {user}', and the same for the pool's other "
            "users, or set KillUserProcesses=no in /etc/systemd/logind.conf"
        ),
    )


def _cgroups(controllers: list[str] | None, dedicated: bool) -> Finding:
    """`controllers` are those that systemd delegates, or None if the account may not linger."""
    own_slice = f"user-{os.geteuid()}.slice"
    # Linux divides the CPU among users first if their slices have that controller.
    shares_by_user = "cpu" in cgroups.controllers_of(f"{cgroups.ROOT}/user.slice/{own_slice}")
    if controllers is None and shares_by_user and not dedicated:
        return Finding(
            check="cgroups",
            verdict="warning",
            detail="jobs get no control group, so a guest can take half of a CPU from other work",
            remedy=f"have root run: loginctl enable-linger {account_name()}",
        )
    if not controllers:
        return passed("cgroups", "jobs get no control group; priorities and signals do its work")
    named = ", ".join(name for name in ("cpu", "memory", "pids") if name in controllers)
    detail = f"each job gets a delegated control group ({named})"
    if dedicated or "cpu" not in controllers:
        return passed("cgroups", detail)
    return Finding(
        check="cgroups",
        verdict="ok",
        detail=f"{detail}, and a guest is throttled within 0.2 s when other work needs its CPU",
        remedy=(
            "for your jobs to give way with no delay, root can run this on hosts that are not "
            f"your own desk: systemctl set-property {own_slice} CPUWeight=idle"
        ),
    )


def sleep(*, schedules: bool) -> Finding:
    masked = os.path.realpath("/etc/systemd/system/suspend.target") == os.devnull
    if masked or not _is_on(_systemd_settings("sleep.conf").get("AllowSuspend", "yes")):
        return passed("sleep", "it never sleeps")
    action = _systemd_settings("logind.conf").get("IdleAction", "ignore")
    remedy = f"have root run: {_NEVER_SLEEP}"
    if action not in ("ignore", "lock"):
        why = f"logind's IdleAction is {action}"
    elif after_s := _gnome_suspends_after_s():
        why = f"GNOME suspends it after {format_duration(after_s)} without input"
        remedy = (
            remedy
            if schedules
            else (
                "its owner can run 'maxrm owner install', which keeps it awake while they are "
                f"logged in and guests run; for the login screen too, {remedy}"
            )
        )
    elif schedules and time.clock_gettime(time.CLOCK_BOOTTIME) - time.monotonic() > 10:
        why = "it has slept since it booted"
    elif schedules and glob("/proc/acpi/button/lid/*"):
        why = "it has a lid"
    else:
        return passed("sleep", "it stays awake while it is idle")
    if schedules:
        detail = f"the scheduler's host sleeps ({why}), and no job starts meanwhile"
        remedy = f"choose another <scheduler host>, or {remedy}"
    else:
        detail = f"it sleeps just when it could run jobs ({why})"
    return Finding(check="sleep", verdict="warning", detail=detail, remedy=remedy)


def _gnome_suspends_after_s() -> int:
    """The setting for mains power, as this account sees it. 0 means never, as on Ubuntu."""
    if not glob("/usr/lib*/gsd-power"):
        return 0
    action, timeout = (
        run_tool("gsettings", "get", _GNOME_POWER, f"sleep-inactive-ac-{key}").stdout.strip(b"'\n")
        for key in ("type", "timeout")
    )
    sleeps = action in (b"suspend", b"hibernate", b"shutdown")
    return int(timeout) if sleeps and timeout.isdigit() else 0


def _systemd_settings(name: str) -> dict[str, str]:
    """The settings as systemd reads them: the main file, then the drop-ins sorted by name."""
    mains = [
        f"{folder}/{name}" for folder in _SYSTEMD_FOLDERS if os.path.exists(f"{folder}/{name}")
    ]
    drop_ins = {
        os.path.basename(path): path
        for folder in _SYSTEMD_FOLDERS
        for path in glob(f"{folder}/{name}.d/*.conf")
    }
    settings: dict[str, str] = {}
    for path in (*mains[-1:], *(drop_ins[key] for key in sorted(drop_ins))):
        with suppress(OSError), open(path, errors="replace") as file:
            settings |= re.findall(r"(?m)^[ \t]*(\w+)[ \t]*=[ \t]*(.*?)[ \t]*$", file.read())
    return settings


def _is_on(value: str) -> bool:
    return value.lower() in ("1", "yes", "y", "true", "t", "on")
