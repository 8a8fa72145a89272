"""Local time for the curves. Habits follow the wall clock, so they shift with daylight saving."""

from datetime import UTC, datetime, tzinfo

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

BIN_S = 300
HOUR_S = 3600
DAY_S = 24 * HOUR_S
WEEK_S = 7 * DAY_S
_EPOCH_AFTER_MONDAY_S = 3 * DAY_S
_ZONE_STEP_S = 900  # every zone changes its offset on a quarter hour


class Calendar:
    """Turns Unix time into local seconds since a Monday's midnight. No zone means this host's."""

    def __init__(self, zone: tzinfo | None = None) -> None:
        self.zone = zone
        self._offsets_s: dict[int, float] = {}

    def local(self, unix_time: float) -> float:
        quarter = int(unix_time // _ZONE_STEP_S)
        offset_s = self._offsets_s.get(quarter)
        if offset_s is None:
            if len(self._offsets_s) > 4096:
                self._offsets_s.clear()
            moment = datetime.fromtimestamp(quarter * _ZONE_STEP_S, UTC).astimezone(self.zone)
            offset = moment.utcoffset()
            offset_s = self._offsets_s[quarter] = offset.total_seconds() if offset else 0.0
        return unix_time + offset_s + _EPOCH_AFTER_MONDAY_S

    def local_ahead(self, now: float, ahead_s: Floats) -> Floats:
        """The local times at rising distances from `now`, across a change of offset too."""
        start, span_s = self.local(now), float(ahead_s[-1])
        shift_s = round(self.local(now + span_s) - start - span_s)
        if not shift_s:
            return start + ahead_s
        before_s, after_s = 0.0, span_s
        while after_s - before_s > 1:
            middle_s = (before_s + after_s) / 2
            if round(self.local(now + middle_s) - start - middle_s):
                after_s = middle_s
            else:
                before_s = middle_s
        return start + ahead_s + shift_s * (ahead_s > before_s)
