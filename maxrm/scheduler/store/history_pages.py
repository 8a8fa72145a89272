"""Copies history between schedulers, and to and from backups.

An ended job never changes, so two histories are brought in line by adding to each what it lacks.
Drops travel as the last rows, and a history takes no job that it has dropped.
"""

import sqlite3

from maxrm.scheduler.core.state.jobs import OVER, Submission
from maxrm.scheduler.store.drops import DROP_NUMBER, Drop, store_drop
from maxrm.scheduler.store.history import History
from maxrm.scheduler.store.sqlite import translate_errors
from maxrm.wire.rpc.replication import BlockChecksum, HistoryPage
from maxrm.wire.transport.codec import decode

_BLOCK = 1_000  # job numbers
_JOBS_PER_ANSWER = 50_000  # a limit, so that the master's loop is not held up
_JOBS_PER_PAGE = 1_000
_BYTES_PER_PAGE = 4 * 1024 * 1024


def sum_of(history: History, first: int, last: int) -> BlockChecksum:
    """A count and a checksum of the jobs in a range of numbers, for comparing two histories."""
    query = """SELECT count(*), coalesce(sum((number % 1009 + 1) * (task % 10007 + 2)), 0)
               FROM jobs WHERE number BETWEEN ? AND ?"""
    return BlockChecksum(first, last, *history.database.execute(query, (first, last)).fetchone())


def sums(history: History, first_number: int) -> list[BlockChecksum]:
    """The checksums of the next few blocks of numbers that have ended jobs."""
    found: list[BlockChecksum] = []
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
    with history.database as database:
        database.execute("BEGIN")  # so that no drop comes between a job and its submission
        return _read_page(history, after, last_number)


def _read_page(history: History, after: tuple[int, int], last_number: int) -> HistoryPage:
    database, page, size = history.database, HistoryPage(), 0
    query = """SELECT number, task, ended_at, body FROM jobs
               WHERE (number, task) > (?, ?) AND number <= ? ORDER BY number, task LIMIT ?"""
    for job in database.execute(query, (*after, last_number, _JOBS_PER_PAGE)):
        if job[0] != DROP_NUMBER and (not page.jobs or page.jobs[-1][0] != job[0]):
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
    history.pages_added += 1
    with translate_errors(history.path), history.database as database:
        database.execute("BEGIN IMMEDIATE")
        kept = {number for number, _, _ in page.submissions if not history.was_dropped(number)}
        jobs = [row for row in page.jobs if row[0] in kept]
        database.executemany("INSERT OR IGNORE INTO jobs VALUES (?, ?, ?, ?)", jobs)
        for number, user, body in (row for row in page.submissions if row[0] in kept):
            submission: Submission = decode(body, Submission)
            hashes = page.blobs.keys() & {submission.environment, submission.script}
            blobs = [(hash, page.blobs[hash]) for hash in hashes]
            database.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?)", blobs)
            own = _submission_row(database, number)
            if own is None or _ended(own[1]) < _ended(body):
                replace = "INSERT OR REPLACE INTO submissions VALUES (?, ?, ?)"
                database.execute(replace, (number, user, body))
        for drop in drops_in(page):
            store_drop(database, drop)


def drops_in(page: HistoryPage) -> list[Drop]:
    return [decode(body, Drop) for number, _, _, body in page.jobs if number == DROP_NUMBER]


def _submission_row(database: sqlite3.Connection, number: int) -> tuple[str, bytes] | None:
    query = "SELECT user, body FROM submissions WHERE number = ?"
    row: tuple[str, bytes] | None = database.execute(query, (number,)).fetchone()
    return row


def _ended(body: bytes) -> int:
    submission: Submission = decode(body, Submission)
    return sum(submission.counts.get(phase, 0) for phase in OVER)
