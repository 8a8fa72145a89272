"""The files in a state folder by which `up` and a scheduler tell a new journal from a lost one.

A scheduler that finds no journal begins one only if `up` has left it a permit, which it then
deletes. Otherwise it would give out job ids and epochs that the pool has used before.
"""

import os
from contextlib import suppress

from maxrm.model.errors import InvalidInput
from maxrm.model.pools.deployment import JournalOrigin
from maxrm.wire import stored

JOURNAL_FILE = "journal.sqlite"
_PERMIT_FILE = "journal.permit"
_ORIGIN_FILE = "journal.origin"  # says which journal the folder's data belongs to, after a loss

# A scheduler without a journal gives this reason for not leading. `up` and `doctor` match it.
LOST = (
    "the pool's journal is lost; its admin can begin a new one with 'maxrm up', and then bring "
    "back the last backup with 'maxrm admin restore'"
)


def create_permit(folder: str) -> None:
    stored.write_atomically(os.path.join(folder, _PERMIT_FILE), b"")


def has_permit(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, _PERMIT_FILE))


def consume_permit(folder: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(os.path.join(folder, _PERMIT_FILE))


def has_journal(folder: str) -> bool:
    """Whether the folder has a SQLite journal, or is about to."""
    # The permit is deleted after the journal is made, so testing in this order cannot miss both.
    return has_permit(folder) or os.path.exists(os.path.join(folder, JOURNAL_FILE))


def save_origin(folder: str, origin: JournalOrigin) -> None:
    if origin.follows_a_loss:
        stored.save(os.path.join(folder, _ORIGIN_FILE), origin)


def predates(folder: str, origin: JournalOrigin) -> bool:
    """Whether any journal in the folder is from before the loss that `origin` follows."""
    try:
        noted: JournalOrigin = stored.load(os.path.join(folder, _ORIGIN_FILE), JournalOrigin)
    except (FileNotFoundError, NotADirectoryError, InvalidInput):
        noted = JournalOrigin()
    return noted.first_number < origin.first_number
