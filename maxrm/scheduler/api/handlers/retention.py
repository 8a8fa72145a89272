"""Tells what a retention period would drop, and finds the jobs that the pool's period drops."""

import time
from collections import Counter
from collections.abc import Iterator

from maxrm.model.options.cron_syntax import find_zone
from maxrm.model.pools.retention import HistoryRetention
from maxrm.scheduler.api.context import RequestContext, answers
from maxrm.scheduler.api.handlers.usage import PAGE_S, pace, write_history
from maxrm.scheduler.core.admin.retention import JobsExpired, Retention, check_keep
from maxrm.scheduler.core.events import Asked
from maxrm.scheduler.core.permissions import check_admin
from maxrm.scheduler.store import expiry
from maxrm.scheduler.store.drops import Drop
from maxrm.wire.rpc.admin import CountExpired, ExpiredPage
from maxrm.wire.transport.codec import encode

_STEP_S = 0.025
_LONGEST_PAUSE_S = 86_400.0


@answers(CountExpired)
def count_expired(desk: RequestContext, asked: Asked[CountExpired]) -> ExpiredPage:
    check_admin(desk.core, asked.user)
    request, history = asked.request, desk.replica.history
    check_keep(request.keep_s)
    present_s = desk.core.state.part(Retention).keep_s
    keep_s = request.keep_s if request.preview else present_s
    before = None if keep_s is None else desk.core.now.wall - keep_s
    expired: Counter[str] = Counter()
    kept, following = 0, None
    with pace:
        if not desk.problem:
            write_history(desk)
        deadline = time.monotonic() + PAGE_S
        for submission in expiry.submissions_after(history, request.after):
            if before is not None and expiry.has_expired(history, submission, before):
                expired[submission.user] += sum(submission.counts.values())
            else:
                kept += expiry.written_jobs(history, submission)
            if time.monotonic() >= deadline:
                following = submission.number
                break
    counts = HistoryRetention(
        keep_s=keep_s,
        applied=keep_s == present_s,
        size_mib=history.size_bytes() / 2**20,
        kept_jobs=kept,
        expired_jobs=expired.total(),
        expired_before_at=before,
        expired_by_user=dict(expired),
    )
    return ExpiredPage(counts, following)


class ExpirySearch:
    """Goes through the history once a day, or ten times within a shorter retention period."""

    def __init__(self, desk: RequestContext) -> None:
        self._desk = desk
        self._basis: object = None
        self._steps: Iterator[tuple[Drop, int] | None] | None = None
        self._next_at = 0.0

    def step(self) -> JobsExpired | None:
        """Search for a moment. The event that it returns must be committed before the next step."""
        desk, history, now = self._desk, self._desk.replica.history, time.monotonic()
        retention = desk.core.state.part(Retention)
        basis = (retention.keep_s, retention.zone, desk.core, history.pages_added)
        if basis != self._basis:
            self._basis, self._steps, self._next_at = basis, None, 0.0
        if retention.keep_s is None or desk.problem or history.has_unwritten_drops:
            return None
        if now < desk.summing_until:
            return None  # a drop would make that sum of usage start again
        if self._steps is None:
            if now < self._next_at:
                return None
            self._next_at = now + min(retention.keep_s / 10, _LONGEST_PAUSE_S)
            before = desk.core.now.wall - retention.keep_s
            self._steps = expiry.find_drops(history, before, find_zone(retention.zone))
        for found in self._steps:
            if found:
                return JobsExpired(encode(found[0]), found[1])
            if time.monotonic() > now + _STEP_S:
                return None
        self._steps = None
        return None
