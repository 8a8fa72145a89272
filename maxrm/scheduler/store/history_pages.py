"""Copies history between schedulers, and to and from backups.

An ended job never changes, so two histories are brought in line by adding to each what it lacks.
"""

import sqlite3

from maxrm.scheduler.core.jobs import OVER, Submission
from maxrm.scheduler.store.history import History
from maxrm.scheduler.store.sqlite import storing
from maxrm.wire.codec import decode
from maxrm.wire.replication import HistoryPage, Sum

_BLOCK = 1_000  # job numbers
_JOBS_PER_ANSWER = 50_000  # that are summed, so that a master's loop is not held up
_JOBS_PER_PAGE = 1_000
_BYTES_PER_PAGE = 4 * 1024 * 1024


def sum_of(history: History, first: int, last: int) -> Sum:
    query = """SELECT count(*), coalesce(sum((number % 1009 + 1) * (task % 10007 + 2)), 0)
               FROM jobs WHERE number BETWEEN ? AND ?"""
    return Sum(first, last, *history.database.execute(query, (first, last)).fetchone())


def sums(history: History, first_number: int) -> list[Sum]:
    found: list[Sum] = []
    query = "SELECT min(number) FROM jobs WHERE number >= ?"
    while sum(each.jobs for each in found) < _JOBS_PER_ANSWER:
        (first,) = history.database.execute(query, (first_number,)).fetchone()
        if first is None:
            break
        found.append(sum_of(history, first, first + _BLOCK - 1))
        first_number = first + _BLOCK
    return found


def read_page(history: History, after: tuple[int, int], last_number: int) -> HistoryPage:
    """The next written jobs, with their submissions, environments and scripts."""
    database, page, size = history.database, HistoryPage(), 0
    query = """SELECT number, task, ended_at, body FROM jobs
               WHERE (number, task) > (?, ?) AND number <= ? ORDER BY number, task LIMIT ?"""
    for job in database.execute(query, (*after, last_number, _JOBS_PER_PAGE)).fetchall():
        if not page.jobs or page.jobs[-1][0] != job[0]:
            row = _submission_row(database, job[0])
            assert row is not None  # they are written together
            user, body = row
            page.submissions.append((job[0], user, body))
            submission: Submission = decode(body, Submission)
            for hash in filter(None, (submission.environment, submission.script)):
                if hash not in page.blobs and (data := history.blob(hash)) is not None:
                    page.blobs[hash] = data
                    size += len(data)
            size += len(body)
        page.jobs.append(job)
        size += len(job[3])
        if size > _BYTES_PER_PAGE:
            break
    return page


def add_page(history: History, page: HistoryPage) -> None:
    """Raises Unavailable if the disk is full."""
    with storing(history.path), history.database as database:
        database.execute("BEGIN IMMEDIATE")
        database.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?)", page.blobs.items())
        database.executemany("INSERT OR IGNORE INTO jobs VALUES (?, ?, ?, ?)", page.jobs)
        for number, user, body in page.submissions:
            own = _submission_row(database, number)
            if own is None or _ended(own[1]) < _ended(body):
                replace = "INSERT OR REPLACE INTO submissions VALUES (?, ?, ?)"
                database.execute(replace, (number, user, body))


def _submission_row(database: sqlite3.Connection, number: int) -> tuple[str, bytes] | None:
    query = "SELECT user, body FROM submissions WHERE number = ?"
    row: tuple[str, bytes] | None = database.execute(query, (number,)).fetchone()
    return row


def _ended(body: bytes) -> int:
    submission: Submission = decode(body, Submission)
    return sum(submission.counts.get(phase, 0) for phase in OVER)
