"""The terms of a load curve: a host's levels on several time scales, and its cycles."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from maxrm.monitor_master.curves.calendar import BIN_S, DAY_S, HOUR_S, WEEK_S, Floats
from maxrm.monitor_master.curves.cycles import Cycle
from maxrm.monitor_master.curves.records import Batch

DAILY = Cycle(steps=48, step_s=HOUR_S // 2, memory=10)
WEEKLY = Cycle(steps=168, step_s=HOUR_S, memory=4)
SCALES_S = np.array([1, 900, HOUR_S, 4 * HOUR_S, DAY_S, WEEK_S], dtype=np.float64)
BASE = 4  # the level that every other term is measured from
LEVELS = len(SCALES_S)
TERMS = LEVELS + 6
_SMOOTH_DAY = DAILY.smoother(harmonics=3)
_STEADY_S = HOUR_S / 2
TINY_PERCENT = 1e-3

LAYOUT: list[tuple[Any, ...]] = [
    ("level", "<f4", LEVELS),
    ("mass_s", "<f4", LEVELS),
    ("steady", "<f4"),
    ("jitter", "<f4"),
    ("daily", DAILY.layout),
    ("weekly", WEEKLY.layout),
]


def learn(batch: Batch, local_s: float, values: Floats, step_s: Floats) -> None:
    """Move every term towards `values`, each of which stands for `step_s` seconds."""
    new = batch["mass_s"][:, BASE] == 0
    batch["mass_s"] = batch["mass_s"] * np.exp(-step_s[:, None] / SCALES_S) + step_s[:, None]
    batch["level"] += (values[:, None] - batch["level"]) * step_s[:, None] / batch["mass_s"]
    _follow_steadily(batch, values, step_s, new)
    DAILY.learn(batch["daily"], local_s, values - batch["level"][:, BASE])
    WEEKLY.learn(batch["weekly"], local_s, values)


def _follow_steadily(batch: Batch, values: Floats, step_s: Floats, new: NDArray[Any]) -> None:
    """Track a level that ignores a burst, yet soon follows a change that lasts."""
    miss = values - batch["steady"]
    limit = 2 * batch["jitter"] + TINY_PERCENT
    gain = -np.expm1(-step_s / _STEADY_S)
    batch["steady"] += np.where(new, miss, gain * np.minimum(np.maximum(miss, -limit), limit))
    batch["jitter"] += gain * (np.minimum(np.abs(miss), 2 * limit) - batch["jitter"])


def weekly_shape(batch: Batch) -> Floats:
    """The load (host, hour of the week), less the host's long-run level.

    An hour in which the host has been seen holds its load. Any other holds the class's shape, from
    which the level is taken already.
    """
    weekly = batch["weekly"]
    shape: Floats = weekly["height"].astype(np.float64)
    shape -= (weekly["visits"] > 0) * batch["level"][:, -1:]
    return shape


@lru_cache(maxsize=64)
def _windows(local_bin: int, horizons_s: tuple[float, ...]) -> tuple[Floats, Floats]:
    now = np.full(len(horizons_s) + 1, float(local_bin * BIN_S))
    starts, ends = now.copy(), now.copy()
    ends[:-1] += horizons_s
    starts[-1] -= HOUR_S
    daily = DAILY.windows(starts, ends)
    return np.hstack([daily, _SMOOTH_DAY @ daily]), WEEKLY.windows(starts, ends)


def terms(batch: Batch, local_s: float, horizons_s: tuple[float, ...]) -> Floats:
    """The terms (host, horizon, term) of the mean load from `local_s` to each horizon."""
    count = len(horizons_s)
    daily_windows, weekly_windows = _windows(int(local_s % WEEK_S // BIN_S), horizons_s)
    daily = batch["daily"]["height"].astype(np.float64) @ daily_windows
    weekly = weekly_shape(batch) @ weekly_windows
    base = batch["level"][:, BASE, None]
    out = np.empty((len(batch), count, TERMS))
    out[:, :, :LEVELS] = (batch["level"] - base)[:, None]
    out[:, :, BASE] = batch["steady"][:, None] - base
    out[:, :, LEVELS] = daily[:, :count]
    out[:, :, LEVELS + 1] = daily[:, count + 1 : -1]
    out[:, :, LEVELS + 2] = weekly[:, :count]
    # What the cycles made of the last hour, so that the levels do not count it a second time.
    out[:, :, LEVELS + 3] = daily[:, count, None]
    out[:, :, LEVELS + 4] = daily[:, -1:]
    out[:, :, LEVELS + 5] = weekly[:, -1:]
    return out


def default_weights(horizon_s: float) -> Floats:
    """Weights for a class with no history: trust the levels whose scale is near the horizon."""
    nearness = np.exp(-np.abs(np.log(np.maximum(SCALES_S, BIN_S) / horizon_s)) / 2)
    nearness /= nearness.sum()
    fast = nearness[:BASE].sum()
    nearness[BASE] = 0
    cycles = np.array([0.15, 0.15, 0.5])  # the weekly cycle matters most on a workstation
    return np.concatenate([nearness, cycles, -fast * cycles])


def fitted(batch: Batch, local_s: Floats, step_s: float) -> Floats:
    """The first host's long-run curve, without drift, over the steps that start at `local_s`."""
    host, ends_s = batch[0], local_s + step_s
    daily = host["daily"]["height"].astype(np.float64) @ DAILY.windows(local_s, ends_s)
    windows = WEEKLY.windows(local_s, ends_s)
    weekly = weekly_shape(batch)[0] @ windows
    visits = host["weekly"]["visits"] @ windows
    trust = (visits + 0.5) / (visits + 1)
    curve: Floats = np.maximum(host["level"][-1] + trust * weekly + (1 - trust) * daily, 0)
    return curve


def blend_in_open_bin(host: Batch, mean: float, span_s: float) -> None:
    """Move one host's levels towards the mean of the `span_s` seconds that are not fitted yet."""
    host["level"] -= np.expm1(-span_s / np.maximum(SCALES_S, 30)) * (mean - host["level"])


def decay_drift(host: Batch, local_s: float, silent_s: float) -> None:
    """Move a silent host's short-term levels towards what its long-run curve predicts for now."""
    usual = np.full(LEVELS, host["level"][0, -1])
    usual[:BASE] = fitted(host, np.array([local_s - HOUR_S]), HOUR_S)
    share = -np.expm1(-silent_s / np.maximum(SCALES_S, 2 * HOUR_S))
    host["level"] += share * (usual - host["level"])
    host["steady"] += share[0] * (usual[0] - host["steady"])
