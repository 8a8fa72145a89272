"""One kind of load (CPU or memory) for every host of a class, with calibrated upper bounds.

For a few anchor horizons, each host has a ridge regression of the coming mean load on the terms
in `load_terms`, shrunk towards its class's weights. It learns from trials: forecasts that are kept
until their horizon has passed. Other horizons interpolate the anchors' weights and margins.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from maxrm.monitor_master.curves import load_terms
from maxrm.monitor_master.curves.calendar import BIN_S, DAY_S, HOUR_S, WEEK_S, Floats
from maxrm.monitor_master.curves.load_terms import BASE, DAILY, TERMS, TINY_PERCENT, WEEKLY
from maxrm.monitor_master.curves.records import Batch, HostRecords

COVERAGE = 0.9
_MEMORY_S = 4 * WEEK_S
_PRIOR_TRIALS = 20.0
_REFIT_BINS = 12
_MARGIN_STEP = 0.1
_HUBER = 3.0
_UNKNOWN_ERROR_PERCENT = 5.0
_ROWS, _COLUMNS = np.triu_indices(TERMS + 1)
_UNPACK = np.zeros((TERMS + 1, TERMS + 1), dtype=np.intp)
_UNPACK[_ROWS, _COLUMNS] = _UNPACK[_COLUMNS, _ROWS] = np.arange(len(_ROWS))


def _layout(anchors: int, trials: int) -> np.dtype[Any]:
    return np.dtype(
        [
            *load_terms.LAYOUT,
            ("last_bin", "<i4"),
            ("unfitted_bins", "<i4"),
            ("peak", "<f4"),
            ("weights", "<f4", (anchors, TERMS)),
            ("moments", "<f4", (anchors, len(_ROWS))),
            ("lessons", "<f4", anchors),  # the number of ended trials, with old ones discounted
            ("error", "<f4", (anchors, 2)),
            ("margin", "<f4", anchors),
            ("trial_end", "<i4", trials),
            ("trial_base", "<f4", trials),
            ("trial_upper", "<f4", trials),
            ("trial_sum", "<f4", trials),
            ("trial_count", "<u2", trials),
            ("trial_terms", "<f2", (trials, TERMS)),
        ]
    )


@lru_cache(maxsize=64)
def _blend(anchors_s: tuple[float, ...], horizons_s: tuple[float, ...]) -> Floats:
    """The matrix (horizon, anchor) that interpolates on a logarithmic scale."""
    at, known = np.log(horizons_s), np.log(anchors_s)
    return np.column_stack([np.interp(at, known, unit) for unit in np.eye(len(anchors_s))])


class LoadCurves:
    """`trials` gives, for each anchor horizon in seconds, how many of its trials overlap."""

    def __init__(self, trials: dict[int, int], default_percent: float) -> None:
        self._anchors_s = tuple(map(float, trials))
        self._overlap = np.array(list(trials.values()))
        self._bins = np.array(list(trials)) // BIN_S
        self._first_trial = np.cumsum(self._overlap) - self._overlap
        self._default_percent = default_percent
        self._default_weights = np.array([load_terms.default_weights(s) for s in trials])
        self.records = HostRecords(_layout(len(trials), int(self._overlap.sum())))
        self.pool()

    def pool(self) -> None:
        """Refit the class's curves, which a new host starts from and the others shrink towards."""
        hosts = self.records.sample()
        new = np.zeros(1, self.records.layout)
        influence = np.minimum(hosts["lessons"] / _PRIOR_TRIALS, 1)[:, :, None]
        total = (influence * hosts["weights"]).sum(axis=0) + 2 * self._default_weights
        new["weights"] = total / (influence.sum(axis=0) + 2)
        new["level"] = new["steady"] = self._default_percent
        new["error"], new["margin"], new["peak"] = _UNKNOWN_ERROR_PERCENT, 1.5, 100
        if len(hosts):
            new["level"], new["steady"] = hosts["level"].mean(axis=0), hosts["steady"].mean()
            new["error"] = np.median(hosts["error"], axis=0)
            new["daily"]["height"], _ = DAILY.pooled(hosts["daily"], 0)
            hosts["weekly"]["height"] = load_terms.weekly_shape(hosts)
            new["weekly"]["height"], _ = WEEKLY.pooled(hosts["weekly"], 0)
        self.records.template = new.tobytes()

    def learn(
        self, hosts: Sequence[str], bin_: int, local_s: float, values: Floats, step_s: Floats
    ) -> None:
        """Take each host's mean load in bin `bin_`, which starts at `local_s`."""
        batch = self.records.read(hosts)
        batch["trial_end"][batch["last_bin"] > bin_] = 0  # the clock was set back
        batch["last_bin"] = bin_
        batch["peak"] = np.maximum(batch["peak"], values)
        self._end_trials(batch, bin_, values)
        load_terms.learn(batch, local_s, values, step_s)
        batch["unfitted_bins"] += (step_s // BIN_S).astype(np.int32)
        due = np.flatnonzero(batch["unfitted_bins"] >= _REFIT_BINS)
        if len(due):
            self._refit(batch, due)
        self._start_trials(batch, bin_, local_s + BIN_S)
        self.records.write(hosts, batch)

    def predict(
        self, batch: Batch, local_s: float, horizons_s: tuple[float, ...]
    ) -> tuple[Floats, Floats]:
        """The expected mean load (host, horizon) from `local_s` on, and its upper bound."""
        return self._evaluate(batch, load_terms.terms(batch, local_s, horizons_s), horizons_s)

    def _evaluate(
        self, batch: Batch, terms: Floats, horizons_s: tuple[float, ...]
    ) -> tuple[Floats, Floats]:
        blend = _blend(self._anchors_s, horizons_s)
        change = (terms * (blend @ batch["weights"])).sum(axis=2)
        peak = batch["peak"][:, None]
        expected = np.minimum(np.maximum(batch["level"][:, BASE, None] + change, 0), peak)
        spread = np.sqrt(batch["error"][:, :, 0] * batch["error"][:, :, 1])
        margin = (np.maximum(batch["margin"], 0) * spread) @ blend.T
        return expected, np.minimum(expected + margin, peak)

    def _start_trials(self, batch: Batch, bin_: int, local_s: float) -> None:
        terms = load_terms.terms(batch, local_s, self._anchors_s)
        _, upper = self._evaluate(batch, terms, self._anchors_s)
        turn = self._first_trial + bin_ * self._overlap // self._bins % self._overlap
        hosts, anchors = np.nonzero(batch["trial_end"][:, turn] == 0)
        at = hosts, turn[anchors]
        batch["trial_end"][at] = bin_ + self._bins[anchors]
        batch["trial_base"][at] = batch["level"][hosts, BASE]
        batch["trial_upper"][at] = upper[hosts, anchors]
        batch["trial_terms"][at] = terms[hosts, anchors]
        batch["trial_sum"][at] = batch["trial_count"][at] = 0

    def _end_trials(self, batch: Batch, bin_: int, values: Floats) -> None:
        ends = batch["trial_end"]
        running = ends >= bin_
        batch["trial_sum"] += running * values[:, None]
        batch["trial_count"] += running
        over = (ends != 0) & (ends <= bin_)
        hosts, trials = np.nonzero(over & (batch["trial_count"] > 0))
        ends[over] = 0
        if len(hosts):
            self._learn_from_trials(batch, hosts, trials)

    def _learn_from_trials(
        self, batch: Batch, hosts: NDArray[np.intp], trials: NDArray[np.intp]
    ) -> None:
        anchors = np.searchsorted(self._first_trial, trials, side="right") - 1
        at, of = (hosts, trials), (hosts, anchors)
        outcome = batch["trial_sum"][at] / batch["trial_count"][at]
        row = np.empty((len(hosts), TERMS + 1), dtype=np.float32)
        row[:, :-1], row[:, -1] = batch["trial_terms"][at], outcome - batch["trial_base"][at]
        miss = np.abs(row[:, -1] - (row[:, :-1] * batch["weights"][of]).sum(axis=1))
        keep = 1 - self._bins[anchors] / self._overlap[anchors] * BIN_S / _MEMORY_S
        batch["lessons"][of] = lessons = keep * batch["lessons"][of] + 1
        error = batch["error"][of]
        gain = np.maximum(1 / (lessons[:, None] + 1), (0.1, 0.005))
        batch["error"][of] = error = error + gain * (miss[:, None] + 1e-6 - error)
        # Large rows count for less, so that one burst does not decide the weights for weeks.
        size = np.sqrt((row * row).sum(axis=1) / TERMS)
        influence = np.minimum(1, _HUBER * error[:, 1] / (size + 1e-9))
        products = (influence[:, None] * row)[:, _ROWS] * row[:, _COLUMNS]
        batch["moments"][of] = keep[:, None] * batch["moments"][of] + products
        # Quantile tracking: the margin settles where one outcome in ten is over the bound.
        over = outcome > batch["trial_upper"][at] + TINY_PERCENT / 100
        margin = batch["margin"][of] + _MARGIN_STEP * (over - (1 - COVERAGE))
        batch["margin"][of] = np.minimum(np.maximum(margin, -0.5), 20)

    def _refit(self, batch: Batch, hosts: NDArray[np.intp]) -> None:
        moments = batch["moments"][hosts].astype(np.float64)[:, :, _UNPACK]
        gram, cross = moments[..., :-1, :-1], moments[..., :-1, -1]
        prior = np.frombuffer(self.records.template, self.records.layout)["weights"]
        variance = np.trace(gram, axis1=2, axis2=3) / TERMS / (batch["lessons"][hosts] + 1e-9)
        ridge = (_PRIOR_TRIALS * variance + TINY_PERCENT**2)[..., None]
        left = gram + ridge[..., None] * np.eye(TERMS)
        batch["weights"][hosts] = np.linalg.solve(left, (cross + ridge * prior)[..., None])[..., 0]
        batch["unfitted_bins"][hosts] = 0


def cpu_curves() -> LoadCurves:
    return LoadCurves({BIN_S: 1, HOUR_S: 4, 4 * HOUR_S: 2, DAY_S: 3}, default_percent=10)


def memory_curves() -> LoadCurves:
    return LoadCurves({HOUR_S // 2: 1, 8 * HOUR_S: 2}, default_percent=25)
