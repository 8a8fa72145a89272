"""Input on GNOME, from Mutter's idle monitor on the session bus."""

from typing import Any

from maxrm.monitor_slave.desktop.bus import Bus
from maxrm.monitor_slave.desktop.sensor import QUIET_MS

_MONITOR = "org.gnome.Mutter.IdleMonitor"
_PATH = "/org/gnome/Mutter/IdleMonitor/Core"


class GnomeSensor:
    """Polls for the end of input, as idle watches do not fire while idling is inhibited."""

    name = "gnome"

    def __init__(self) -> None:
        self._bus = Bus("SESSION", _MONITOR)
        self.link = self._bus.link
        self._watch: int | None = None
        self._active = False

    def wait(self, timeout_s: float) -> float:
        patience_s = min(timeout_s, QUIET_MS / 1000) if self._active else timeout_s
        if self._bus.next_signal(patience_s) == ("WatchFired", (self._watch,)):
            self._watch, self._active = None, True
            return 0.0
        idle_ms: int = self._call("GetIdletime")
        if idle_ms >= QUIET_MS and self._watch is None:
            self._watch = self._call("AddUserActiveWatch")
            idle_ms = self._call("GetIdletime")
        self._active = idle_ms < QUIET_MS
        return 0.0 if self._active else idle_ms / 1000

    def _call(self, method: str) -> Any:
        return self._bus.call(_PATH, _MONITOR, method)[0]
