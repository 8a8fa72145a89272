"""Opens the journal of a pool with one scheduler, and notices when it has been deleted."""

import os
from contextlib import closing, suppress

from maxrm.model.errors import Unavailable
from maxrm.model.pools.deployment import Deployment
from maxrm.scheduler.core.reconciliation.lost_journal import apply_origin
from maxrm.scheduler.store.formats import encode_snapshot
from maxrm.scheduler.store.history import History
from maxrm.scheduler.store.journal import Restart
from maxrm.scheduler.store.replica import Replica
from maxrm.scheduler.store.sqlite import SqliteJournal
from maxrm.wire import journal_files, stored


class LocalJournal:
    def __init__(self, folder: str, deployment: Deployment, history: History) -> None:
        """Raises Unavailable if there is no journal, and `up` has left no permit to begin one."""
        self._folder, self._origin = folder, deployment.origin
        self._path = os.path.join(folder, journal_files.JOURNAL_FILE)
        self._was_missing = False
        self._may_begin = self._origin is None or journal_files.has_permit(folder)
        if not self._may_begin and not os.path.exists(self._path):
            raise Unavailable(journal_files.LOST)
        self._journal = SqliteJournal(self._path)
        self.replica = replica = Replica(self._journal, history)
        if not self._may_begin and not replica.position:  # the file was emptied
            self._remove()
            raise Unavailable(journal_files.LOST)
        if records := apply_origin(replica.state, deployment):
            replica.commit(records, replica.state.ledger.epoch)

    def check(self) -> None:
        """Raise Restart if the file has been deleted. Call it now and then, between commits.

        SQLite would go on writing to the deleted file, and all that it acknowledged would be lost.
        """
        if self._may_begin and self.replica.position:
            journal_files.consume_permit(self._folder)
            self._may_begin = False
        # Act only on the second miss, in case the whole folder is still being removed.
        missing = not os.path.exists(self._path)
        if missing and self._was_missing:
            if not os.path.exists(os.path.join(self._folder, stored.DEPLOYMENT_FILE)):
                raise Restart("the state folder has been deleted")
            self._write_again()
            raise Restart("the journal had been deleted, and is written again from memory")
        self._was_missing = missing

    def _write_again(self) -> None:
        replica = self.replica
        replica.reload()
        replica.history.make_durable()
        self._remove()
        with closing(SqliteJournal(self._path)) as journal:
            epoch = replica.state.ledger.epoch
            journal.save_snapshot(encode_snapshot(replica.state), replica.position, epoch)
        if self._origin:
            journal_files.save_origin(self._folder, self._origin)

    def _remove(self) -> None:
        self._journal.close()
        for suffix in ("-wal", "-shm", ""):
            with suppress(FileNotFoundError):
                os.unlink(self._path + suffix)
