"""Lists job ids for a shell's completion, which must be quick and must not start a pool."""

from contextlib import closing

from maxrm.model.errors import MaxrmError
from maxrm.model.platforms import is_linux
from maxrm.model.pools.config import EMBEDDED_NAME
from maxrm.model.status import PoolStatus
from maxrm.pool.state import memberships
from maxrm.wire.rpc import requests
from maxrm.wire.rpc.client import RpcClient


def unfinished_ids() -> list[str]:
    """The caller's unfinished jobs in the default pool; none if it does not answer at once."""
    try:
        name = memberships.chosen_name(None)
        entry = memberships.find_entry(name) if name != EMBEDDED_NAME or is_linux() else None
        if entry is None:
            return []
        with closing(RpcClient(entry.membership, timeout_s=0.5)) as connection:
            status: PoolStatus = connection.call(requests.GetStatus(), PoolStatus)
            request = requests.ListJobs(user=status.user, fold=True)
            page: requests.JobPage = connection.call(request, requests.JobPage)
    except (MaxrmError, OSError):
        return []
    return [job.id for job in page.jobs]
