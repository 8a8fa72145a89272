"""Starts, stops, examines, joins and leaves pools, with the caller's own SSH login.

`maxrm.pool` does the work. The parts of it that need Unix are imported only when they are called.
"""

import os
from collections.abc import Callable

from maxrm.model.platforms import is_unix, require_unix
from maxrm.model.pools.reports import Finding, PoolReport
from maxrm.pool.deploy.join import join_pool, leave_clusters, leave_pool
from maxrm.pool.pool_file_check import DEFAULT_POOL_FILE, check_pool_file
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
    "pool_file_of",
    "system_units",
]


def bring_up(
    path: str,
    *,
    install: bool = False,
    boot: bool = True,
    accept_host_keys: bool = False,
    confirm_keys: ConfirmKeys = lambda keys: False,
    progress: Callable[[str], None] = lambda line: None,
) -> PoolReport:
    """Start the pool of a file, or apply the file to it, and make it the caller's default."""
    require_unix("starting a pool")
    from maxrm.pool.deploy import up

    return up.bring_up(
        path,
        install=install,
        boot=boot,
        accept_host_keys=accept_host_keys,
        confirm_keys=confirm_keys,
        progress=progress,
    )


def system_units(path: str) -> str:
    """The text of the systemd unit that starts the file's pool at boot."""
    require_unix("starting a pool")
    from maxrm.pool.deploy import printed_units

    return printed_units.system_units(path)


def diagnose(
    pool: str | None = None,
    file: str | None = None,
    progress: Callable[[str], None] = lambda line: None,
    confirm_keys: ConfirmKeys | None = None,
) -> list[Finding]:
    """Run every check on every host of a pool, or of a pool file, which need not be up."""
    require_unix("examining a pool")
    from maxrm.pool.diagnostics import doctor

    return doctor.diagnose(pool, file, progress, confirm_keys)


def bring_down(
    pool: str | None = None,
    *,
    confirm: Callable[[int], bool] = lambda running: True,
    progress: Callable[[str], None] = lambda line: None,
    file: str | None = None,
    confirm_keys: ConfirmKeys | None = None,
) -> PoolReport | None:
    """Stop a pool of one's own, and its running jobs. Its queue, history and saved work stay.

    `confirm` is told how many jobs run, if any do; if it declines, None is returned. The pool
    can also be named by its `file`, which is enough even if the config folder has been deleted.
    """
    require_unix("stopping a pool")
    from maxrm.pool.deploy.down import own_record, resolve_pool_name, take_down
    from maxrm.pool.scheduler_queries import running_jobs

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
    if os.path.exists(DEFAULT_POOL_FILE) or not is_unix():
        return DEFAULT_POOL_FILE
    return pool_file_of(memberships.chosen_name(None)) or DEFAULT_POOL_FILE


def pool_file_of(pool: str) -> str:
    """The file that the caller last started the pool from. It is empty if there is none."""
    record = find_record(pool)
    return (record and record.source) or ""
