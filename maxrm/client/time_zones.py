"""Finds the name of this process's time zone, so that the scheduler can look it up."""

import contextlib
import os
import time
from collections.abc import Iterator

from maxrm.model.errors import InvalidInput
from maxrm.model.options.cron_syntax import find_zone


def zone_name(wanted: str | None = None) -> str:
    """The IANA name of the zone wanted, or of the local one."""
    if wanted is not None:
        return find_zone(wanted).key
    for candidate in _candidates():
        with contextlib.suppress(InvalidInput):
            if (name := find_zone(candidate.rpartition("zoneinfo/")[2]).key) != "localtime":
                return name
    if time.timezone == 0 and not time.daylight:
        return "UTC"
    raise InvalidInput("this machine's time zone has no name; give one, like --tz Europe/Berlin")


def _candidates() -> Iterator[str]:
    setting = os.environ.get("TZ", "/etc/localtime").removeprefix(":")
    yield os.path.realpath(setting) if os.path.isabs(setting) else setting
    if setting == "/etc/localtime":
        with contextlib.suppress(OSError, UnicodeError), open("/etc/timezone") as file:
            yield file.read().strip()
