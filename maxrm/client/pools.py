"""Finds the pool that the caller means, and starts it if it is of this machine alone."""

import os
import time
import warnings
from contextlib import suppress

from msgspec.structs import replace

from maxrm import __version__
from maxrm.model.errors import MaxrmError, PoolWarning, Unavailable
from maxrm.model.platforms import is_linux, require_linux
from maxrm.model.pools.config import EMBEDDED_NAME
from maxrm.model.pools.deployment import Membership
from maxrm.pool.state import memberships
from maxrm.wire.folders import state_path
from maxrm.wire.journal_files import has_journal

_RECHECK_S = 600.0


def open_pool(name: str | None) -> Membership:
    """The named or the default pool. The embedded one is made, and started, if need be.

    While the pool is up this reads two small files, tests a lock and looks for the journal.
    """
    is_chosen = bool(name or os.environ.get("MAXRM_POOL"))
    name = memberships.chosen_name(name)
    embedded = name == EMBEDDED_NAME
    if embedded:
        require_linux("a pool of this machine alone", "use your lab's pool with 'maxrm join HOST'")
    entry = memberships.find_entry(name) if embedded else memberships.entry_of(name)
    if entry and entry.down and not embedded:
        raise Unavailable(
            f"pool {name} is down; start it with 'maxrm up', or use this machine alone with "
            f"MAXRM_POOL={EMBEDDED_NAME} (for good: 'maxrm leave')"
        )
    if entry is None or (entry.membership.address.embedded and not _is_current(entry)):
        from maxrm.pool.embedded import start_here

        if not is_chosen:
            _warn_of_other_pools()
        entry = start_here(name)
    elif entry.checked_at is not None and abs(time.time() - entry.checked_at) > _RECHECK_S:
        entry = _with_present_schedulers(name, entry)
    return entry.membership


def refuse_if_stopped(name: str | None) -> None:
    """Raise Unavailable if this machine's pool was stopped, which `open_pool` would undo."""
    name = memberships.chosen_name(name)
    entry = memberships.find_entry(name) if name == EMBEDDED_NAME and is_linux() else None
    if entry and entry.down:
        raise Unavailable(f"pool {name} is down; your next 'maxrm run' or 'submit' starts it")


def pool_names() -> list[str]:
    """The pools that can be opened, the default first."""
    names = [memberships.chosen_name(None), *memberships.known_names(), EMBEDDED_NAME]
    return list(dict.fromkeys(names))


def _warn_of_other_pools() -> None:
    from maxrm.client.desktop import owner

    with suppress(MaxrmError):
        for found in (each for each in owner.status() if each.schedulers):
            warnings.warn(
                f"this machine belongs to the pool {found.pool}, run by {found.account}, which "
                f"you can use after 'maxrm join {found.schedulers[0]}'; until then your jobs run "
                "in a private pool of this machine alone",
                PoolWarning,
                stacklevel=4,
            )


def _is_current(entry: memberships.Entry) -> bool:
    """Whether a pool of this machine runs, with this release of maxrm and with its journal."""
    folder = state_path(entry.membership.address.pool_id, entry.state_dir)
    return entry.version == __version__ and memberships.may_be_up(entry) and has_journal(folder)


def _with_present_schedulers(name: str, entry: memberships.Entry) -> memberships.Entry:
    """Refresh the list of schedulers, so that a new spare is known before the master is lost."""
    from maxrm.pool.scheduler_queries import ask_status

    membership = entry.membership
    status = ask_status(membership, 0.5)
    if status and status.schedulers:
        address = replace(membership.address, schedulers=status.schedulers)
        membership = replace(membership, address=address)
    entry = replace(entry, membership=membership, checked_at=time.time())
    with suppress(OSError):
        memberships.save_entry(name, entry)
    return entry
