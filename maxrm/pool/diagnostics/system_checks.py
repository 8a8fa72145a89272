"""The doctor's checks of how a Linux host is set up: homes, logout, sleep and permissions."""

import grp
import os
import pwd
import re
import shlex
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from glob import glob

from maxrm.model.pools.reports import Finding
from maxrm.pool.daemon.boot import run_tool
from maxrm.system.accounts import account_name

_SYSTEMD_FOLDERS = ("/usr/lib/systemd", "/usr/local/lib/systemd", "/run/systemd", "/etc/systemd")
_GNOME_POWER = ("org.gnome.settings-daemon.plugins.power", "sleep-inactive-ac-type")


def passed(check: str, detail: str) -> Finding:
    return Finding(check=check, verdict="ok", detail=detail)


def mount_of(path: str) -> tuple[str, str]:
    """The kind and the options of the file system that holds a path, which need not exist."""
    path, found, longest = os.path.realpath(path) + "/", ("", ""), 0
    with suppress(OSError), open("/proc/self/mounts", errors="surrogateescape") as mounts:
        for _, place, kind, options, *_ in map(str.split, mounts):
            place = re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), place).rstrip("/") + "/"
            if path.startswith(place) and len(place) >= longest:
                found, longest = (kind, options), len(place)
    return found


def home() -> Finding:
    folder = os.path.expanduser("~")
    kind, options = mount_of(folder)
    remedy = (
        "a key login gets no Kerberos ticket and unlocks no home; ask for an export without "
        "Kerberos (sec=sys), or submit from a folder that needs none"
    )
    try:
        os.listdir(folder)
    except OSError as error:
        detail = f"a key login cannot read {folder} ({error.strerror})"
        return Finding(check="home", verdict="problem", detail=detail, remedy=remedy)
    if kind in ("afs", "ecryptfs") or "sec=krb5" in options:
        detail = f"{folder} ({kind}) is open to key logins only while you are logged in otherwise"
        return Finding(check="home", verdict="warning", detail=detail, remedy=remedy)
    return passed("home", f"a key login can read {folder}")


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


def logout() -> Finding:
    settings, user = _systemd_settings("logind.conf"), account_name()
    # Distributions differ in the default, which only the running logind knows.
    login1 = ("org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager")
    live = run_tool("busctl", "get-property", *login1, "KillUserProcesses").stdout
    kills = b"true" in live if live else _is_on(settings.get("KillUserProcesses", "no"))
    if only := settings.get("KillOnlyUsers", "").split():
        kills = user in only
    if not kills or user in settings.get("KillExcludeUsers", "root").split():
        return passed("logout", "processes outlive a logout")
    return Finding(
        check="logout",
        verdict="problem",
        detail="logout kills processes (KillUserProcesses), so services and jobs end with SSH",
        remedy=(
            f"have root set KillUserProcesses=no, or KillExcludeUsers=root {user} and the pool's "
            "other users, in /etc/systemd/logind.conf, and restart systemd-logind"
        ),
    )


def _why_it_sleeps() -> str | None:
    masked = os.path.realpath("/etc/systemd/system/suspend.target") == os.devnull
    if masked or not _is_on(_systemd_settings("sleep.conf").get("AllowSuspend", "yes")):
        return None
    action = _systemd_settings("logind.conf").get("IdleAction", "ignore")
    if action not in ("ignore", "lock"):
        return f"logind's IdleAction is {action}"
    if time.clock_gettime(time.CLOCK_BOOTTIME) - time.monotonic() > 10:
        return "it has slept since it booted"
    if glob("/proc/acpi/button/lid/*"):
        return "it has a lid"
    if glob("/usr/*bin/gdm*") and b"suspend" in run_tool("gsettings", "get", *_GNOME_POWER).stdout:
        return "GNOME suspends it when idle"
    return None


def sleep() -> Finding:
    why = _why_it_sleeps()
    if why is None:
        return passed("sleep", "the scheduler's host stays awake")
    return Finding(
        check="sleep",
        verdict="warning",
        detail=f"the scheduler's host sleeps ({why}), and no job starts meanwhile",
        remedy=(
            "choose another <scheduler host>, or have root run: systemctl mask sleep.target "
            "suspend.target hibernate.target"
        ),
    )


def _trusted_paths(python: str, package: str) -> Iterator[tuple[str, bool]]:
    """Each path that starting a job relies on, and whether it is read or only traversed."""
    for path in dict.fromkeys([python, os.path.realpath(python), os.path.realpath(package)]):
        above = [path]
        while above[-1] != "/":
            above.append(os.path.dirname(above[-1]))
        yield from ((part, False) for part in reversed(above))
    for folder, folders, files in os.walk(package):
        folders[:] = [name for name in folders if name != "__pycache__"]
        yield from ((path, True) for path in (folder, *(f"{folder}/{name}" for name in files)))


def _others_can_write(found: os.stat_result) -> bool:
    if stat.S_ISDIR(found.st_mode) and found.st_mode & stat.S_ISVTX:
        return False
    if found.st_mode & stat.S_IWGRP and found.st_gid != 0:
        with suppress(KeyError):
            group, owner = grp.getgrgid(found.st_gid), pwd.getpwuid(found.st_uid).pw_name
            if group.gr_name != owner or set(group.gr_mem) - {owner}:
                return True
    return bool(found.st_mode & stat.S_IWOTH)


def install(python: str, package: str) -> Finding:
    """Check the permissions of the pool's copy of maxrm, through which all users' jobs start."""
    closed = None
    for path, is_read in _trusted_paths(python, package):
        try:
            found = os.stat(path)
        except FileNotFoundError:
            continue
        if _others_can_write(found):
            detail = f"others can write {path}, and so run code as every user of the pool"
            remedy = f"chmod -R go-w {shlex.quote(path)}"
            remedy = remedy if is_read else remedy.replace(" -R", "", 1)
            return Finding(check="install", verdict="problem", detail=detail, remedy=remedy)
        needed = stat.S_IROTH if is_read else stat.S_IXOTH
        if closed is None and not found.st_mode & needed:
            closed = path, "-R o+rX" if is_read else "o+x"
    if closed is None:
        return passed("install", "all can read it, and no others can write it")
    return Finding(
        check="install",
        verdict="warning",
        detail=f"other users cannot read {closed[0]}, so their jobs cannot start",
        remedy=f"chmod {closed[1]} {shlex.quote(closed[0])}, or install maxrm where all can read",
    )
