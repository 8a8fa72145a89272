"""python -m maxrm.scheduler STATE_DIR"""

import logging
import os
import sys

from maxrm.model.pools.deployment import Deployment
from maxrm.scheduler.store.journal import Restart
from maxrm.system.threads import keep_to_one_thread
from maxrm.wire import stored
from maxrm.wire.service_process import ServiceSignals, run_service


def run(signals: ServiceSignals) -> None:
    """The imports are late, so that a scheduler in reserve takes little of a host's memory."""
    folder = sys.argv[1]
    deployment: Deployment = stored.load(os.path.join(folder, stored.DEPLOYMENT_FILE), Deployment)
    if deployment.etcd:
        from maxrm.scheduler.spare.reserve import wait_until_needed

        if not wait_until_needed(folder, signals):
            return

    from maxrm.scheduler.resources import SchedulerResources
    from maxrm.scheduler.standalone import run_standalone
    from maxrm.scheduler.store.history import HISTORY_FILE, History

    resources = SchedulerResources.open(folder, signals)
    history = History(os.path.join(folder, HISTORY_FILE))
    try:
        if resources.deployment.etcd:
            from maxrm.scheduler.spare.service import run_with_etcd

            run_with_etcd(resources, history)
        else:
            run_standalone(resources, history, lambda: resources.deployment.etcd is not None)
    except Restart as reason:
        logging.info("restarting: %s", reason)


keep_to_one_thread()
run_service("scheduler", run)
