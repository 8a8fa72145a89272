"""A state and its history, kept in step with a journal by a master or by a spare."""

from collections.abc import Sequence

from maxrm.model.errors import InvalidInput
from maxrm.scheduler.core.state.records import Record
from maxrm.scheduler.core.wiring import new_state
from maxrm.scheduler.store.blob_sweep import BlobSweep
from maxrm.scheduler.store.formats import (
    decode_entry,
    decode_snapshot,
    encode_entry,
    encode_snapshot,
)
from maxrm.scheduler.store.history import History
from maxrm.scheduler.store.journal import Journal

_MIN_SNAPSHOT_GAP_BYTES = 4 * 1024 * 1024
_JOBS_PER_WRITE = 4_000


class Replica:
    def __init__(self, journal: Journal, history: History) -> None:
        self.journal, self.history = journal, history
        self.reload()

    def reload(self) -> None:
        """Go back to what the journal holds; `state` becomes a new object."""
        self.position, snapshot = self.journal.latest_snapshot() or (0, b"")
        self.state = decode_snapshot(snapshot) if snapshot else new_state()
        self._snapshot_bytes, self._bytes_since = len(snapshot), 0
        self.history.discard()
        self._sweep = BlobSweep(self.history)
        self.catch_up()

    def catch_up(self) -> None:
        for position, entry in self.journal.read(self.position):
            self.apply(position, entry)
        self.history.collect(self.state)

    def apply(self, position: int, entry: bytes) -> None:
        if position != self.position + 1:
            raise InvalidInput(f"the journal has no entry {self.position + 1}, but has {position}")
        for record in decode_entry(entry):
            record.apply(self.state)
        self.position = position
        self._bytes_since += len(entry)
        self.state.touched.clear()

    def commit(self, records: Sequence[Record], epoch: int) -> None:
        """Store records that are applied already. If this raises, `reload` must follow."""
        entry = encode_entry(records)
        self.journal.append(entry, self.position + 1, epoch)
        self.position += 1
        self._bytes_since += len(entry)
        self.history.collect(self.state)

    def maintain(self, epoch: int | None) -> None:
        """Write some history and, if `epoch` is given, a snapshot if one is due.

        Call it only between commits. If it raises Unavailable, nothing is lost.
        """
        self.history.write(_JOBS_PER_WRITE)
        due = self._bytes_since > max(_MIN_SNAPSHOT_GAP_BYTES, self._snapshot_bytes)
        if due and epoch is not None and not self.history.is_behind:
            self.snapshot(epoch)
        if not self.history.is_behind:
            self._sweep.step(self.state)

    def snapshot(self, epoch: int) -> None:
        if self.history.make_durable():
            snapshot = encode_snapshot(self.state)
            self.journal.save_snapshot(snapshot, self.position, epoch)
            self._snapshot_bytes, self._bytes_since = len(snapshot), 0
