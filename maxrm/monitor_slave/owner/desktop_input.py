"""Input on this host's desktops: from owners' watchers, and from the X displays within reach."""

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
    heard_at: float = -math.inf
    active: bool = False
    visits: InputHistory = field(default_factory=InputHistory)


@dataclass(slots=True, eq=False)
class _DirectWatch:
    """The slave's own tries at one X display."""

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
        self._reaches: dict[Display, _DirectWatch] = {}

    def note(self, key: Hashable, watch: WatchedDesktop, idle_s: float) -> None:
        if not idle_s >= 0:
            return
        now, known = boot_clock(), key in self._sources
        source = self._sources.setdefault(key, _InputSource(watch))
        source.heard_at, source.active = now, idle_s == 0
        if source.active or now - idle_s > source.visits.last + _JITTER_S:
            source.visits.note(now - idle_s, self.idle_s, whole=known)

    def drop(self, key: Hashable) -> None:
        """The source has ended, but the input that it saw still counts."""
        if source := self._sources.pop(key, None):
            self._past = max(self._past, source.visits, key=lambda each: each.ends_at(self.idle_s))

    def watches(self, now: float) -> list[WatchedDesktop]:
        return [source.watch for source in self._live(now)]

    def latest(self, now: float) -> tuple[float, float]:
        """When there last was input, and until when it counts."""
        if any(source.active for source in self._live(now)):
            return now, math.inf
        visits = [self._past, *(source.visits for source in self._sources.values())]
        return max(each.last for each in visits), max(each.ends_at(self.idle_s) for each in visits)

    def reach(self, displays: Sequence[Display], now: float) -> None:
        """Watch each X display that lets this account in."""
        before = self._reaches
        self._reaches = {
            each: before.pop(each, _DirectWatch(each)) for each in displays if not each.wayland
        }
        for reach in before.values():
            # One that is still being watched has turned out to be a guest's, input and all.
            reach.wanted = False
            self._sources.pop(reach, None)
        for reach in self._reaches.values():
            if now >= reach.retry_at:
                reach.retry_at = math.inf
                threading.Thread(target=self._follow, args=(reach,), daemon=True).start()

    def _live(self, now: float) -> list[_InputSource]:
        return [source for source in self._sources.values() if now - source.heard_at < _STALE_S]

    def _follow(self, reach: _DirectWatch) -> None:
        display, reached = reach.display, False
        with suppress(CannotSense, OSError):
            sensor = X11Sensor(display.name, [display.authority or "", *own_authorities()])
            reached, timeout_s = True, 0.0
            with sensor.link:
                while reach.wanted:
                    self._mailbox.post(partial(self._sensed, reach, sensor.wait(timeout_s)))
                    timeout_s = WATCHER_HEARTBEAT_S
        self._mailbox.post(partial(self._lost, reach, reached))

    def _sensed(self, reach: _DirectWatch, idle_s: float) -> None:
        if reach.wanted:
            self.note(reach, WatchedDesktop(X11Sensor.name, reach.display.name, None), idle_s)

    def _lost(self, reach: _DirectWatch, reached: bool) -> None:
        self.drop(reach)
        pause_s = 0.0 if reached else 2 * reach.pause_s
        reach.pause_s = min(max(pause_s, _FIRST_RETRY_S), _LONGEST_RETRY_S)
        reach.retry_at = boot_clock() + reach.pause_s
