"""Reads what this account's state folders on this host still hold of its pools."""

import os
from contextlib import suppress

from msgspec import Struct

from maxrm.model.errors import MaxrmError
from maxrm.model.pools.deployment import Deployment, JournalOrigin, PoolAddress
from maxrm.pool.state.record import RECORD_FILE, Record
from maxrm.wire import journal_files, stored
from maxrm.wire.folders import state_path

ETCD_FOLDER = "etcd"


class JournalPresence(Struct, frozen=True):
    """What a host has of a pool's present journal. The defaults are for older agents."""

    journal: bool = True
    etcd_data: bool = True


class StoredPool(Struct, frozen=True, kw_only=True):
    """A pool that has a state folder here."""

    address: PoolAddress
    root: str | None
    generation: int
    origin: JournalOrigin
    deployed: bool  # it has not been taken down on this host
    has_record: bool
    config_folder: str = ""  # from which it was last started, if the record says


def journal_presence(folder: str, origin: JournalOrigin) -> JournalPresence:
    if journal_files.predates(folder, origin):
        return JournalPresence(journal=False, etcd_data=False)
    etcd_data = os.path.isdir(os.path.join(folder, ETCD_FOLDER, "member", "wal"))
    return JournalPresence(journal_files.has_journal(folder), etcd_data)


def stored_record(pool_id: str, root: str | None) -> Record:
    return stored.load(os.path.join(state_path(pool_id, root), RECORD_FILE), Record)


def stored_pools(root: str | None) -> tuple[StoredPool, ...]:
    """The pools with a record or a deployment under a state root, the last changed first."""
    users_folder = os.path.dirname(state_path("any", root))
    try:
        # Anyone can make this folder in a shared root, and a record decides where keys are sent.
        if os.lstat(users_folder).st_uid != os.geteuid():
            return ()
        folders = sorted(os.scandir(users_folder), key=lambda each: -each.stat().st_mtime)
    except OSError:
        return ()
    return tuple(filter(None, (_kept_pool(each.path, root) for each in folders)))


def _kept_pool(folder: str, root: str | None) -> StoredPool | None:
    path = os.path.join(folder, stored.DEPLOYMENT_FILE)
    for kind, file in ((Record, os.path.join(folder, RECORD_FILE)), (Deployment, path)):
        with suppress(OSError, MaxrmError):
            found: Record | Deployment = stored.load(file, kind)
            return StoredPool(
                address=found.address,
                root=root,
                generation=found.generation,
                origin=found.origin or JournalOrigin(),
                deployed=os.path.exists(path),
                has_record=isinstance(found, Record),
                config_folder=found.config_folder if isinstance(found, Record) else "",
            )
    return None
