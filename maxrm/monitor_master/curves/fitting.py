"""All the curves of one class of hosts, and how samples reach them."""

from collections.abc import Sequence
from datetime import tzinfo

import numpy as np

from maxrm.monitor_master.curves import load, load_terms, presence
from maxrm.monitor_master.curves.bins import OpenBin, end_of_bin
from maxrm.monitor_master.curves.calendar import BIN_S, DAY_S, HOUR_S, Calendar, Floats
from maxrm.monitor_master.curves.cycles import Cycle
from maxrm.monitor_master.curves.records import HostRecords
from maxrm.monitor_master.curves.rollup import RollUp

OCCUPANCY = Cycle(steps=168, step_s=HOUR_S, memory=6)
LARGEST_PERCENT = 25_600.0  # 256 CPUs at 100% each; differences must fit 16-bit floats
LATEST_TIME = 2e11
_BATCH = 256
_FOUND_AWAY_S = 2.0 * HOUR_S  # assumed absence of an owner who is first seen to be away
_SHORTEST_GAP_S = 600.0


class CurveFitter:
    """Sums samples into five-minute bins, and fits the closed bins of many hosts together.

    Not thread-safe. No method reads a clock, so the same samples always give the same curves.
    """

    def __init__(self, zone: tzinfo | None = None) -> None:
        self.calendar = Calendar(zone)
        self.cpu, self.memory = load.cpu_curves(), load.memory_curves()
        self.cpu_recent, self.memory_recent = RollUp(), RollUp()
        self.returning, self.leaving = presence.returning(), presence.leaving()
        self.occupancy = HostRecords(OCCUPANCY.layout)
        self.bins: dict[str, OpenBin] = {}
        self.pooled_hour = 0
        self._closed: dict[int, dict[str, tuple[float | None, ...]]] = {}

    def observe(
        self,
        host: str,
        unix_time: float,
        cpu_percent: float | None,
        memory_percent: float | None,
        owner_present: bool | None,
    ) -> None:
        """Take one sample. None, or a load that cannot be (NaN, negative), counts as unknown."""
        if not 0 <= unix_time < LATEST_TIME:
            return
        now = self.bins.get(host)
        if now is None:
            now = self.bins[host] = OpenBin(unix_time, due=unix_time)
        step_s = unix_time - now.last_time
        if step_s < 0 or (step_s > _SHORTEST_GAP_S and step_s > 3 * now.period_s):
            self._skip(host, now, unix_time)
            step_s = 0.0
        elif step_s:
            now.period_s += 0.25 * (step_s - now.period_s) if now.period_s else step_s
        now.last_time = unix_time
        now.observed_s += step_s
        now.spell_s += step_s
        if cpu_percent is not None and 0 <= cpu_percent <= LARGEST_PERCENT:
            now.cpu_sum += cpu_percent
            now.cpu_count += 1
        if memory_percent is not None and 0 <= memory_percent <= LARGEST_PERCENT:
            now.memory_sum += memory_percent
            now.memory_count += 1
        if owner_present is not None:
            now.present_sum += owner_present
            now.present_count += 1
            if now.sensed:
                now.unfitted_s += step_s
            if owner_present != now.present:
                self._fit_spell(host, now, ended=True)
                found_away = now.present is None and not owner_present
                now.present, now.spell_s = bool(owner_present), _FOUND_AWAY_S * found_away
        now.sensed = owner_present is not None
        # A bin closes with its last sample, so that the curves never lag a slow sampler.
        if unix_time + now.period_s >= now.due:
            self._close(host, now)

    def _skip(self, host: str, now: OpenBin, unix_time: float) -> None:
        """Pass over a gap or a step of the clock, learning nothing about the time between."""
        self._close(host, now)
        gap_s = unix_time - now.last_time
        if gap_s > 0:
            # Repeated gaps are a slower sampler, so each one lengthens the period a little.
            now.period_s = min(gap_s, 1.5 * now.period_s or gap_s, DAY_S)
            now.spell_s = 0.0 if now.present else now.spell_s + gap_s
        now.due = end_of_bin(unix_time)

    def _fit_spell(self, host: str, now: OpenBin, ended: bool) -> None:
        span_s, now.unfitted_s = now.unfitted_s, 0.0
        if span_s > 0:
            hazard = self.leaving if now.present else self.returning
            middle_s = self.calendar.local(now.last_time - span_s / 2)
            hazard.learn(host, middle_s, now.spell_s - span_s / 2, span_s, ended)

    def _close(self, host: str, now: OpenBin) -> None:
        self._fit_spell(host, now, ended=False)
        late_s = 2 * now.period_s if now.period_s < BIN_S / 4 else 0
        bin_ = int((now.last_time - late_s) // BIN_S)
        now.due = end_of_bin(now.last_time + now.period_s)
        if now.cpu_count or now.memory_count or now.present_count:
            closed = self._closed
            if host in closed.get(bin_, ()) or (closed and bin_ not in closed):
                self.flush()
            waiting = self._closed.setdefault(bin_, {})
            waiting[host] = (*now.take_means(), max(now.period_s, BIN_S))
            if len(waiting) >= _BATCH:
                self.flush()

    def flush(self) -> None:
        """Fit the closed bins that still wait for a full batch."""
        closed, self._closed = self._closed, {}
        for bin_, waiting in closed.items():
            self._fit_bin(bin_, list(waiting), np.array(list(waiting.values()), dtype=np.float64))

    def _fit_bin(self, bin_: int, names: list[str], means: Floats) -> None:
        local_s = self.calendar.local(bin_ * BIN_S)
        hour = bin_ * BIN_S // HOUR_S
        known = ~np.isnan(means)
        loads = (self.cpu, self.cpu_recent), (self.memory, self.memory_recent)
        for column in np.flatnonzero(known[:, :3].any(axis=0)):
            rows = np.flatnonzero(known[:, column])
            hosts, values = [names[row] for row in rows.tolist()], means[rows, column]
            if column < len(loads):
                curves, recent = loads[column]
                if hour != self.pooled_hour:
                    curves.pool()
                curves.learn(hosts, bin_, local_s, values, means[rows, 3])
                recent.add(hosts, hour, values)
            else:
                batch = self.occupancy.read(hosts)
                OCCUPANCY.learn(batch, local_s, values)
                self.occupancy.write(hosts, batch)
        self.pooled_hour = hour

    def predict_load(
        self,
        curves: load.LoadCurves,
        hosts: Sequence[str],
        now: float,
        horizons_s: tuple[float, ...],
    ) -> tuple[Floats, Floats]:
        """The expected mean (host, horizon) of `self.cpu` or `self.memory`, and its 90% bound."""
        self.flush()
        batch = curves.records.read(hosts)
        local_s = self.calendar.local(end_of_bin(now))
        for row, host in enumerate(hosts):
            if (open_ := self.bins.get(host)) is None:
                continue
            cpu = curves is self.cpu
            if count := open_.cpu_count if cpu else open_.memory_count:
                mean = (open_.cpu_sum if cpu else open_.memory_sum) / count
                load_terms.blend_in_open_bin(batch[row : row + 1], mean, count * open_.period_s)
            silent_s = now - open_.last_time - open_.period_s
            if silent_s > _SHORTEST_GAP_S:
                load_terms.decay_drift(batch[row : row + 1], local_s, silent_s)
        return curves.predict(batch, local_s, horizons_s)

    def predict_change(
        self, host: str, now: float, present: bool, horizons_s: tuple[float, ...]
    ) -> Floats:
        """The chance that an owner who is `present`, or not, changes that within each horizon.

        If the owner was last seen in the other state, the spell is taken to start `now`.
        """
        open_ = self.bins.get(host)
        spell_s, period_s = 0.0, open_.period_s if open_ else 0.0
        if open_ is None or open_.present is None:
            spell_s = 0.0 if present else _FOUND_AWAY_S
        elif open_.present == present:
            spell_s = open_.spell_s + max(now - open_.last_time, 0)
        hazard = self.leaving if present else self.returning
        return hazard.chance(host, self.calendar, now, spell_s, horizons_s, period_s)

    def predict_presence(self, host: str, now: float, horizon_s: float) -> float:
        """The chance that some sample after `now`, and within the horizon, finds the owner."""
        open_ = self.bins.get(host)
        if open_ is None or not open_.present:
            return float(self.predict_change(host, now, False, (horizon_s,))[0])
        silent_s = max(now - open_.last_time, 0)
        next_s = max(min(round(open_.period_s), horizon_s), 1)
        if silent_s:
            next_s += round(min(silent_s, DAY_S) / BIN_S) * BIN_S
        gone = float(self.predict_change(host, open_.last_time, True, (next_s,))[0])
        rest_s = horizon_s - round(open_.period_s)
        if rest_s > 0:
            gone *= 1 - float(self.predict_change(host, now + open_.period_s, False, (rest_s,))[0])
        return 1 - gone
