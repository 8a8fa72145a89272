"""Readings of disks, the account database and the battery, any of which may hang."""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import psutil

from maxrm.system.accounts import user_name

_POWER_SUPPLIES = "/sys/class/power_supply"


class SlowReadings(NamedTuple):
    disk_free_mib: int = 0
    users: tuple[str, ...] = ()
    on_battery: bool = False


def on_battery() -> bool:
    """Whether the host's own battery is running down; that of a mouse does not count."""

    def read_attribute(supply: str, name: str) -> str:
        with suppress(OSError), open(f"{_POWER_SUPPLIES}/{supply}/{name}") as file:
            return file.read().strip()
        return ""

    supplies = os.listdir(_POWER_SUPPLIES) if os.path.isdir(_POWER_SUPPLIES) else []
    own = [supply for supply in supplies if read_attribute(supply, "scope") != "Device"]
    draining = any(read_attribute(supply, "status") == "Discharging" for supply in own)
    return draining and not any(
        read_attribute(supply, "type") == "Mains" and read_attribute(supply, "online") == "1"
        for supply in own
    )


def take_slow_readings(folder: str, uids: Iterable[int]) -> SlowReadings:
    """`uids` are known to be logged in; utmp, where there is one, adds to them."""
    disk = os.statvfs(folder)
    users = {user.name for user in psutil.users()} | set(map(user_name, uids))
    return SlowReadings(disk.f_bavail * disk.f_frsize >> 20, tuple(sorted(users)), on_battery())
