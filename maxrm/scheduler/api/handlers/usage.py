"""Answers `usage` in pages, each of which takes the scheduler only a moment.

The first page has the unfinished jobs, and fixes the last row of the history that the others
read. So a job that ends in between counts once.
"""

import math
import time
from collections.abc import Iterator
from contextlib import closing

from msgspec.structs import replace

from maxrm.model.errors import InvalidInput
from maxrm.model.jobs import Attempt
from maxrm.scheduler.api.busy import PAGE_S, costly_queries, write_history
from maxrm.scheduler.api.context import RequestContext
from maxrm.scheduler.api.handlers.usage_sums import UsageSums
from maxrm.scheduler.core.accounting.budgets import budgets
from maxrm.scheduler.core.accounting.prices import Prices
from maxrm.scheduler.core.events import Asked
from maxrm.scheduler.core.state.jobs import Job, Submission
from maxrm.scheduler.core.state.leader import LeaderState
from maxrm.scheduler.store.drops import DROP_NUMBER, Drop
from maxrm.scheduler.store.history import History
from maxrm.wire.rpc.accounting import SumUsage, UsageCursor, UsagePage
from maxrm.wire.transport.codec import decode

_NEXT_PAGE_S = 2.0  # within which a client asks for the next page
_ENDED_JOBS = """
SELECT ended_at, rowid, number, body FROM jobs INDEXED BY jobs_by_end
WHERE {} AND +rowid <= :last_row ORDER BY ended_at, rowid
"""
# A single query would scan all jobs that ended in one instant, as a cancelled array's do.
_NEXT_JOBS = ("ended_at = :ended_at AND rowid > :row", "ended_at > :ended_at")


def check_period(since: float | None, until: float | None) -> None:
    if not all(abs(at) < 1e11 for at in (since, until) if at is not None):
        raise InvalidInput("a period's ends must be Unix times")
    if since is not None and until is not None and since >= until:
        raise InvalidInput("the period must begin before it ends")


def sum_usage(context: RequestContext, asked: Asked[SumUsage]) -> UsagePage:
    request, core, history = asked.request, context.core, context.replica.history
    check_period(request.since, request.until)
    with costly_queries:
        resumed = request.after if request.after and request.after.mark == _mark(context) else None
        cursor = resumed or _first_cursor(context, request.since)
        sums = UsageSums(request, Prices(core), cursor.now)
        if resumed is None:
            for submission, attempts in _unfinished(core):
                sums.add_job(submission.user, submission.spec.account, attempts)
        following = _add_ended(history, cursor, sums)
    if following:
        context.summing_until = time.monotonic() + _NEXT_PAGE_S
    return UsagePage(
        first=resumed is None,
        now=cursor.now,
        currency=core.config.currency,
        rows=tuple(sums.rows.values()),
        total=sums.total,
        budgets=() if resumed else tuple(budgets(core).values()),
        next=following,
    )


def _mark(context: RequestContext) -> str:
    """Identifies the history's row numbering. A cursor with another mark is stale.

    The numbering differs on another scheduler, after a replay, and after a drop.
    """
    query = "SELECT count(*) FROM jobs WHERE number = ?"
    (drops,) = context.replica.history.database.execute(query, (DROP_NUMBER,)).fetchone()
    return f"{context.core.state.ledger.epoch}:{id(context.core)}:{drops}"


def _first_cursor(context: RequestContext, since: float | None) -> UsageCursor:
    write_history(context)
    history, mark = context.replica.history, _mark(context)
    last_row = history.database.execute("SELECT max(rowid) FROM jobs").fetchone()[0] or 0
    return UsageCursor(
        mark, context.core.now.wall, last_row, -math.inf if since is None else since, 0
    )


def _unfinished(core: LeaderState) -> Iterator[tuple[Submission, tuple[Attempt, ...]]]:
    for submission in core.state.submissions.values():
        if submission.started_at is None:
            continue
        for job in [job for job in submission.jobs.values() if job.attempts]:
            attempts = job.attempts
            if run := core.runs.get(job.id):
                present = replace(
                    attempts[-1],
                    ran_s=run.ran_s,
                    cpu_s=sum(each.cpu_s for each in run.on_each_host),
                    peak_memory_mib=run.peak_memory_mib,
                )
                attempts = (*attempts[:-1], present)
            yield submission, attempts


def _add_ended(history: History, cursor: UsageCursor, sums: UsageSums) -> UsageCursor | None:
    deadline = time.monotonic() + PAGE_S
    values = {"ended_at": cursor.ended_at, "row": cursor.row, "last_row": cursor.last_row}
    submissions: dict[int, Submission | None] = {}
    for condition in _NEXT_JOBS:
        with closing(history.database.execute(_ENDED_JOBS.format(condition), values)) as rows:
            for ended_at, row, number, body in rows:
                if number == DROP_NUMBER:
                    drop: Drop = decode(body, Drop)
                    for total in drop.totals:
                        sums.add_job(total.user, total.account, total.attempts, total.jobs)
                else:
                    job: Job = decode(body, Job)
                    if job.attempts and number not in submissions:
                        submissions[number] = history.submission(number)
                    if submission := submissions.get(number):
                        sums.add_job(submission.user, submission.spec.account, job.attempts)
                if time.monotonic() >= deadline:
                    return replace(cursor, ended_at=ended_at, row=row)
    return None
