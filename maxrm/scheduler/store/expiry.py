"""Finds the jobs that are older than the retention period, and sums up their use."""

import time
from collections.abc import Iterator
from datetime import date, datetime, tzinfo

from maxrm.model.jobs import Attempt
from maxrm.scheduler.core.state.jobs import Job, Submission
from maxrm.scheduler.store.drops import Drop, DroppedUsage, last_drop_id
from maxrm.scheduler.store.history import History, task_key
from maxrm.wire.transport.codec import decode

_ROWS_PER_READ = 200
_JOBS_PER_DROP = 5_000


def submissions_after(history: History, number: int) -> Iterator[Submission]:
    """The written submissions, by number. The history may change between two of them."""
    query = "SELECT number, body FROM submissions WHERE number > ? ORDER BY number LIMIT 20"
    while rows := history.database.execute(query, (number,)).fetchall():
        yield from (decode(body, Submission) for _, body in rows)
        number = rows[-1][0]


def written_jobs(history: History, submission: Submission) -> int:
    query = "SELECT count(*) FROM jobs WHERE number = ?"
    return int(history.database.execute(query, (submission.number,)).fetchone()[0])


def has_expired(history: History, submission: Submission, before: float) -> bool:
    """An array expires as a whole, and only if this history has every task to sum up."""
    if submission.ended_at is None or submission.ended_at >= before:
        return False
    return written_jobs(history, submission) == sum(submission.counts.values())


def find_drops(history: History, before: float, zone: tzinfo) -> Iterator[tuple[Drop, int] | None]:
    """Yield each drop with its count of jobs, and None wherever the caller may pause.

    The caller must store a drop before it resumes the search.
    """
    summary = _Summary(zone)
    for submission in submissions_after(history, 0):
        yield None
        if not has_expired(history, submission, before):
            continue
        summary.add_submission(submission)
        jobs = history.jobs(submission.number, most=_ROWS_PER_READ)
        while jobs:
            for job in jobs:
                summary.add_job(submission, job)
            yield None
            jobs = history.jobs(submission.number, task_key(jobs[-1]) + 1, _ROWS_PER_READ)
        if summary.jobs >= _JOBS_PER_DROP:
            yield summary.as_drop(history), summary.jobs
            summary = _Summary(zone)
    if summary.jobs:
        yield summary.as_drop(history), summary.jobs


class _Summary:
    def __init__(self, zone: tzinfo) -> None:
        self.jobs = 0
        self._zone = zone
        self._numbers: list[tuple[int, int]] = []
        self._submitted: list[float] = []
        self._ended_at = 0.0
        self._totals: dict[object, DroppedUsage] = {}

    def add_submission(self, submission: Submission) -> None:
        first = number = submission.number
        if self._numbers and self._numbers[-1][1] == number - 1:
            first = self._numbers.pop()[0]
        self._numbers.append((first, number))
        self._submitted.append(submission.submitted_at)

    def add_job(self, submission: Submission, job: Job) -> None:
        self.jobs += 1
        self._ended_at = max(self._ended_at, job.ended_at or 0.0)
        spans = [
            (each, each.started_at, max(each.started_at, each.ended_at or 0.0))
            for attempt in job.attempts
            for each in attempt.by_host()
            if each.started_at is not None
        ]
        if not spans:
            return
        user, account = submission.user, submission.spec.account
        key = (user, account, *((each.host, each.speed, self._when(*at)) for each, *at in spans))
        if key not in self._totals:
            sums = [Attempt(number=0, host=each.host, speed=each.speed) for each, _, _ in spans]
            self._totals[key] = DroppedUsage(user, account, 0, sums)
        total = self._totals[key]
        total.jobs += 1
        for summed, (attempt, start, end) in zip(total.attempts, spans, strict=True):
            summed.started_at = min(summed.started_at or start, start)
            summed.ended_at = max(summed.ended_at or end, end)
            summed.ran_s += attempt.ran_s
            summed.cpu_s += attempt.cpu_s
            summed.peak_memory_mib = max(summed.peak_memory_mib, attempt.peak_memory_mib)

    def _when(self, start: float, end: float) -> date | tuple[float, float]:
        """An attempt that crosses midnight keeps its own times, so that each day gets its share."""
        first, last = (datetime.fromtimestamp(at, self._zone).date() for at in (start, end))
        return first if first == last else (start, end)

    def as_drop(self, history: History) -> Drop:
        return Drop(
            id=max(time.time_ns() // 1000, last_drop_id(history.database) + 1),
            numbers=self._numbers,
            submitted=(min(self._submitted), max(self._submitted)),
            ended_at=self._ended_at,
            totals=list(self._totals.values()),
        )
