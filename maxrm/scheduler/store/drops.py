"""What stays in the history when old jobs are dropped: their numbers, and their total usage.

A drop is stored as a row of the table of jobs, under a number above every job's. So it reaches
spares and backups as jobs do, and always after them. Storing a drop deletes the jobs that it
covers, and they are never stored again, so no job is counted twice.
"""

import sqlite3
from bisect import bisect_right

from msgspec import Struct

from maxrm.model.jobs import Attempt
from maxrm.wire.rpc.replication import LAST_NUMBER
from maxrm.wire.transport.codec import encode

DROP_NUMBER = LAST_NUMBER
SCHEMA = """
CREATE TABLE IF NOT EXISTS dropped (
    first INTEGER PRIMARY KEY, last INTEGER NOT NULL, id INTEGER NOT NULL
)
"""


class DroppedUsage(Struct, array_like=True):
    """Jobs that ran on the same hosts on the same days. Each attempt is the sum of theirs."""

    user: str
    account: str | None
    jobs: int
    attempts: list[Attempt]


class Drop(Struct, frozen=True, kw_only=True):
    id: int  # higher than that of every earlier drop
    numbers: list[tuple[int, int]]  # the first and last of each run of job numbers, ascending
    submitted: tuple[float, float]  # when the first and the last were submitted
    ended_at: float  # of the last to end
    totals: list[DroppedUsage]

    def covers(self, number: int) -> bool:
        index = bisect_right(self.numbers, (number, LAST_NUMBER))
        return index > 0 and number <= self.numbers[index - 1][1]


def drop_id_of(database: sqlite3.Connection, first: int, last: int) -> int | None:
    """The id of a stored drop that covers some number in a range."""
    query = "SELECT last, id FROM dropped WHERE first <= ? ORDER BY first DESC LIMIT 1"
    row: tuple[int, int] | None = database.execute(query, (last,)).fetchone()
    return row[1] if row and row[0] >= first else None


def last_drop_id(database: sqlite3.Connection) -> int:
    """0 if nothing was ever dropped."""
    query = "SELECT max(task) FROM jobs WHERE number = ?"
    return int(database.execute(query, (DROP_NUMBER,)).fetchone()[0] or 0)


def store_drop(database: sqlite3.Connection, drop: Drop) -> None:
    """Call within a transaction. A drop may be stored twice.

    One that overlaps another is left out, as its totals would count some jobs again.
    """
    if any(drop_id_of(database, *run) not in (None, drop.id) for run in drop.numbers):
        return
    row = (DROP_NUMBER, drop.id, drop.ended_at, encode(drop))
    database.execute("INSERT OR IGNORE INTO jobs VALUES (?, ?, ?, ?)", row)
    runs = [(first, last, drop.id) for first, last in drop.numbers]
    database.executemany("INSERT OR IGNORE INTO dropped VALUES (?, ?, ?)", runs)
    database.executemany("DELETE FROM jobs WHERE number BETWEEN ? AND ?", drop.numbers)
    database.executemany("DELETE FROM submissions WHERE number BETWEEN ? AND ?", drop.numbers)
