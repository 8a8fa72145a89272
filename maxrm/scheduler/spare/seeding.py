"""Moves a pool's journal from SQLite into etcd, so that a crash at any step loses nothing.

While the SQLite journal is in use, etcd has never held this pool's journal. A snapshot of it is
first saved as `journal.moving`. Both files are deleted only once etcd has that snapshot.
"""

import os
from contextlib import closing, suppress

from maxrm.model.errors import Unavailable
from maxrm.model.pools.deployment import Deployment
from maxrm.scheduler.core.reconciliation.lost_journal import apply_origin
from maxrm.scheduler.core.wiring import new_state
from maxrm.scheduler.store.drops import last_drop_id
from maxrm.scheduler.store.etcd_journal import EtcdJournal
from maxrm.scheduler.store.formats import decode_snapshot, encode_snapshot
from maxrm.scheduler.store.history import History
from maxrm.scheduler.store.replica import Replica
from maxrm.scheduler.store.sqlite import JOURNAL_FILE, SqliteJournal
from maxrm.wire import journal_files, stored
from maxrm.wire.rpc.replication import LAST_NUMBER

_MOVING_FILE = "journal.moving"


def has_local_journal(folder: str) -> bool:
    moving, own = (os.path.join(folder, name) for name in (_MOVING_FILE, JOURNAL_FILE))
    return os.path.exists(own) and not os.path.exists(moving)


def export_local_journal(folder: str, history: History) -> None:
    with closing(SqliteJournal(os.path.join(folder, JOURNAL_FILE))) as journal:
        replica = Replica(journal, history)
    if not history.make_durable():
        raise Unavailable("the history cannot be synced, so the journal stays where it is")
    moving = (replica.position, encode_snapshot(replica.state))
    stored.save(os.path.join(folder, _MOVING_FILE), moving)


def was_lost(folder: str, history: History, deployment: Deployment) -> bool:
    """Whether an empty etcd means a lost journal, so that a new one could reuse job ids."""
    if os.path.exists(os.path.join(folder, _MOVING_FILE)) or journal_files.has_permit(folder):
        return False
    origin, seed_host = deployment.origin, deployment.etcd and deployment.etcd.seed_host
    if origin and (seed_host == deployment.host or seed_host not in deployment.config.schedulers):
        return True
    if origin and origin.follows_a_loss:  # the history may be that of the journal before
        return bool(history.numbers(origin.first_number, LAST_NUMBER, None, 1))
    return bool(history.numbers(0, LAST_NUMBER, None, 1) or last_drop_id(history.database))


def seed(folder: str, journal: EtcdJournal, deployment: Deployment, lease: int) -> int | None:
    """Become the leader and begin the journal. Returns the epoch, or None if another leads."""
    position: int
    snapshot: bytes
    try:
        position, snapshot = stored.load(os.path.join(folder, _MOVING_FILE), tuple[int, bytes])
    except FileNotFoundError:
        position, snapshot = 0, encode_snapshot(new_state())
    state = decode_snapshot(snapshot)
    if apply_origin(state, deployment):
        snapshot = encode_snapshot(state)
    epoch = journal.campaign(deployment.host, lease, state.ledger.epoch)
    if epoch is not None and not journal.status().seeded:
        journal.save_snapshot(snapshot, position, epoch)
    return epoch


def remove_local_journal(folder: str) -> None:
    """Call once etcd is seen to hold the journal."""
    journal_files.consume_permit(folder)
    if os.path.exists(os.path.join(folder, _MOVING_FILE)):
        for name in (f"{JOURNAL_FILE}-wal", f"{JOURNAL_FILE}-shm", JOURNAL_FILE, _MOVING_FILE):
            with suppress(FileNotFoundError):
                os.unlink(os.path.join(folder, name))
