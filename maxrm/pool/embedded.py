"""Starts a pool of this machine alone, when a command needs it."""

import logging
import os

from msgspec.structs import replace

from maxrm import __version__
from maxrm.model.errors import Refused, Unavailable
from maxrm.model.pools.config import EMBEDDED_NAME, HostConfig, PoolConfig
from maxrm.pool import host_setup
from maxrm.pool.daemon.control import change_lock, daemon_pid
from maxrm.pool.host_bundle import bundle_for
from maxrm.pool.state import journal_loss, memberships, state_folders
from maxrm.pool.state.record import Record, new_record, next_generation
from maxrm.pool.state.record_files import find_record, save_identity, save_record
from maxrm.system.accounts import account_name
from maxrm.wire.folders import state_path


def recover_embedded() -> Record | None:
    """Put back the embedded pool's record from its state folder, if this config folder lost it."""
    for kept in state_folders.stored_pools(memberships.embedded_state_root()):
        if kept.config_folder == memberships.folder_of(EMBEDDED_NAME):
            record = state_folders.stored_record(kept.address.pool_id, kept.root)
            save_record(record)
            return record
    return None


def start_here(name: str) -> memberships.Entry:
    """Start the pool, and make it first if it is the embedded one. Concurrent calls are safe."""
    try:
        folder = memberships.ensure_folder_of(name)
    except OSError as error:
        raise Refused(
            f"cannot keep settings in {error.filename}: {error.strerror}; "
            "set XDG_CONFIG_HOME to a folder that you can write"
        ) from None
    with change_lock(folder):
        found = find_record(name) or recover_embedded()
        record = replace(found or new_embedded(), config_folder=folder)
        if _has_lost_its_journal(record):
            record = journal_loss.with_new_journal(record)
            logging.getLogger("maxrm").warning("maxrm: %s", journal_loss.what_happened(record))
        entry = memberships.find_entry(name)
        if entry is None or entry.down or entry.version != __version__ or record != found:
            entry = save_record(record)
        try:
            host_setup.start(bundle_for(record, record.config.schedulers[0]))
        except OSError as error:
            raise Unavailable(
                f"the pool of this machine cannot start ({error}); make room for its state "
                "folder, or name another with MAXRM_STATE_DIR"
            ) from None
        if record.needs_journal:
            save_identity(replace(record, needs_journal=False))
    return entry


def _has_lost_its_journal(record: Record) -> bool:
    folder = state_path(record.address.pool_id, record.config.state_dir)
    holdings = {record.config.schedulers[0]: state_folders.journal_presence(folder, record.origin)}
    if record.etcd or not journal_loss.looks_lost(record, holdings):
        return False
    from maxrm.pool.scheduler_queries import ask_status

    # A scheduler that still runs writes its journal again.
    return daemon_pid(folder) is None or ask_status(record.membership, 3.0) is None


def new_embedded() -> Record:
    system = os.uname()
    host = system.nodename.partition(".")[0] or "localhost"
    config = PoolConfig(
        name=EMBEDDED_NAME,
        hosts=(HostConfig(name=host, dedicated=True),),
        schedulers=(host,),
        state_dir=memberships.embedded_state_root(),
    )
    record = replace(new_record(config, account_name()), boot=False)
    return next_generation(record, config, {host: system.sysname}, None)
