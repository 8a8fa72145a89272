"""What must be asked of disks, the account database and the battery, any of which may hang."""

import fcntl
import os
import pwd
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import psutil

from maxrm.model import lending
from maxrm.wire.owner import user_name

POWER_SUPPLIES = "/sys/class/power_supply"


class Surroundings(NamedTuple):
    disk_free_mib: int = 0
    users: tuple[str, ...] = ()
    on_battery: bool = False
    opted_out: str = ""  # the file that says so


def account(name: str | None) -> pwd.struct_passwd | None:
    with suppress(KeyError, ValueError):
        return pwd.getpwnam(name) if name else None
    return None


def on_battery() -> bool:
    """Whether the host's own battery is running down; that of a mouse does not count."""

    def says(supply: str, name: str) -> str:
        with suppress(OSError), open(f"{POWER_SUPPLIES}/{supply}/{name}") as file:
            return file.read().strip()
        return ""

    supplies = os.listdir(POWER_SUPPLIES) if os.path.isdir(POWER_SUPPLIES) else []
    own = [supply for supply in supplies if says(supply, "scope") != "Device"]
    draining = any(says(supply, "status") == "Discharging" for supply in own)
    return draining and not any(
        says(supply, "type") == "Mains" and says(supply, "online") == "1" for supply in own
    )


class Surveyor:
    """Another thread may set `owner`, the host's named one, and `uids`, those logged in."""

    def __init__(self, folder: str, owner: str | None) -> None:
        self.owner = owner
        self.uids: Iterable[int] = ()
        self._folder = folder
        self._held: int | None = None

    def read(self) -> Surroundings:
        disk = os.statvfs(self._folder)
        users = {user.name for user in psutil.users()} | set(map(user_name, self.uids))
        return Surroundings(
            disk.f_bavail * disk.f_frsize >> 20, tuple(sorted(users)), on_battery(), self._opt_out()
        )

    def _opt_out(self) -> str:
        if os.path.lexists(lending.SYSTEM_OPT_OUT_FILE):
            return lending.SYSTEM_OPT_OUT_FILE
        owner = account(self.owner)
        with suppress(OSError):
            maker = os.lstat(lending.OPT_OUT_FILE).st_uid
            if owner is None or maker in (0, owner.pw_uid, os.getuid()):
                self._hold(lending.OPT_OUT_FILE)
                return lending.OPT_OUT_FILE
        at_home = os.path.join(owner.pw_dir, lending.HOME_OPT_OUT_FILE) if owner else ""
        return at_home if at_home and os.path.lexists(at_home) else ""

    def _hold(self, path: str) -> None:
        """Keep the file from systemd-tmpfiles, which spares what is locked or was lately read."""
        with suppress(OSError):
            held = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY)
            if self._held is not None:
                os.close(self._held)
            self._held = held
            fcntl.flock(held, fcntl.LOCK_SH | fcntl.LOCK_NB)
            os.read(held, 1)
