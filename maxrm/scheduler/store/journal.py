"""The interface of a journal, which is where the scheduler stores its decisions."""

from collections.abc import Iterator
from typing import Protocol

from maxrm.model.errors import MaxrmError


class LeadershipLost(MaxrmError):
    """Another scheduler leads now. This one must not act on anything that it holds."""


class Restart(BaseException):
    """Ends the scheduler's process for the reason given. The node daemon starts another."""


class Journal(Protocol):
    """An append-only sequence of entries, numbered from 1. An entry is one group commit.

    Entries and snapshots are opaque bytes of any size, and each is stored whole or not at all.
    """

    def latest_snapshot(self) -> tuple[int, bytes] | None:
        """The newest snapshot, and the position of the last entry that it covers."""

    def read(self, after: int) -> Iterator[tuple[int, bytes]]:
        """The entries after a position, each with its own position."""

    def append(self, entry: bytes, position: int, epoch: int) -> None:
        """Make the entry durable at `position`, which is one past the last.

        Raises LeadershipLost, or Unavailable if it is certain that nothing was stored.
        """

    def confirm(self, epoch: int) -> None:
        """Raise LeadershipLost unless this epoch still leads. `append` checks that too."""

    def save_snapshot(self, snapshot: bytes, position: int, epoch: int) -> None:
        """Keep a snapshot; the entries that it covers may then be dropped."""

    def close(self) -> None: ...
