"""Requests for usage and statistics."""

from msgspec import Struct

from maxrm.model.usage import Budget, Dimension, UsageRow
from maxrm.wire.rpc.requests import Request


class UsageCursor(Struct, frozen=True):
    """How far a sum has come. It is valid only at the scheduler that returned it."""

    mark: str
    now: float
    last_row: int  # of the history, when the unfinished jobs were summed
    ended_at: float
    row: int


class SumUsage(Request, frozen=True):
    by: tuple[Dimension, ...]
    since: float | None = None
    until: float | None = None
    only: dict[Dimension, str] = {}
    zone: str = "UTC"  # of the periods
    after: UsageCursor | None = None


class UsagePage(Struct, frozen=True, kw_only=True):
    """The sums of some jobs, none of which is in another page."""

    first: bool  # the client must discard any earlier pages
    now: float
    currency: str
    rows: tuple[UsageRow, ...]
    total: UsageRow
    budgets: tuple[Budget, ...]
    next: UsageCursor | None


class GetStatistics(Request, frozen=True):
    since: float | None = None
    until: float | None = None
    step_s: float | None = None
