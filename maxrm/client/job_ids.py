"""Job ids for a shell's completion, which must be quick and must start nothing."""

from contextlib import closing

from maxrm.client.connection import Connection
from maxrm.model.errors import MaxrmError
from maxrm.model.status import PoolStatus
from maxrm.pool import memberships
from maxrm.wire import requests


def unfinished_ids() -> list[str]:
    """The caller's unfinished jobs in the default pool; none if it does not answer at once."""
    try:
        entry = memberships.find_entry(memberships.chosen_name(None))
        if entry is None:
            return []
        with closing(Connection(entry.membership, timeout_s=0.5)) as connection:
            status: PoolStatus = connection.call(requests.GetStatus(), PoolStatus)
            request = requests.ListJobs(user=status.user, fold=True)
            page: requests.JobPage = connection.call(request, requests.JobPage)
    except (MaxrmError, OSError):
        return []
    return [job.id for job in page.jobs]
