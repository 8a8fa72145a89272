"""Shows and sets how long a pool keeps its ended jobs. Only admins may."""

from collections import Counter
from contextlib import closing

from msgspec.structs import replace

from maxrm.client import pools
from maxrm.client.time_zones import zone_name
from maxrm.model.pools.retention import HistoryRetention
from maxrm.wire.rpc.admin import CountExpired, ExpiredPage, SetRetention
from maxrm.wire.rpc.client import RpcClient

__all__ = ["HistoryRetention", "preview_retention", "retention", "set_retention"]

_TIMEOUT_S = 20.0


def retention(pool: str | None = None) -> HistoryRetention:
    """The pool's setting, and what its history holds."""
    return _count(pool, CountExpired())


def preview_retention(keep_s: float | None, pool: str | None = None) -> HistoryRetention:
    """What keeping jobs for this long would drop now. It changes nothing."""
    return _count(pool, CountExpired(preview=True, keep_s=keep_s))


def set_retention(
    keep_s: float | None, pool: str | None = None, *, zone: str | None = None
) -> None:
    """From now on, drop jobs this long after their end, or with None never.

    Their use is kept, summed by the days of `zone` or of local time.
    """
    request = SetRetention(keep_s, "UTC" if keep_s is None else zone_name(zone))
    with closing(RpcClient(pools.open_pool(pool), _TIMEOUT_S)) as connection:
        connection.call(request, None)


def _count(pool: str | None, request: CountExpired) -> HistoryRetention:
    expired: Counter[str] = Counter()
    kept = 0
    with closing(RpcClient(pools.open_pool(pool), _TIMEOUT_S)) as connection:
        while True:
            page: ExpiredPage = connection.call(request, ExpiredPage)
            expired.update(page.counts.expired_by_user)
            kept += page.counts.kept_jobs
            if page.next is None:
                break
            request = replace(request, after=page.next)
    by_user = dict(expired.most_common())
    return replace(
        page.counts, kept_jobs=kept, expired_jobs=expired.total(), expired_by_user=by_user
    )
