"""The pools that this user belongs to."""

from maxrm.model.deployment import Membership


def open_pool(name: str | None) -> Membership:
    """The named or the default pool. The embedded one is made, and started, if need be."""
    raise NotImplementedError
