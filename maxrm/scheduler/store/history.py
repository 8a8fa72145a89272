"""The history: a SQLite index of the jobs that have ended.

It is derived from the journal, and is written in batches, a little after the journal.
"""

import sqlite3
from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from maxrm.scheduler.core.state.durable import State
from maxrm.scheduler.core.state.jobs import Job, Submission
from maxrm.scheduler.store import drops
from maxrm.scheduler.store.sqlite import open_database, translate_errors
from maxrm.wire.transport.codec import decode, encode

HISTORY_FILE = "history.sqlite"
NO_TASK = -1
_FORMAT = 1
_SCHEMA = """
CREATE TABLE submissions (number INTEGER PRIMARY KEY, user TEXT NOT NULL, body BLOB NOT NULL);
CREATE INDEX submissions_by_user ON submissions (user, number);
CREATE TABLE jobs (
    number INTEGER NOT NULL, task INTEGER NOT NULL, ended_at REAL NOT NULL, body BLOB NOT NULL,
    PRIMARY KEY (number, task)
);
CREATE INDEX jobs_by_end ON jobs (ended_at);
CREATE TABLE blobs (hash TEXT PRIMARY KEY, data BLOB NOT NULL);
"""


def task_key(job: Job) -> int:
    return NO_TASK if job.task is None else job.task


