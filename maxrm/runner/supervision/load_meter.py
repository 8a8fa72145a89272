"""Turns the samples of a job into the load that is reported, which changes only when it matters."""

import math
from collections import deque

from maxrm.wire.messages.orders import Load

_WINDOW_S = 1.9  # over which CPU use is averaged
_LEAST_GAP_S = 1.9  # between two reports


class LoadMeter:
    """`load` is within 5 points or 5% of the job's CPU use, and 2% of its memory, or is fresh."""

    def __init__(self) -> None:
        self.load: Load | None = None
        self._samples: deque[tuple[float, float]] = deque()  # the time, and the CPU time until then
        self._changed_at = -math.inf

    def begin(self, now: float, cpu_s: float) -> None:
        self._samples.append((now, cpu_s))

    def note(self, now: float, cpu_s: float, memory_mib: float) -> None:
        samples = self._samples
        samples.append((now, cpu_s))
        while len(samples) > 2 and now - samples[1][0] >= _WINDOW_S:
            samples.popleft()
        span_s = now - samples[0][0]
        if span_s < 0.5 or now - self._changed_at < _LEAST_GAP_S:
            return
        new = Load(round(100 * (cpu_s - samples[0][1]) / span_s, 1), math.ceil(memory_mib))
        if not (self.load and _is_alike(self.load, new)):
            self.load, self._changed_at = new, now


def _is_alike(old: Load, new: Load) -> bool:
    has_stopped = old.cpu_percent and not new.cpu_percent
    same_cpu = math.isclose(old.cpu_percent, new.cpu_percent, rel_tol=0.05, abs_tol=5)
    same_memory = math.isclose(old.memory_mib, new.memory_mib, rel_tol=0.02, abs_tol=1)
    return same_cpu and same_memory and not has_stopped
