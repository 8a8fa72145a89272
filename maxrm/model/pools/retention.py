"""How long a pool keeps its ended jobs."""

from msgspec import Struct


class HistoryRetention(Struct, frozen=True, kw_only=True):
    """A retention period, and what it does to the history as it is now. Tasks count as jobs."""

    keep_s: float | None  # None keeps every job
    applied: bool  # whether this is the pool's setting, and not only a preview
    size_mib: float  # of the master's history
    kept_jobs: int
    expired_jobs: int  # that are older than the period, and are dropped under it
    expired_before_at: float | None  # they ended before this Unix time
    expired_by_user: dict[str, int]
