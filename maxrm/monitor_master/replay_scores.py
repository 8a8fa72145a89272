"""Scores a replay's forecasts against what its trace went on to show."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from maxrm.formats.trace import Trace
from maxrm.model.errors import InvalidInput
from maxrm.model.forecast import LoadScore, PresenceScore
from maxrm.model.units import format_duration
from maxrm.monitor_master.curves.calendar import WEEK_S, Floats

LOAD_WARM_UP_S = WEEK_S
PRESENCE_WARM_UP_S = 2 * WEEK_S
_FLAT_RMSE = 0.05


def score_load(trace: Trace, horizon_s: float, forecasts: Floats) -> LoadScore:
    """Score `forecasts` (row, host, 2). Hosts whose load hardly moves are left out."""
    values = np.array(trace.values)
    outcomes, _ = _outcomes(trace, values, horizon_s)
    scored = _warm(trace, LOAD_WARM_UP_S) & ~np.isnan(outcomes + values)
    naive = np.sqrt(_means((values - outcomes) ** 2, scored))
    hosts = naive >= _FLAT_RMSE
    if not hosts.any():
        raise _nothing_to_score(LOAD_WARM_UP_S, horizon_s, "a load that varies")
    scored &= hosts
    ours = np.sqrt(_means((forecasts[:, :, 0] - outcomes) ** 2, scored))
    return LoadScore(
        hosts=int(hosts.sum()),
        forecasts=int(scored.sum()),
        error_ratio=float(np.exp(np.log(np.maximum(ours[hosts] / naive[hosts], 1e-9)).mean())),
        coverage=float((outcomes <= forecasts[:, :, 1] + 1e-9)[scored].mean()),
    )


def score_presence(trace: Trace, horizon_s: float, forecasts: Floats) -> PresenceScore:
    """Score `forecasts` (row, host, 1) on the rows where the owner is away."""
    values = np.array(trace.values)
    shares, ends = _outcomes(trace, values, horizon_s)
    away = (values == 0) & ~np.isnan(shares)
    back = away & (shares > 0)
    # Like the curves, the base rate knows only the past: it counts horizons that have ended.
    ended = np.searchsorted(ends, np.arange(1, len(ends) + 1), side="right")
    base_rate = _totals(back)[ended] / np.maximum(_totals(away)[ended], 1)
    scored = away & _warm(trace, PRESENCE_WARM_UP_S)
    naive = _means((base_rate - back) ** 2, scored)
    hosts = naive > 0
    if not hosts.any():
        raise _nothing_to_score(PRESENCE_WARM_UP_S, horizon_s, "an owner who comes and goes")
    ours = _means((forecasts[:, :, 0] - back) ** 2, scored)
    return PresenceScore(
        hosts=int(hosts.sum()),
        forecasts=int(scored[:, hosts].sum()),
        brier=float(ours[hosts].mean()),
        skill=float((1 - ours[hosts] / naive[hosts]).mean()),
    )


def _outcomes(trace: Trace, values: Floats, horizon_s: float) -> tuple[Floats, NDArray[np.intp]]:
    """The mean of the samples in each row's horizon, and the index of the row after them.

    The mean is NaN if over half of them are missing, or the trace ends or jumps back first.
    """
    times = np.array(trace.times)
    steps_s = np.diff(times)
    period_s = float(np.median(steps_s[steps_s > 0])) if (steps_s > 0).any() else horizon_s
    if horizon_s < 0.9 * period_s:
        raise InvalidInput(
            f"the trace has a sample every {format_duration(period_s)}, so a shorter horizon "
            "cannot be scored; give a longer --horizon"
        )
    ends, whole = np.empty(len(times), np.intp), np.empty(len(times), bool)
    for first, last in pairwise([0, *(np.flatnonzero(steps_s < 0) + 1), len(times)]):
        run = times[first:last]
        ends[first:last] = first + np.searchsorted(run, run + horizon_s + period_s / 10, "right")
        whole[first:last] = run + horizon_s <= run[-1] + period_s / 10
    sums, counts = _totals(np.nan_to_num(values)), _totals(~np.isnan(values))
    count = counts[ends] - counts[1:]
    enough = whole[:, None] & (count >= max(horizon_s / period_s / 2, 1))
    return np.where(enough, (sums[ends] - sums[1:]) / np.maximum(count, 1), np.nan), ends


def _totals(values: Floats | NDArray[np.bool]) -> Floats:
    """Row `n` is the sum of the first `n` rows."""
    return np.vstack([np.zeros(values.shape[1]), values.cumsum(axis=0)])


def _warm(trace: Trace, warm_up_s: float) -> NDArray[np.bool]:
    return np.array(trace.times)[:, None] >= trace.times[0] + warm_up_s


def _means(values: Floats, scored: NDArray[np.bool]) -> Floats:
    means: Floats = np.where(scored, values, 0).sum(axis=0) / np.maximum(scored.sum(axis=0), 1)
    return means


def _nothing_to_score(warm_up_s: float, horizon_s: float, needed: str) -> InvalidInput:
    return InvalidInput(
        f"nothing to score: after a warm-up of {format_duration(warm_up_s)}, the trace must go on "
        f"for over {format_duration(horizon_s)} with {needed}; use a longer one, or drop --score"
    )
