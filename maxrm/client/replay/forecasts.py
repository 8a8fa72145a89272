"""Run the pool's forecasting code over a recorded trace. This needs no pool."""

from collections.abc import Iterator
from os import PathLike
from typing import TYPE_CHECKING

from maxrm.formats.trace import read_load_trace, read_presence_trace
from maxrm.model.errors import InvalidInput
from maxrm.model.forecast import LoadScore, PresenceScore

if TYPE_CHECKING:
    from maxrm.monitor_master.curves.calendar import Floats

METRICS = ("cpu", "memory", "presence")
LONGEST_HORIZON_S = 366 * 86_400


class ForecastReplay:
    """The forecasts of `metric` over `horizon_s` that the live curves would have made.

    The whole file is read and checked here, so InvalidInput comes before any forecast does.
    """

    def __init__(
        self, path: str | PathLike[str], metric: str = "cpu", horizon_s: float = 3600
    ) -> None:
        if metric not in METRICS:
            raise InvalidInput(f"there is no metric {metric!r}; use one of {', '.join(METRICS)}")
        if not 1 <= horizon_s <= LONGEST_HORIZON_S:
            raise InvalidInput("the horizon must be from 1s to 366d")
        self._metric, self._horizon_s = metric, horizon_s
        self._trace = (read_presence_trace if metric == "presence" else read_load_trace)(path)
        self.columns = ("p_present",) if metric == "presence" else ("expected", "upper90")

    def __iter__(self) -> Iterator[tuple[str, str, list[float]]]:
        """For each row and host: the time as written, the host, and a value for each column."""
        for label, table in zip(self._trace.labels, self._tables(), strict=True):
            for host, values in zip(self._trace.hosts, table.tolist(), strict=True):
                yield label, host, values

    def score(self) -> LoadScore | PresenceScore:
        """Raises InvalidInput if the trace is too short or too flat to be scored."""
        import numpy as np

        from maxrm.monitor_master.replay_scores import score_load, score_presence

        score = score_presence if self._metric == "presence" else score_load
        return score(self._trace, self._horizon_s, np.array(list(self._tables())))

    def _tables(self) -> Iterator["Floats"]:
        from maxrm.monitor_master.replay import replay_load, replay_presence

        if self._metric == "presence":
            return replay_presence(self._trace, self._horizon_s)
        return replay_load(self._trace, self._horizon_s, memory=self._metric == "memory")
