"""Finds the busy and the quiet hours in a weekly curve, and describes them in a sentence."""

import numpy as np
from numpy.typing import NDArray

from maxrm.monitor_master.curves.calendar import Floats

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
LEAST_LOAD_SWING_PERCENT = 3.0
LEAST_PRESENCE_SWING = 0.15
_LEAST_EXPLAINED = 0.5
_SHORTEST_PART_HOURS = 3
_SPANS = [
    (start, length)
    for start in range(24)
    for length in range(_SHORTEST_PART_HOURS, 25 - _SHORTEST_PART_HOURS)
]
_IN_SPAN = np.array([(np.arange(24) - start) % 24 < length for start, length in _SPANS])


class Rhythm:
    """The one span of the day that best splits a week's 168 hours into busy and quiet ones."""

    def __init__(self, week: Floats, seen: NDArray[np.bool], least_swing: float) -> None:
        days, known = week.reshape(7, 24), seen.reshape(7, 24)
        self.complete = bool(known.any(axis=0).all())
        self.mean = float(week[seen].mean()) if seen.any() else 0.0
        day = (days * known).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        inside = _IN_SPAN.sum(axis=1)
        high, low = _IN_SPAN @ day / inside, ~_IN_SPAN @ day / (24 - inside)
        explained = np.maximum(high - low, 0) ** 2 * inside * (24 - inside) / 24**2
        best = int(explained.argmax())
        self.busy_hours: NDArray[np.bool] = _IN_SPAN[best]
        self.start_hour, length = _SPANS[best]
        self.end_hour = (self.start_hour + length) % 24
        self.quiet = float(low[best])
        # A span that passes midnight belongs to the day on which it starts.
        filled = np.where(known, days, day).ravel()
        spans = np.roll(filled, -self.start_hour).reshape(7, 24)[:, :length].mean(axis=1)
        self.busy_days = spans - self.quiet >= (spans.max() - self.quiet) / 3
        self.busy = float(spans[self.busy_days].mean()) if self.busy_days.any() else self.quiet
        self.found = bool(
            self.complete
            and self.busy - self.quiet >= least_swing
            and explained[best] >= _LEAST_EXPLAINED * day.var()
        )

    def when(self) -> str:
        """Such as `from 09:00 to 17:00, Monday to Friday`."""
        return f"from {self.start_hour:02}:00 to {self.end_hour:02}:00, {_days(self.busy_days)}"


def _days(chosen: NDArray[np.bool]) -> str:
    if chosen.all():
        return "every day"
    firsts = np.flatnonzero(chosen & ~np.roll(chosen, 1))
    if len(firsts) == 1 and chosen.sum() > 2:
        return f"{_DAYS[firsts[0]]} to {_DAYS[(firsts[0] + chosen.sum() - 1) % 7]}"
    *others, last = (_DAYS[day] for day in np.flatnonzero(chosen))
    return f"on {', '.join(others)} and {last}" if others else f"on {last}"


def load_words(rhythm: Rhythm) -> str:
    if not rhythm.complete:
        return "Not every hour of the day has been seen yet, so no daily rhythm is known."
    if not rhythm.found:
        return f"No clear difference between day and night: CPU averages {rhythm.mean:.0f}%."
    part = "by day" if rhythm.busy_hours[7:19].sum() >= rhythm.busy_hours.sum() / 2 else "at night"
    return (
        f"Busy {part}, {rhythm.when()} (CPU about {rhythm.busy:.0f}%); "
        f"quiet otherwise (about {rhythm.quiet:.0f}%)."
    )


def presence_words(rhythm: Rhythm) -> str:
    if not rhythm.complete:
        return "The owner's hours are not known yet."
    if rhythm.mean < 0.01 and not rhythm.found:
        return "The owner is hardly ever there."
    if not rhythm.found:
        return f"The owner keeps no regular hours, and is there {rhythm.mean:.0%} of the time."
    return (
        f"The owner's usual hours are {rhythm.when()} (there {rhythm.busy:.0%} of that time, "
        f"and {rhythm.quiet:.0%} at other hours)."
    )
