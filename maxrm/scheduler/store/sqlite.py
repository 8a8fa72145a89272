"""The journal of a pool with one scheduler."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from maxrm.model.errors import Unavailable
from maxrm.wire.journal_files import JOURNAL_FILE as JOURNAL_FILE
from maxrm.wire.stored import refuse_newer

_FORMAT = 1
_SCHEMA = """
CREATE TABLE entries (position INTEGER PRIMARY KEY, epoch INTEGER NOT NULL, body BLOB NOT NULL);
CREATE TABLE snapshots (position INTEGER PRIMARY KEY, body BLOB NOT NULL);
"""


@contextmanager
def translate_errors(path: str) -> Iterator[None]:
    """Turn SQLite's errors into one that names the file and the cause."""
    try:
        yield
    except sqlite3.Error as error:
        full = getattr(error, "sqlite_errorname", "") in ("SQLITE_FULL", "SQLITE_IOERR_WRITE")
        cause = "the disk is full; make room there and try again" if full else str(error)
        raise Unavailable(f"the scheduler cannot write {path}: {cause}") from None


def open_database(path: str, schema: str, version: int, synchronous: str) -> sqlite3.Connection:
    """Make or open a database in autocommit mode. One of a newer format is refused untouched."""
    with translate_errors(path):
        database = sqlite3.connect(path, isolation_level=None)
        found = database.execute("PRAGMA user_version").fetchone()[0]
        refuse_newer(path, found, version)
        database.execute("PRAGMA journal_mode = WAL")
        database.execute(f"PRAGMA synchronous = {synchronous}")
        database.execute(f"PRAGMA journal_size_limit = {8 * 1024 * 1024}")
        if not found:
            database.executescript(f"BEGIN; {schema} PRAGMA user_version = {version}; COMMIT;")
    return database


class SqliteJournal:
    """A Journal in a file. Positions are unique, so a second writer would fail, not fork it."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._database = open_database(path, _SCHEMA, _FORMAT, "FULL")

    def latest_snapshot(self) -> tuple[int, bytes] | None:
        query = "SELECT position, body FROM snapshots ORDER BY position DESC LIMIT 1"
        snapshot: tuple[int, bytes] | None = self._database.execute(query).fetchone()
        return snapshot

    def read(self, after: int) -> Iterator[tuple[int, bytes]]:
        query = "SELECT position, body FROM entries WHERE position > ? ORDER BY position"
        return iter(self._database.execute(query, (after,)).fetchall())

    def append(self, entry: bytes, position: int, epoch: int) -> None:
        with translate_errors(self._path):
            self._database.execute("INSERT INTO entries VALUES (?, ?, ?)", (position, epoch, entry))

    def confirm(self, epoch: int) -> None:
        """This always succeeds, as there is no other scheduler that could lead."""

    def save_snapshot(self, snapshot: bytes, position: int, epoch: int) -> None:
        with translate_errors(self._path), self._database as database:
            database.execute("BEGIN")
            database.execute("DELETE FROM snapshots")
            database.execute("DELETE FROM entries WHERE position <= ?", (position,))
            database.execute("INSERT INTO snapshots VALUES (?, ?)", (position, snapshot))

    def close(self) -> None:
        self._database.close()
