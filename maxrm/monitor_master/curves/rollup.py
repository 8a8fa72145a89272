"""Hourly means of the last two days, kept only to be shown beside the fitted curve."""

from collections.abc import Sequence

import numpy as np

from maxrm.monitor_master.curves.calendar import Floats
from maxrm.monitor_master.curves.records import HostRecords

HOURS = 48
_LAYOUT = np.dtype([("hour", "<i4"), ("count", "<f4"), ("sum", "<f4"), ("mean", "<f2", HOURS)])


class RollUp:
    def __init__(self) -> None:
        self.records = HostRecords(_LAYOUT)
        blank = np.zeros(1, _LAYOUT)
        blank["mean"] = np.nan
        self.records.template = blank.tobytes()

    def add(self, hosts: Sequence[str], hour: int, values: Floats) -> None:
        """Count one value for each host in `hour`, which is in hours of Unix time."""
        batch = self.records.read(hosts)
        passed = hour - batch["hour"]
        if passed.any():
            # Slots skipped by a gap, or left in the future by the clock, hold other hours' means.
            age = (hour - np.arange(HOURS)) % HOURS
            stale = (age < passed[:, None]) | (age >= HOURS + passed[:, None])
            batch["mean"][stale] = np.nan
            batch["count"][passed != 0] = batch["sum"][passed != 0] = 0
            batch["hour"] = hour
        batch["count"] += 1
        batch["sum"] += values
        batch["mean"][:, hour % HOURS] = batch["sum"] / batch["count"]
        self.records.write(hosts, batch)

    def means(self, host: str, hours: range) -> Floats:
        """The host's mean in each of these hours, or NaN where there is none."""
        record = self.records.read([host])[0]
        wanted = np.array(hours)
        age = record["hour"] - wanted
        kept = (age >= 0) & (age < HOURS)
        return np.where(kept, record["mean"][wanted % HOURS].astype(np.float64), np.nan)
