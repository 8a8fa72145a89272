"""Keeps GNOME from suspending an idle desktop while guests run there on mains power.

Only suspending is inhibited, so the screen still blanks and locks. logind ignores the inhibitor
for the lid. It is dropped at the owner's first input, before they can ask for a suspend.
"""

import math
import os
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from maxrm.model.pools.lending import OwnerStatus
from maxrm.monitor_slave.desktop.sensor import CannotSense

if TYPE_CHECKING:
    from maxrm.monitor_slave.desktop.bus import Bus

_SERVICE, _PATH = "org.gnome.SessionManager", "/org/gnome/SessionManager"
_SUSPEND = 4  # among the flags of Inhibit
_REVIEW_S = 10.0
_BETWEEN_GUESTS_S = 30.0  # GNOME would suspend at once, before the next job has arrived


class SleepInhibitor:
    """`run` belongs in a thread of its own. `statuses` asks each of the host's pools."""

    def __init__(self, statuses: Callable[[], list[OwnerStatus]]) -> None:
        self._statuses = statuses
        self._is_idle = False
        self._is_stopped = False
        self._changed = threading.Event()
        self._guests_at = -math.inf
        self._holder: Bus | None = None  # the inhibitor lasts as long as this connection

    def note_idleness(self, is_idle: bool) -> None:
        self._is_idle = is_idle
        if not is_idle and self._holder:
            self._changed.set()

    def stop(self) -> None:
        self._is_stopped = True
        self._changed.set()

    def run(self) -> None:
        while not self._is_stopped:
            self._changed.clear()
            if not (self._is_idle and self._is_wanted()):
                self._release()
            elif not self._holder:
                self._hold()
            if self._is_idle or not self._holder:
                self._changed.wait(_REVIEW_S)
        self._release()

    def _is_wanted(self) -> bool:
        """A host that runs on its battery is not lent."""
        lending = [status for status in self._statuses() if not status.dedicated]
        lent = [each for each in lending if each.state == "absent" and each.lending.keep_awake]
        if any(status.guests for status in lent):
            self._guests_at = time.monotonic()
        is_recent = time.monotonic() - self._guests_at < _BETWEEN_GUESTS_S
        return bool(lent) and is_recent

    def _hold(self) -> None:
        if not os.environ.get("DBUS_SESSION_BUS_ADDRESS"):
            return
        from maxrm.monitor_slave.desktop.bus import Bus  # loads the D-Bus library

        try:
            self._holder = Bus("SESSION", _SERVICE)
            reason = "Jobs of the pool are running"
            self._holder.call(_PATH, _SERVICE, "Inhibit", "susu", "maxrm", 0, reason, _SUSPEND)
        except (CannotSense, OSError):  # the desktop is not GNOME
            self._release()

    def _release(self) -> None:
        if self._holder:
            self._holder.link.close()
            self._holder = None
