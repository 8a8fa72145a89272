"""Input on this host's desktops, from owners' watchers and the X displays that let us in."""

import math
import threading
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from maxrm.monitor_slave.desktop.sensor import CannotSense
from maxrm.monitor_slave.desktop.x11 import X11Sensor, own_authorities
from maxrm.monitor_slave.metrics.displays import Display
from maxrm.monitor_slave.metrics.probes import Mailbox
from maxrm.monitor_slave.owner.presence import InputHistory, WatchedDesktop
from maxrm.wire.messages.owner import WATCHER_HEARTBEAT_S
from maxrm.wire.transport.loop import boot_clock

_STALE_S = 2.5 * WATCHER_HEARTBEAT_S
_FIRST_RETRY_S, _LONGEST_RETRY_S = 1.0, 120.0
_JITTER_S = 0.25  # a heartbeat's idle time arrives late, which must not look like new input


@dataclass(slots=True)
class _InputSource:
    watch: WatchedDesktop
    received_at: float = -math.inf
    active: bool = False
    history: InputHistory = field(default_factory=InputHistory)


@dataclass(slots=True, eq=False)
class _DirectWatch:
    """The slave's own connection to one X display, and when to try it again."""

    display: Display
    retry_at: float = 0.0
    pause_s: float = 0.0
    wanted: bool = True


class DesktopInput:
    def __init__(self, mailbox: Mailbox, idle_s: float) -> None:
        self.idle_s = idle_s
        self._mailbox = mailbox
        self._sources: dict[Hashable, _InputSource] = {}
        self._past = InputHistory()  # the latest of the sources that have ended
        self._direct_watches: dict[Display, _DirectWatch] = {}

    def note(self, key: Hashable, watch: WatchedDesktop, idle_s: float) -> None:
        if not idle_s >= 0:
            return
        now, known = boot_clock(), key in self._sources
        source = self._sources.setdefault(key, _InputSource(watch))
        source.received_at, source.active = now, idle_s == 0
        if source.active or now - idle_s > source.history.last + _JITTER_S:
            source.history.note(now - idle_s, self.idle_s, whole=known)

    def drop(self, key: Hashable) -> None:
        """Remove a source that has ended. The input that it saw still counts."""
        if source := self._sources.pop(key, None):
            self._past = max(self._past, source.history, key=lambda each: each.ends_at(self.idle_s))

    def watches(self, now: float) -> list[WatchedDesktop]:
        return [source.watch for source in self._live(now)]

    def latest(self, now: float) -> tuple[float, float]:
        """When there last was input, and until when it counts."""
        if any(source.active for source in self._live(now)):
            return now, math.inf
        history = [self._past, *(source.history for source in self._sources.values())]
        return max(each.last for each in history), max(
            each.ends_at(self.idle_s) for each in history
        )

    def watch_displays(self, displays: Sequence[Display], now: float) -> None:
        """Watch each X display that lets this account in."""
        before = self._direct_watches
        self._direct_watches = {
            each: before.pop(each, _DirectWatch(each)) for each in displays if not each.wayland
        }
        for direct in before.values():
            # This display has turned out to be a guest's, so its input does not count.
            direct.wanted = False
            self._sources.pop(direct, None)
        for direct in self._direct_watches.values():
            if now >= direct.retry_at:
                direct.retry_at = math.inf
                threading.Thread(target=self._follow, args=(direct,), daemon=True).start()

    def _live(self, now: float) -> list[_InputSource]:
        return [source for source in self._sources.values() if now - source.received_at < _STALE_S]

    def _follow(self, direct: _DirectWatch) -> None:
        display, connected = direct.display, False
        with suppress(CannotSense, OSError):
            sensor = X11Sensor(display.name, [display.authority or "", *own_authorities()])
            connected, timeout_s = True, 0.0
            with sensor.link:
                while direct.wanted:
                    self._mailbox.post(partial(self._on_idle_time, direct, sensor.wait(timeout_s)))
                    timeout_s = WATCHER_HEARTBEAT_S
        self._mailbox.post(partial(self._on_disconnect, direct, connected))

    def _on_idle_time(self, direct: _DirectWatch, idle_s: float) -> None:
        if direct.wanted:
            self.note(direct, WatchedDesktop(X11Sensor.name, direct.display.name, None), idle_s)

    def _on_disconnect(self, direct: _DirectWatch, connected: bool) -> None:
        self.drop(direct)
        pause_s = 0.0 if connected else 2 * direct.pause_s
        direct.pause_s = min(max(pause_s, _FIRST_RETRY_S), _LONGEST_RETRY_S)
        direct.retry_at = boot_clock() + direct.pause_s
