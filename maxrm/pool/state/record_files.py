"""Reads and writes the records of the user's own pools in the config folder."""

import os

from maxrm import __version__
from maxrm.pool.state import memberships
from maxrm.pool.state.record import RECORD_FILE, Record
from maxrm.wire import stored


def find_record(name: str) -> Record | None:
    """The pool's record, or None unless this user runs the pool."""
    try:
        return stored.load(os.path.join(memberships.folder_of(name), RECORD_FILE), Record)
    except FileNotFoundError:
        return None


def save_identity(record: Record) -> None:
    """Save the record alone, without making the user a member of the pool."""
    stored.save(os.path.join(memberships.ensure_folder_of(record.config.name), RECORD_FILE), record)


def save_record(record: Record) -> memberships.Entry:
    """Save the record, and the membership with which the user's commands reach the pool."""
    save_identity(record)
    entry = memberships.Entry(
        membership=record.membership, state_dir=record.config.state_dir, version=__version__
    )
    memberships.save_entry(record.config.name, entry)
    return entry
