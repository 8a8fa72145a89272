"""Made-up desks and hosts whose true habits are known."""

from datetime import UTC, datetime

import numpy as np
from scipy.signal import lfilter

HOUR, DAY, WEEK = 3600, 86400, 7 * 86400
MONDAY = datetime(2027, 1, 4, tzinfo=UTC).timestamp()


def times(days, period_s, start=MONDAY):
    return start + np.arange(0, days * DAY, period_s, dtype=float)


def desk(at, seed=0, hours=(9, 17), days=range(5), zone=UTC, breaks=3):
    """Whether the owner is there: in `hours`, give or take, with breaks and a few days off."""
    random = np.random.default_rng(seed)
    there = np.zeros(len(at), bool)
    for noon in np.arange(at[0] // DAY - 1, at[-1] // DAY + 2) * DAY + 12 * HOUR:
        local = datetime.fromtimestamp(noon, zone)
        if local.weekday() not in days or random.random() < 0.05:
            continue
        midnight = noon - 12 * HOUR - local.utcoffset().total_seconds()
        come, go = midnight + (np.array(hours) + random.normal(0, 0.2, 2)) * HOUR
        there[slice(*at.searchsorted([come, go]))] = True
        for start in random.uniform(come, go, breaks):
            there[slice(*at.searchsorted([start, start + random.exponential(1200)]))] = False
    return there


def load(at, busy, seed=0, low=5, high=45, noise=4):
    """`high` percent when `busy`, else `low`, with a drift of some hours and quick noise."""
    random = np.random.default_rng(seed)
    keep = np.exp(-(at[1] - at[0]) / (2 * HOUR))
    drift = lfilter([np.sqrt(1 - keep**2)], [1, -keep], random.normal(0, noise / 2, len(at)))
    return np.clip(np.where(busy, high, low) + drift + random.normal(0, noise, len(at)), 0, 100)


def feed(curves, host, at, cpu=None, memory=None, present=None):
    columns = [
        [None] * len(at) if column is None else np.broadcast_to(column, len(at)).tolist()
        for column in (cpu, memory, present)
    ]
    for sample in zip(at.tolist(), *columns, strict=True):
        curves.observe(host, *sample)
    return curves


def write_trace(path, at, columns, label=lambda time: str(int(time))):
    rows = zip(at.tolist(), np.column_stack(list(columns.values())).tolist(), strict=True)
    lines = [",".join([label(time), *(f"{v:g}" for v in row)]) for time, row in rows]
    path.write_text("\n".join([",".join(["time", *columns]), *lines, ""]).replace("nan", ""))
    return path
