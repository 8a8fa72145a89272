"""Starting, stopping, examining, joining and leaving pools, with the caller's own SSH login."""

import os
from collections.abc import Callable

from maxrm.client.connection import Connection
from maxrm.model.errors import MaxrmError
from maxrm.model.upkeep import Report
from maxrm.pool import memberships
from maxrm.pool.bringing_up import bring_up, system_units
from maxrm.pool.doctor import diagnose
from maxrm.pool.embedded import find_record
from maxrm.pool.members import join_pool, leave_pool
from maxrm.pool.settings import check_pool_file
from maxrm.pool.taking_down import own_record, take_down
from maxrm.wire import requests

__all__ = [
    "bring_down",
    "bring_up",
    "check_pool_file",
    "diagnose",
    "join_pool",
    "leave_pool",
    "system_units",
    "usual_pool_file",
]

USUAL_FILE = "resources.xml"


def bring_down(
    pool: str | None = None,
    *,
    confirm: Callable[[int], bool] = lambda running: True,
    progress: Callable[[str], None] = lambda line: None,
) -> Report | None:
    """Stop a pool of one's own, and its running jobs. Its queue and history are kept.

    `confirm` is told how many jobs run, if any do; if it declines, None is returned.
    """
    name = memberships.chosen_name(pool)
    record, entry = own_record(name), memberships.find_entry(name)
    guests = _running_jobs(entry) if record and entry and memberships.may_be_up(entry) else []
    if guests and not confirm(len(guests)):
        return None
    return take_down(name, guests, progress)


def _running_jobs(entry: memberships.Entry) -> list[tuple[str, str]]:
    """The user and host of each, as far as a scheduler tells."""
    found: list[tuple[str, str]] = []
    connection = Connection(entry.membership, 2.0)
    after: tuple[int, int] | None = (0, -1)
    try:
        while after is not None:
            page: requests.JobPage = connection.call(
                requests.ListJobs(after=after), requests.JobPage
            )
            active = ("running", "suspended", "migrating")
            found += [(job.user, job.host) for job in page.jobs if job.host and job.state in active]
            after = page.next
    except MaxrmError:
        pass  # a pool whose scheduler is broken must still come down
    finally:
        connection.close()
    return found


def usual_pool_file() -> str:
    """resources.xml if it is here, or else the file that the default pool was started from."""
    if os.path.exists(USUAL_FILE):
        return USUAL_FILE
    record = find_record(memberships.chosen_name(None))
    return record.source if record and record.source else USUAL_FILE
