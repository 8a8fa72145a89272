"""The forecasts that the monitor master, the replay and the simulator get from the curves."""

from collections.abc import Iterable
from datetime import tzinfo
from typing import Self

import numpy as np

from maxrm.model.forecast import HORIZONS_S, FutureLoad, HostForecast, Outlook, PastLoad
from maxrm.monitor_master.curves import load_terms, rhythm, rollup, storage
from maxrm.monitor_master.curves.calendar import DAY_S, HOUR_S, Floats
from maxrm.monitor_master.curves.fitting import OCCUPANCY, CurveFitter
from maxrm.monitor_master.curves.load import LoadCurves
from maxrm.monitor_master.curves.records import Batch
from maxrm.monitor_master.curves.rhythm import Rhythm

_HOURS_AHEAD = 24
_POOL_SAMPLE = 512
_UNKNOWN_OCCUPANCY = 0.25


class ClassCurves(CurveFitter):
    """The curves of every host of one class. A host never seen gets those of the class."""

    def hosts(self) -> list[str]:
        return list(self.bins)

    def forget(self, host: str) -> None:
        self.flush()
        self.bins.pop(host, None)
        for part in storage.parts(self).values():
            part.by_host.pop(host, None)

    def dump(self) -> bytes:
        return storage.dump(self)

    @classmethod
    def load(cls, data: bytes, zone: tzinfo | None = None) -> Self:
        """Raises NewerFormat, or InvalidInput if `data` is damaged."""
        curves = cls(zone)
        storage.restore(curves, data)
        return curves

    def outlook(self, host: str, now: float) -> Outlook:
        fields = np.vstack(
            [
                *self.predict_load(self.cpu, [host], now, HORIZONS_S),
                *self.predict_load(self.memory, [host], now, HORIZONS_S),
                self.predict_change(host, now, False, HORIZONS_S),
                self.predict_change(host, now, True, HORIZONS_S),
            ]
        )
        return Outlook(*map(tuple, fields.round(4).tolist()))

    def forecast(self, host: str, now: float) -> HostForecast:
        outlook = self.outlook(host, now)
        open_ = self.bins.get(host)
        own = self.occupancy.read([host])[0]
        usual, _ = OCCUPANCY.pooled(self.occupancy.sample(), _UNKNOWN_OCCUPANCY)
        height, visits = own["height"].astype(np.float64), own["visits"]
        free = 1 - (visits * height + usual / 2) / (visits + 0.5)
        hours = Rhythm(height, visits > 0, rhythm.LEAST_PRESENCE_SWING)
        return HostForecast(
            host=host,
            made_at=now,
            observed_s=open_.observed_s if open_ else 0.0,
            load_words=self._load_words(host),
            step_s=HOUR_S,
            recent=self._recent(host, now),
            ahead=self._ahead(host, now),
            outlook=outlook,
            owner_present=open_.present if open_ and open_.sensed else None,
            presence_words=rhythm.presence_words(hours),
            free_by_hour=tuple(map(tuple, free.round(3).reshape(7, 24).tolist())),
        )

    def quiet_start(self, now: float) -> float | None:
        """See `next_quiet_start`."""
        return next_quiet_start([self], now)

    def _load_words(self, host: str) -> str:
        own = _load_rhythm(self.cpu.records.read([host]))
        if not own.complete and (usual := _load_rhythm(self.cpu.records.sample())).complete:
            return f"Too new to tell, so going by its class. {rhythm.load_words(usual)}"
        return rhythm.load_words(own)

    def _recent(self, host: str, now: float) -> tuple[PastLoad, ...]:
        last = int(now // HOUR_S)
        hours = range(last - rollup.HOURS + 1, last + 1)
        local_s = np.array([self.calendar.local(hour * HOUR_S) for hour in hours])
        columns = []
        for curves, recent in ((self.cpu, self.cpu_recent), (self.memory, self.memory_recent)):
            columns.append(recent.means(host, hours))
            columns.append(load_terms.fitted(curves.records.read([host]), local_s, HOUR_S))
        table = np.column_stack(columns)
        sampled = ~(np.isnan(table[:, 0]) & np.isnan(table[:, 2]))
        table[:, ::2] = np.where(np.isnan(table[:, ::2]), table[:, 1::2], table[:, ::2])
        return tuple(
            PastLoad(float(hour * HOUR_S), *row)
            for hour, row, shown in zip(hours, table.round(2).tolist(), sampled, strict=True)
            if shown
        )

    def _ahead(self, host: str, now: float) -> tuple[FutureLoad, ...]:
        table = np.column_stack(
            [*self._hourly(self.cpu, host, now), *self._hourly(self.memory, host, now)]
        )
        rows = table.round(2).tolist()
        return tuple(FutureLoad(now + hour * HOUR_S, *row) for hour, row in enumerate(rows))

    def _hourly(self, curves: LoadCurves, host: str, now: float) -> tuple[Floats, Floats]:
        """A forecast for each hour: that of the next hour, fading into the long-run curve."""
        ahead_s = np.arange(_HOURS_AHEAD, dtype=np.float64) * HOUR_S
        batch = curves.records.read([host])
        curve = load_terms.fitted(batch, self.calendar.local_ahead(now, ahead_s), HOUR_S)
        means, uppers = self.predict_load(curves, [host], now, (HOUR_S, 4 * HOUR_S))
        fade = np.exp(-ahead_s / (4 * HOUR_S))
        peak = float(batch["peak"][0])
        expected = np.clip(curve + fade * (means[0, 0] - curve[0]), 0, peak)
        margins = uppers[0] - means[0]
        margin = fade * margins[0] + (1 - fade) * np.hypot(*margins)
        return expected, np.minimum(expected + margin, peak)


def _load_rhythm(batch: Batch) -> Rhythm:
    return Rhythm(*load_terms.WEEKLY.pooled(batch["weekly"], 0), rhythm.LEAST_LOAD_SWING_PERCENT)


def _pool_rhythm(classes: list[ClassCurves]) -> Rhythm | None:
    """The owners' rhythm or, where they have none, that of the load."""
    for curves in classes:
        curves.flush()
    total = sum(len(curves.bins) for curves in classes) + 1
    pairs = [(curves, _POOL_SAMPLE * len(curves.bins) // total + 1) for curves in classes]
    owners = np.concatenate([curves.occupancy.sample(share) for curves, share in pairs])
    found = Rhythm(*OCCUPANCY.pooled(owners, 0), rhythm.LEAST_PRESENCE_SWING / 3)
    if not found.found:
        loads = np.concatenate([curves.cpu.records.sample(share) for curves, share in pairs])
        found = _load_rhythm(loads)
    return found if found.found else None


def next_quiet_start(classes: Iterable[ClassCurves], now: float) -> float | None:
    """When the pool's quiet hours next begin: `now` within them, None if it shows no rhythm yet.

    They are the same hours of every day, so that a job for the night waits for the evening on a
    day off too.
    """
    known = list(classes)
    found = _pool_rhythm(known) if known else None
    if found is None:
        return None
    quarter = now // 900 * 900
    moments = [now, *(quarter + step * 900 for step in range(1, 2 * DAY_S // 900))]
    local = known[0].calendar.local
    return next(at for at in moments if not found.busy_hours[int(local(at) % DAY_S // HOUR_S)])
