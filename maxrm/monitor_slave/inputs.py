"""Input on this host's desktops: from owners' watchers, and from the X displays within reach."""

import math
import threading
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from maxrm.monitor_slave.desktop.sensor import CannotSense
from maxrm.monitor_slave.desktop.x11 import X11Sensor, own_authorities
from maxrm.monitor_slave.displays import Display
from maxrm.monitor_slave.presence import Visits, Watch
from maxrm.monitor_slave.probes import Mailbox, boot_clock
from maxrm.wire.owner import WATCHER_HEARTBEAT_S

_STALE_S = 2.5 * WATCHER_HEARTBEAT_S
_FIRST_RETRY_S, _LONGEST_RETRY_S = 1.0, 120.0
_JITTER_S = 0.25  # a heartbeat's idle time arrives late, which must not look like new input


@dataclass(slots=True)
class _Source:
    watch: Watch
    heard_at: float
    active: bool


class Inputs:
    def __init__(self, mailbox: Mailbox, idle_s: float) -> None:
        self.idle_s = idle_s
        self._mailbox = mailbox
        self._visits = Visits()
        self._sources: dict[Hashable, _Source] = {}
        self._retries: dict[Display, tuple[float, float]] = {}  # when, and the pause before

    def note(self, key: Hashable, watch: Watch, idle_s: float) -> None:
        now = boot_clock()
        if idle_s >= 0:
            if idle_s == 0 or now - idle_s > self._visits.last + _JITTER_S:
                self._visits.note(now - idle_s, self.idle_s, whole=key in self._sources)
            self._sources[key] = _Source(watch, now, idle_s == 0)

    def drop(self, key: Hashable) -> None:
        self._sources.pop(key, None)

    def watches(self, now: float) -> list[Watch]:
        return [source.watch for source in self._live(now)]

    def last_at(self, now: float) -> float:
        return now if any(source.active for source in self._live(now)) else self._visits.last

    def present_until(self, now: float) -> float:
        if any(source.active for source in self._live(now)):
            return math.inf
        return self._visits.ends_at(self.idle_s)

    def reach(self, displays: Sequence[Display], now: float) -> None:
        """Watch each X display that lets this account in."""
        known = self._retries
        self._retries = {each: known.get(each, (now, 0.0)) for each in displays if not each.wayland}
        for display, (retry_at, pause_s) in self._retries.items():
            if now >= retry_at:
                self._retries[display] = (math.inf, pause_s)
                threading.Thread(target=self._follow, args=(display,), daemon=True).start()

    def _live(self, now: float) -> list[_Source]:
        return [source for source in self._sources.values() if now - source.heard_at < _STALE_S]

    def _follow(self, display: Display) -> None:
        key, watch, reached = object(), Watch(X11Sensor.name, display.name, None), False
        with suppress(CannotSense, OSError):
            sensor = X11Sensor(display.name, [display.authority or "", *own_authorities()])
            reached, timeout_s = True, 0.0
            with sensor.link:
                while True:
                    self._mailbox.post(partial(self.note, key, watch, sensor.wait(timeout_s)))
                    timeout_s = WATCHER_HEARTBEAT_S
        self._mailbox.post(partial(self._lost, key, display, reached))

    def _lost(self, key: Hashable, display: Display, reached: bool) -> None:
        self.drop(key)
        if display in self._retries:
            pause_s = 0.0 if reached else 2 * self._retries[display][1]
            pause_s = min(max(pause_s, _FIRST_RETRY_S), _LONGEST_RETRY_S)
            self._retries[display] = (boot_clock() + pause_s, pause_s)
