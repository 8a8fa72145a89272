"""The notice that an admin sends to the owners of a pool's desktops."""

import os
import textwrap
from collections.abc import Iterable

from maxrm.model.pools.config import PoolConfig
from maxrm.model.pools.lending import OPT_OUT_FILE, what_is_recorded
from maxrm.model.units import format_duration


def notice_to_owners(config: PoolConfig, account: str, pythons: Iterable[str]) -> str:
    """`pythons` run maxrm on the desktops. The notice gives their folders, for owners to use."""
    idle, grace = format_duration(config.owner.idle_s), format_duration(config.owner.grace_s)
    text = (
        f'Your computer is part of the maxrm pool "{config.name}", run by {account}. After {idle} '
        "without use it may run colleagues' jobs, at the lowest priority. They give way when you "
        f"come back, and after {grace} those that can move go elsewhere. "
        + " ".join(what_is_recorded(config.owner.open_patterns))
    )
    folders = " or ".join(sorted({os.path.dirname(python) for python in pythons}))
    return (
        f"{textwrap.fill(text, 78)}\n"
        "  To stop jobs at your first key press:  maxrm owner install\n"
        "  To take the computer back for a while: maxrm owner claim --for 3h\n"
        f"  To opt out for good, with no maxrm:    touch {OPT_OUT_FILE}\n"
        f"If your shell does not find maxrm, it is in {folders}"
    )
