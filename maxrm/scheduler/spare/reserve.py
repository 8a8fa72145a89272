"""The reserve: an extra scheduler that starts only while one of the named ones is gone.

It waits on somebody's workstation, so this module imports little.
"""

import logging
import select
import time

from maxrm.model.errors import Unavailable
from maxrm.scheduler.spare import etcd_access
from maxrm.wire.service_process import ServiceSignals

log = logging.getLogger(__name__)

_CHECK_S = 2.0
_ABSENCE_S = 8.0  # longer than a node daemon takes to restart a scheduler


def wait_until_needed(folder: str, signals: ServiceSignals) -> bool:
    """Wait if this is the reserve. Returns False if the service is to end instead of starting."""
    deployment = etcd_access.read_deployment(folder)
    journal, complete_at = None, time.monotonic()
    while deployment.etcd and deployment.etcd.reserve == deployment.host:
        journal = journal or etcd_access.open_journal(folder, lambda: deployment)  # noqa: B023 - the latest
        try:
            present = etcd_access.live_schedulers(journal)
            gone = [
                host for host in etcd_access.named_schedulers(deployment) if host not in present
            ]
        except Unavailable:
            gone = []
        if not gone:
            complete_at = time.monotonic()
        elif time.monotonic() - complete_at > _ABSENCE_S:
            log.info("leaving the reserve, as the scheduler on %s is gone", " and ".join(gone))
            break
        if select.select([signals.fd], [], [], _CHECK_S)[0]:
            if not signals.only_reload():
                return False
            deployment = etcd_access.read_deployment(folder)
    if journal:
        journal.close()
    return True
