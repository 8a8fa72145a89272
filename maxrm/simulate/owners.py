"""Stands in for the monitors. Owners come and go as a trace says, and the real curves learn it."""

import heapq
import math
from collections.abc import Callable
from itertools import count

from msgspec.structs import replace

from maxrm.formats.trace import Trace
from maxrm.model.forecast import HORIZONS_S, Outlook
from maxrm.model.hosts import HostReport, HostSample
from maxrm.monitor_master.curves import ClassCurves
from maxrm.monitor_master.curves.calendar import Calendar
from maxrm.simulate.hosts import SimulatedHosts

AWAY = HostSample(owner="absent", disk_free_mib=2**20)
_THERE = HostSample(owner="present", disk_free_mib=2**20)
_NO_LOAD = (0.0,) * len(HORIZONS_S)


class SimulatedOwners:
    """Replays a trace. A row holds until the next one, and a gap counts as a present owner."""

    def __init__(
        self,
        trace: Trace,
        hosts: SimulatedHosts,
        idle_s: float,
        grace_s: float,
        kills: bool,
        learns: bool,
    ) -> None:
        self.returns = self.disturbed = 0
        self.knows_rhythm = False
        self._trace, self._hosts = trace, hosts
        self._idle_s, self._grace_s, self._kills = idle_s, grace_s, kills
        self._curves = ClassCurves() if learns else None
        self._row = 0
        self._present = dict.fromkeys(trace.hosts, False)
        self._changed_at = dict.fromkeys(trace.hosts, 0.0)
        self._occupied: set[str] = set()  # until the idle time has passed
        self._timers: list[tuple[float, int, Callable[[], None]]] = []
        self._numbers = count()
        self._forecast_at = self._rhythm_at = -math.inf
        self._changed: set[str] = set()

    @property
    def is_over(self) -> bool:
        return self._row == len(self._trace.times)

    def next_change(self) -> float:
        row_at = math.inf if self.is_over else self._trace.times[self._row]
        return min(row_at, self._timers[0][0]) if self._timers else row_at

    def advance(self, now: float, jobs_wait: bool) -> list[HostReport]:
        """What the monitors report now. Forecasts are renewed only if a decision needs them."""
        while not self.is_over and self._trace.times[self._row] <= now:
            self._take_row(now)
        while self._timers and self._timers[0][0] <= now:
            heapq.heappop(self._timers)[2]()
        stale = jobs_wait and self._curves is not None and now >= self._forecast_at + 300
        self._forecast_at = now if stale else self._forecast_at
        reports = [
            HostReport(host, self._sample(host, now), None, self._outlook(host))
            for host in self._trace.hosts
            if stale or host in self._changed
        ]
        self._changed.clear()
        return reports

    def _take_row(self, now: float) -> None:
        trace, curves = self._trace, self._curves
        if curves and curves.calendar.zone != trace.zones[self._row]:
            curves.calendar = Calendar(trace.zones[self._row])
        for host, value in zip(trace.hosts, trace.values[self._row], strict=True):
            there = value != 0
            if curves and not math.isnan(value):
                curves.observe(host, now, None, None, there)
            if there != self._present[host]:
                self._present[host], self._changed_at[host] = there, now
                (self._arrive if there else self._leave)(host, now)
        self._row += 1
        if curves and now >= self._rhythm_at + 86_400:
            self._rhythm_at, self.knows_rhythm = now, curves.quiet_start(now) is not None

    def _after(self, delay_s: float, act: Callable[[], None]) -> None:
        heapq.heappush(self._timers, (self._hosts.now + delay_s, next(self._numbers), act))

    def _arrive(self, host: str, now: float) -> None:
        running = [guest for guest in self._hosts.on(host) if not guest.frozen]
        self.returns += 1
        self.disturbed += bool(running)
        self._occupied.add(host)
        self._changed.add(host)
        for guest in running:
            self._hosts.freeze(guest, True)
        if running:
            self._after(self._grace_s, lambda: self._grace_ends(host))

    def _grace_ends(self, host: str) -> None:
        for guest in self._hosts.on(host):
            if guest.frozen and self._kills:
                self._hosts.end(guest, "evicted")

    def _leave(self, host: str, now: float) -> None:
        def lend() -> None:
            if self._changed_at[host] == now:
                self._occupied.discard(host)
                self._changed.add(host)
                for guest in self._hosts.on(host):
                    self._hosts.freeze(guest, False)

        self._after(self._idle_s, lend)

    def _sample(self, host: str, now: float) -> HostSample:
        if host in self._occupied:
            return _THERE
        return replace(AWAY, idle_s=now - self._changed_at[host])

    def _outlook(self, host: str) -> Outlook | None:
        if self._curves is None:
            return None
        # Only one of the two chances is ever read, by whether the owner is there.
        occupied = host in self._occupied
        change = self._curves.predict_change(host, self._hosts.now, occupied, HORIZONS_S)
        chances = tuple(change.ravel().tolist())
        return Outlook(_NO_LOAD, _NO_LOAD, _NO_LOAD, _NO_LOAD, chances, chances)
