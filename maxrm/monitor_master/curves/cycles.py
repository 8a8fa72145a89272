"""Periodic step functions of local time, each step fitted as a mean that forgets old cycles."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from maxrm.monitor_master.curves.calendar import Floats
from maxrm.monitor_master.curves.records import Batch


@dataclass(frozen=True)
class Cycle:
    """`steps` steps of `step_s` each, whose heights follow about the last `memory` cycles."""

    steps: int
    step_s: int
    memory: int

    @property
    def layout(self) -> np.dtype[Any]:
        return np.dtype(
            [
                ("open_step", "<i4"),
                ("open_sum", "<f4"),
                ("open_count", "<f4"),
                ("height", "<f2", self.steps),
                ("visits", "u1", self.steps),
            ]
        )

    def learn(self, cycles: Batch, local_s: float, values: NDArray[Any]) -> None:
        """Add one value for each host. A step's height is refitted when time leaves it."""
        step = int(local_s // self.step_s)
        moved = cycles["open_step"] != step
        if moved.any():
            hosts = np.flatnonzero(moved & (cycles["open_count"] > 0))
            at = hosts, cycles["open_step"][hosts] % self.steps
            mean = cycles["open_sum"][hosts] / cycles["open_count"][hosts]
            cycles["visits"][at] = visits = np.minimum(cycles["visits"][at] + 1, self.memory)
            cycles["height"][at] += (mean - cycles["height"][at]) / visits
            cycles["open_sum"][moved] = cycles["open_count"][moved] = 0
            cycles["open_step"] = step
        cycles["open_sum"] += values
        cycles["open_count"] += 1

    def windows(self, starts_s: Floats, ends_s: Floats) -> Floats:
        """The matrix (step, window) that turns heights into their means over these windows."""
        period_s = self.steps * self.step_s
        edges_s = np.arange(self.steps)[:, None] * self.step_s

        def time_in_step(until_s: Floats) -> Floats:
            whole, rest_s = np.divmod(until_s, period_s)
            spent_s: Floats = whole * self.step_s + np.clip(rest_s - edges_s, 0, self.step_s)
            return spent_s

        return (time_in_step(ends_s) - time_in_step(starts_s)) / (ends_s - starts_s)

    def smoother(self, harmonics: int) -> Floats:
        """The matrix that fits heights, by least squares, with a short Fourier series."""
        spectrum = np.fft.rfft(np.eye(self.steps))
        spectrum[:, harmonics + 1 :] = 0
        return np.fft.irfft(spectrum, self.steps)

    def pooled(self, cycles: Batch, default: float) -> tuple[Floats, NDArray[np.bool]]:
        """The hosts' mean heights, and which steps any of them has seen."""
        seen = cycles["visits"] > 0
        hosts = seen.sum(axis=0)
        total = np.where(seen, cycles["height"], 0).sum(axis=0, dtype=np.float64)
        return np.where(hosts > 0, total / np.maximum(hosts, 1), default), hosts > 0