class History:
    """Writing a job twice does no harm, so replay simply writes again what it sees."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.database: sqlite3.Connection = open_database(path, _SCHEMA, _FORMAT, "NORMAL")
        with translate_errors(path):
            self.database.execute(drops.SCHEMA)
        self.unused_blobs: set[str] = set()  # those that a sweep is about to delete
        self.pages_added = 0  # of jobs from a backup or from another scheduler
        self._drops: list[drops.Drop] = []  # not yet written
        self._jobs: dict[int, dict[int, Job]] = {}  # not yet written, by number and task
        self._submissions: dict[int, Submission] = {}
        self._blobs: dict[str, bytes] = {}

    def close(self) -> None:
        self.database.close()

    @property
    def is_behind(self) -> bool:
        return bool(self._jobs or self._blobs or self._drops)

    @property
    def has_unwritten_drops(self) -> bool:
        return bool(self._drops)

    def size_bytes(self) -> int:
        """The size of the part of the file that is in use. Free pages are reused."""
        pages, free, page_bytes = (
            self.database.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        return int((pages - free) * page_bytes)

    def collect(self, state: State) -> None:
        """Move the jobs that have just ended here from the state. They can be read at once."""
        for submission, jobs in state.finished:
            self._submissions[submission.number] = submission
            unwritten = self._jobs.setdefault(submission.number, {})
            unwritten.update(zip(map(task_key, jobs), jobs, strict=True))
        self._blobs.update(state.new_blobs)
        self.unused_blobs.difference_update(state.new_blobs)
        for encoded in state.new_drops:
            drop: drops.Drop = decode(encoded, drops.Drop)
            self._drops.append(drop)
            for number in list(filter(drop.covers, self._jobs)):  # a replay sees them end again
                del self._jobs[number], self._submissions[number]
        state.new_drops.clear()
        state.finished.clear()
        state.new_blobs.clear()

    def discard(self) -> None:
        """Forget what is unwritten, because some of it never reached the journal."""
        self._jobs, self._submissions, self._blobs, self._drops = {}, {}, {}, []

    def write(self, most_jobs: int | None = None) -> None:
        """Call only when all collected jobs are committed. Unavailable loses none of them."""
        if not self.is_behind:
            return
        unwritten = (job for tasks in self._jobs.values() for job in tasks.values())
        jobs = list(islice(unwritten, most_jobs))
        submissions = [self._submissions[number] for number in {job.number for job in jobs}]
        with translate_errors(self.path), self.database as database:
            database.execute("BEGIN IMMEDIATE")
            database.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?)", self._blobs.items())
            database.executemany(
                "INSERT OR REPLACE INTO submissions VALUES (?, ?, ?)",
                [(each.number, each.user, encode(replace(each, jobs={}))) for each in submissions],
            )
            database.executemany(
                "INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, ?)",
                [(job.number, task_key(job), job.ended_at, encode(job)) for job in jobs],
            )
            for drop in self._drops:
                drops.store_drop(database, drop)
        self._blobs, self._drops = {}, []
        for job in jobs:
            del self._jobs[job.number][task_key(job)]
            if not self._jobs[job.number]:
                del self._jobs[job.number], self._submissions[job.number]

    def make_durable(self) -> bool:
        """Write and sync everything. This must succeed before a snapshot drops journal entries."""
        self.write()
        with translate_errors(self.path):
            busy, written, synced = self.database.execute("PRAGMA wal_checkpoint").fetchone()
        return not busy and bool(written == synced)

    def submission(self, number: int) -> Submission | None:
        """The submission, as it was when its latest job ended."""
        if found := self._submissions.get(number):
            return found
        query = "SELECT body FROM submissions WHERE number = ?"
        row = self.database.execute(query, (number,)).fetchone()
        return decode(row[0], Submission) if row else None

    def job(self, number: int, task: int | None) -> Job | None:
        key = NO_TASK if task is None else task
        if found := self._jobs.get(number, {}).get(key):
            return found
        query = "SELECT body FROM jobs WHERE number = ? AND task = ?"
        row = self.database.execute(query, (number, key)).fetchone()
        return decode(row[0], Job) if row else None

    def jobs(self, number: int, first_task: int = NO_TASK, most: int = -1) -> list[Job]:
        """A submission's ended jobs by task, from `first_task` on; all of them, or `most`."""
        query = "SELECT task, body FROM jobs WHERE number = ? AND task >= ? ORDER BY task LIMIT ?"
        rows = self.database.execute(query, (number, first_task, most))
        found: dict[int, Job] = {task: decode(body, Job) for task, body in rows}
        found.update(self._jobs.get(number, {}))
        tasks = sorted(task for task in found if task >= first_task)
        return [found[task] for task in (tasks if most < 0 else tasks[:most])]

    def numbers(self, first: int, last: int, user: str | None, most: int) -> list[int]:
        """The lowest numbers in a range that have an ended job."""
        query = "SELECT number FROM submissions WHERE number BETWEEN ? AND ?"
        query += f"{' AND user = ?' if user else ''} ORDER BY number LIMIT ?"
        rows = self.database.execute(query, (first, last, *([user] if user else []), most))
        found = {number for (number,) in rows}
        found.update(number for number in self._unwritten(user) if first <= number <= last)
        return sorted(found)[:most]

    def first_ended_since(self, moment: float) -> int | None:
        """The lowest number that may have a job which ended then or later."""
        query = "SELECT min(number) FROM jobs INDEXED BY jobs_by_end WHERE ended_at >= ?"
        (stored,) = self.database.execute(query, (moment,)).fetchone()
        return min(filter(None, (stored, *self._jobs)), default=None)

    def was_dropped(self, number: int) -> bool:
        """Whether the job has ended, and is no longer kept."""
        is_stored = drops.drop_id_of(self.database, number, number) is not None
        return is_stored or any(drop.covers(number) for drop in self._drops)

    def last_number(self, user: str) -> int:
        query = "SELECT max(number) FROM submissions WHERE user = ?"
        written: int = self.database.execute(query, (user,)).fetchone()[0] or 0
        return max(written, max(self._unwritten(user), default=0))

    def blob(self, hash: str) -> bytes | None:
        row = self.database.execute("SELECT data FROM blobs WHERE hash = ?", (hash,)).fetchone()
        return row[0] if row else self._blobs.get(hash)

    def _unwritten(self, user: str | None) -> Iterator[int]:
        return (n for n, each in self._submissions.items() if user in (None, each.user))
