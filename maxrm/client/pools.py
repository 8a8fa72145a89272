"""The pools that this user belongs to."""

from maxrm import __version__
from maxrm.model.deployment import Membership
from maxrm.model.errors import Unavailable
from maxrm.model.pool import EMBEDDED_NAME
from maxrm.pool import memberships
from maxrm.pool.control import keeper_pid
from maxrm.wire.places import state_path


def open_pool(name: str | None) -> Membership:
    """The named or the default pool. The embedded one is made, and started, if need be.

    While the pool is up this reads two small files and tests a lock.
    """
    name = memberships.chosen_name(name)
    embedded = name == EMBEDDED_NAME
    entry = memberships.find_entry(name) if embedded else memberships.entry_of(name)
    if entry and entry.down and not embedded:
        raise Unavailable(
            f"pool {name} is down; start it with 'maxrm up', or use this machine alone with "
            f"MAXRM_POOL={EMBEDDED_NAME} (for good: 'maxrm leave')"
        )
    if entry is None or (entry.membership.address.embedded and not _is_current(entry)):
        from maxrm.pool.embedded import start_here

        entry = start_here(name)
    return entry.membership


def pool_names() -> list[str]:
    """The pools that can be opened, the default first."""
    names = [memberships.chosen_name(None), *memberships.known_names(), EMBEDDED_NAME]
    return list(dict.fromkeys(names))


def _is_current(entry: memberships.Entry) -> bool:
    folder = state_path(entry.membership.address.pool_id, entry.state_dir)
    return entry.version == __version__ and keeper_pid(folder) is not None
