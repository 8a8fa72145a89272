"""Starting, stopping, examining, joining and leaving pools, with the caller's own SSH login."""

import os
from collections.abc import Callable

from maxrm.model.pools.reports import PoolReport
from maxrm.pool.deploy.down import own_record, resolve_pool_name, take_down
from maxrm.pool.deploy.join import join_pool, leave_clusters, leave_pool
from maxrm.pool.deploy.printed_units import system_units
from maxrm.pool.deploy.up import bring_up
from maxrm.pool.diagnostics.doctor import diagnose
from maxrm.pool.pool_file_check import DEFAULT_POOL_FILE, check_pool_file
from maxrm.pool.scheduler_queries import running_jobs
from maxrm.pool.ssh.routes import ConfirmKeys
from maxrm.pool.state import memberships
from maxrm.pool.state.record_files import find_record

__all__ = [
    "bring_down",
    "bring_up",
    "check_pool_file",
    "default_pool_file",
    "diagnose",
    "join_pool",
    "leave_clusters",
    "leave_pool",
    "system_units",
]


def bring_down(
    pool: str | None = None,
    *,
    confirm: Callable[[int], bool] = lambda running: True,
    progress: Callable[[str], None] = lambda line: None,
    file: str | None = None,
    confirm_keys: ConfirmKeys | None = None,
) -> PoolReport | None:
    """Stop a pool of one's own, and its running jobs. Its queue and history are kept.

    `confirm` is told how many jobs run, if any do; if it declines, None is returned. The pool
    can also be named by its `file`, which is enough even if the config folder has been deleted.
    """
    name = resolve_pool_name(pool, file, confirm_keys)
    record, entry = own_record(name), memberships.find_entry(name)
    guests = (
        running_jobs(record.membership) if record and entry and memberships.may_be_up(entry) else []
    )
    if guests and not confirm(len(guests)):
        return None
    return take_down(name, guests, progress)


def default_pool_file() -> str:
    """resources.xml if it is here, or else the file that the default pool was started from."""
    if os.path.exists(DEFAULT_POOL_FILE):
        return DEFAULT_POOL_FILE
    record = find_record(memberships.chosen_name(None))
    return record.source if record and record.source else DEFAULT_POOL_FILE
