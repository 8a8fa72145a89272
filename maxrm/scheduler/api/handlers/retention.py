"""Counts the jobs that a retention period would drop."""

import time
from collections import Counter

from maxrm.model.pools.retention import HistoryRetention
from maxrm.scheduler.api.busy import PAGE_S, costly_queries, write_history
from maxrm.scheduler.api.context import RequestContext
from maxrm.scheduler.core.admin.retention import Retention, check_keep
from maxrm.scheduler.core.events import Asked
from maxrm.scheduler.core.permissions import check_admin
from maxrm.scheduler.store import expiry
from maxrm.wire.rpc.admin import CountExpired, ExpiredPage


def count_expired(context: RequestContext, asked: Asked[CountExpired]) -> ExpiredPage:
    check_admin(context.core, asked.user)
    request, history = asked.request, context.replica.history
    check_keep(request.keep_s)
    present_s = context.core.state.part(Retention).keep_s
    keep_s = request.keep_s if request.preview else present_s
    before = None if keep_s is None else context.core.now.wall - keep_s
    expired: Counter[str] = Counter()
    kept, following = 0, None
    with costly_queries:
        if not context.problem:
            write_history(context)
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
