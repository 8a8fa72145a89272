"""A host's forecasts: the Outlook that the scheduler uses, and the HostForecast for people."""

from bisect import bisect_left
from collections.abc import Sequence

import msgspec

HORIZONS_S: tuple[int, ...] = (
    60,
    300,
    900,
    1800,
    3600,
    2 * 3600,
    4 * 3600,
    8 * 3600,
    12 * 3600,
    16 * 3600,
    86400,
    2 * 86400,
    4 * 86400,
)


class Outlook(msgspec.Struct, frozen=True):
    """A host's near future. Each field has one value for each of HORIZONS_S.

    Loads are means over the horizon, in percent of the whole host, without guests; the upper ones
    hold nine times in ten. `p_return` is the chance that an absent owner is back within the
    horizon, and `p_leave` that a present one has left within it. The one that does not apply now
    supposes that the owner has just come, or just gone. Neither falls as the horizon grows.
    """

    cpu_percent: tuple[float, ...]
    cpu_upper_percent: tuple[float, ...]
    memory_percent: tuple[float, ...]
    memory_upper_percent: tuple[float, ...]
    p_return: tuple[float, ...]
    p_leave: tuple[float, ...]


def at_horizon(values: Sequence[float], horizon_s: float) -> float:
    """Read a field of an Outlook at any horizon: linear between its points, level beyond them."""
    after = bisect_left(HORIZONS_S, horizon_s)
    if after == 0:
        return values[0]
    if after == len(HORIZONS_S):
        return values[-1]
    start_s, end_s = HORIZONS_S[after - 1], HORIZONS_S[after]
    share = (horizon_s - start_s) / (end_s - start_s)
    return values[after - 1] + share * (values[after] - values[after - 1])


class PastLoad(msgspec.Struct, frozen=True):
    """The mean load of the step from Unix time `starts_at`, and the fitted curve there."""

    starts_at: float
    cpu_percent: float
    cpu_fitted_percent: float
    memory_percent: float
    memory_fitted_percent: float


class FutureLoad(msgspec.Struct, frozen=True):
    """The load expected over the step from Unix time `starts_at`, with its 90% bound."""

    starts_at: float
    cpu_percent: float
    cpu_upper_percent: float
    memory_percent: float
    memory_upper_percent: float


class HostForecast(msgspec.Struct, frozen=True):
    """One host's curves, as of Unix time `made_at`.

    `recent` and `ahead` go forward in steps of `step_s`; `recent` leaves out steps without samples.
    `observed_s` is how much history the host's own curves rest on. `free_by_hour[day][hour]` is
    the chance that the owner is away, in the monitor master's local time, with Monday as day 0.
    The last three fields are None for a reader who may not see the owner's pattern.
    """

    host: str
    made_at: float
    observed_s: float
    load_words: str
    step_s: int
    recent: tuple[PastLoad, ...]
    ahead: tuple[FutureLoad, ...]
    outlook: Outlook
    owner_present: bool | None = None
    presence_words: str | None = None
    free_by_hour: tuple[tuple[float, ...], ...] | None = None

    def without_presence(self) -> "HostForecast":
        """This forecast with nothing of the owner's pattern: `p_return` and `p_leave` are empty."""
        return msgspec.structs.replace(
            self,
            outlook=msgspec.structs.replace(self.outlook, p_return=(), p_leave=()),
            owner_present=None,
            presence_words=None,
            free_by_hour=None,
        )


class LoadScore(msgspec.Struct, frozen=True):
    """How well a replay forecast load, after its warm-up.

    `error_ratio` is the RMSE over that of "same as the last sample", as a geometric mean over
    hosts. `coverage` is the share of outcomes that were at or under the 90% bound.
    """

    hosts: int
    forecasts: int
    error_ratio: float
    coverage: float


class PresenceScore(msgspec.Struct, frozen=True):
    """The Brier score for absent owners, and its skill over the running base rate; host means."""

    hosts: int
    forecasts: int
    brier: float
    skill: float
