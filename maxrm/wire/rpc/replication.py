"""Requests between schedulers, and those of backup and restore. Only the pool's account may ask."""

from msgspec import Struct

from maxrm.wire.rpc.requests import Request

FIRST_JOB = (0, -1)
LAST_NUMBER = 2**62


class TakeTrial(Request, frozen=True):
    """A spare's health check of the master, which places a test job on made-up hosts.

    Answered with the names of the hosts on which it started the job.
    """

    round: int


class RelayMembership(Request, frozen=True):
    """A user joined or left at a spare's host."""

    user: str
    key: str | None


class SumHistory(Request, frozen=True):
    """Answered with a BlockChecksum for the next few blocks of job numbers with ended jobs."""

    first_number: int


class BlockChecksum(Struct, frozen=True, array_like=True):
    first_number: int
    last_number: int
    jobs: int
    checksum: int


class ReadHistory(Request, frozen=True):
    """Answered with a HistoryPage, which is empty at the end."""

    after: tuple[int, int]  # a number and a task
    last_number: int


class FetchHistory(ReadHistory, frozen=True):
    """ReadHistory between schedulers. A spare answers this one too."""


class HistoryPage(Struct, frozen=True):
    """Rows of the history's tables. Backups hold these."""

    jobs: list[tuple[int, int, float, bytes]] = []
    submissions: list[tuple[int, str, bytes]] = []
    blobs: dict[str, bytes] = {}


class BeginBackup(Request, frozen=True):
    """Answered with a compressed snapshot."""


class BeginRestore(Request, frozen=True):
    """Check that the backup fits this pool, and keep new jobs off its ids."""

    snapshot: bytes
    first_page: HistoryPage


class RestoreHistory(Request, frozen=True):
    page: HistoryPage


class FinishRestore(Request, frozen=True):
    """Answered with a Restored."""

    snapshot: bytes
