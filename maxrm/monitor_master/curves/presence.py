"""Predicts when owners come and go.

A spell is one absence or one stay of an owner. Each kind has a hazard rate: the rate at which a
spell ends, given the time of week and the spell's length so far. Integrating the rate gives the
chance that the spell ends within any duration.

The logarithm of a rate is a sum of step functions, and the height of each step is the class's plus
the host's own. The heights are fitted online by a Kalman filter, with a full covariance for the
class and a diagonal one for each host. So a new host starts as its class's average, and old habits
are slowly forgotten.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from maxrm.monitor_master.curves.calendar import BIN_S, HOUR_S, WEEK_S, Calendar, Floats

_SPELL_EDGES_S = 60.0 * np.array([2, 5, 10, 20, 35, 60, 90, 150, 240, 480, 1200, 2160, 4500, 10080])
_SPELL_KINDS = np.searchsorted([1200, 2 * HOUR_S, 8 * HOUR_S], [0, *_SPELL_EDGES_S], side="right")
_HALF_HOURS = WEEK_S // 1800
_SPELL_MINUTES = np.concatenate([[1], _SPELL_EDGES_S / 60 * 1.3])
_DRIFT_S = 5 * WEEK_S
_CLASS_VARIANCE = 0.3
_CALENDAR_VARIANCE = 1.5  # nights and days off differ from working hours by far more than the rest
_HOST_SHARE = 0.25  # how much hosts differ from their class, as a share of those variances
_CALENDAR_FUNCTIONS = 3


def _steps(detailed: bool) -> NDArray[np.intp]:
    """For each half hour of the week and length of spell, the step of each function there."""
    half_hour, spell = np.meshgrid(
        np.arange(_HALF_HOURS), np.arange(len(_SPELL_KINDS)), indexing="ij"
    )
    day, hour, kind = half_hour // 48, half_hour % 48 // 2, _SPELL_KINDS[spell]
    functions = [day // 5, day, hour, spell, (hour + 1) % 24 // 3 * 4 + kind]
    if detailed:
        functions += [
            half_hour % 48,
            (day >= 5) * 4 + kind,
            day * 8 + hour // 3,
            hour // 2 * 4 + kind,
        ]
    firsts = np.cumsum([0] + [function.max() + 1 for function in functions[:-1]])
    steps: NDArray[np.intp] = np.stack(functions, axis=-1) + firsts
    return steps


class Hazard:
    """The rate at which one kind of spell, an absence or a stay, ends for the hosts of a class."""

    def __init__(self, detailed: bool, per_hour: Floats) -> None:
        self._steps = _steps(detailed)
        self._prior = np.log(per_hour / HOUR_S)
        size = int(self._steps.max()) + 1
        self._prior_variance = np.full(size, _CLASS_VARIANCE)
        self._prior_variance[self._steps[..., :_CALENDAR_FUNCTIONS]] = _CALENDAR_VARIANCE
        # The class has its heights, then their covariance; a host has heights, then variances.
        self.shared = np.vstack([np.zeros(size), np.diag(self._prior_variance)])
        self.template = np.array([np.zeros(size), _HOST_SHARE * self._prior_variance], dtype="<f4")
        self.by_host: dict[str, NDArray[np.float32]] = {}

    def learn(self, host: str, local_s: float, spell_s: float, span_s: float, ended: bool) -> None:
        """Learn from `span_s` seconds centred on `local_s`, which lie `spell_s` into a spell."""
        own = self.by_host.get(host)
        if own is None:
            own = self.by_host[host] = self.template.copy()
        spell = _SPELL_EDGES_S.searchsorted(spell_s)
        steps = self._steps[int(local_s % WEEK_S // 1800), spell]
        heights, covariance = self.shared[0], self.shared[1:]
        pull = covariance.take(steps, axis=0).sum(axis=0)
        state = own.take(steps, axis=1)
        own_height, own_variance = state.sum(axis=1).tolist()
        variance = own_variance + float(pull.take(steps).sum())
        log_rate = own_height + float(heights.take(steps).sum() + self._prior[spell])
        shift, information = _evidence(log_rate + math.log(span_s), variance, ended)
        gain = information / (1 + information * variance)
        heights += shift / variance * pull
        _add_outer(covariance, -gain, pull)
        state[0] += shift / variance * state[1]
        # The variance grows back, so habits can change. A class changes more slowly than a host.
        drift = min(span_s, HOUR_S) / _DRIFT_S
        prior_variance = self._prior_variance.take(steps)
        state[1] += drift * (_HOST_SHARE * prior_variance - state[1]) - gain * state[1] ** 2
        own[:, steps] = state
        known = covariance.diagonal().take(steps)
        room = np.maximum(prior_variance - known, 0)
        covariance[steps, steps] = known + drift / 10 / len(self.by_host) * room

    def rates(self, host: str, local_s: Floats, spell_s: Floats) -> Floats:
        """Endings per second at these local times and lengths of spell."""
        own = self.by_host.get(host)
        heights = self.shared[0] if own is None else self.shared[0] + own[0]
        spell = _SPELL_EDGES_S.searchsorted(spell_s)
        steps = self._steps[(local_s / 1800).astype(np.intp) % _HALF_HOURS, spell]
        rates: Floats = np.exp(heights.take(steps).sum(axis=1) + self._prior[spell])
        return rates

    def chance(
        self,
        host: str,
        calendar: Calendar,
        now: float,
        spell_s: float,
        horizons_s: tuple[float, ...],
        period_s: float,
    ) -> Floats:
        """The chance that a spell, now `spell_s` old, ends within each horizon."""
        middles_s, overlaps_s = _grid(horizons_s, round(period_s / 60) * 60)
        rates = self.rates(host, calendar.local_ahead(now, middles_s), spell_s + middles_s)
        return -np.expm1(-(overlaps_s @ rates))


def _add_outer(matrix: Floats, factor: float, vector: Floats) -> None:
    """Add `factor` times the outer product of `vector` to `matrix`, in place.

    This is six times as fast as numpy. scipy is imported here because it is slow to load.
    """
    from scipy.linalg.blas import dger

    dger(factor, vector, vector, a=matrix.T, overwrite_a=True)


def _evidence(log_mean: float, variance: float, ended: bool) -> tuple[float, float]:
    """How far one span moves the log rate, within bounds, and how much information it holds."""
    mean = math.exp(min(max(log_mean, -30), 3))
    share = mean / math.expm1(mean)
    slope = share if ended else -mean
    information = mean * share
    shift = max(-3.0, min(3.0, slope * variance / (1 + information * variance)))
    mean = math.exp(min(max(log_mean + shift, -30), 3))
    return shift, mean * mean / math.expm1(mean)


@lru_cache(maxsize=64)
def _grid(horizons_s: tuple[float, ...], period_s: int) -> tuple[Floats, Floats]:
    """The middles of the pieces to integrate over, and each horizon's overlap with each piece.

    No piece is shorter than the sampling period, as the rates were fitted on such pieces.
    """
    longest_s = max(horizons_s)
    edges_s = np.concatenate(
        [
            np.arange(0, BIN_S, 60),
            np.arange(BIN_S, HOUR_S, BIN_S),
            np.arange(HOUR_S, 4 * HOUR_S, 900),
            np.arange(4 * HOUR_S, longest_s, max(1800, longest_s // 2000)),
        ]
    )
    edges_s = np.append(edges_s[edges_s < longest_s], longest_s)
    if period_s:
        edges_s = np.unique(np.ceil(edges_s / period_s)) * period_s
    widths_s = np.diff(edges_s)
    overlaps_s = np.clip(np.array(horizons_s)[:, None] - edges_s[:-1], 0, widths_s)
    return edges_s[:-1] + widths_s / 2, overlaps_s


def returning() -> Hazard:
    """The model of absences. Its prior is that a long absence is less likely to end soon."""
    return Hazard(detailed=True, per_hour=np.maximum(20 / (_SPELL_MINUTES + 20), 0.03))


def leaving() -> Hazard:
    """The model of stays."""
    return Hazard(detailed=False, per_hour=np.full(len(_SPELL_MINUTES), 0.7))
