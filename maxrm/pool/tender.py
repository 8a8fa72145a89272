"""Starts the services of hosts that are back: `python -m maxrm.pool.tender STATE_FOLDER`.

It runs beside every scheduler, and acts on the master's host, or on all while there is no master.
"""

import logging
import os
import signal
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from maxrm.model.errors import MaxrmError
from maxrm.model.pools.deployment import Deployment
from maxrm.pool import agent_protocol
from maxrm.pool.agent_protocol import HostChanges
from maxrm.pool.daemon import control
from maxrm.pool.host_bundle import bundle_for
from maxrm.pool.scheduler_queries import ask_status
from maxrm.pool.ssh import remote
from maxrm.pool.state.record import RECORD_FILE, Record
from maxrm.wire import stored

log = logging.getLogger("tender")

_ROUND_S = 2.0
_LONGEST_PAUSE_S = 30.0
_MOST_LOGINS = 8


@dataclass
class _DownHost:
    """A host that needs its services started."""

    due_at: float
    pause_s: float = 1.0
    visit: Future[str] | None = None
    said: str = ""


class HostRecovery:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._threads = ThreadPoolExecutor(_MOST_LOGINS)
        self._cases: dict[str, _DownHost] = {}
        self.reload()

    def reload(self) -> None:
        self.record: Record = stored.load(os.path.join(self._folder, RECORD_FILE), Record)
        path = os.path.join(self._folder, stored.DEPLOYMENT_FILE)
        self._deployment: Deployment = stored.load(path, Deployment)
        self._behind: set[str] = set(self.record.behind)

    def go_round(self) -> None:
        now, needy = time.monotonic(), self._needy_hosts()
        for host in [host for host in self._cases if host not in needy]:
            del self._cases[host]
        for host in needy:
            # A host that has only just been started needs a moment to report.
            case = self._cases.setdefault(host, _DownHost(due_at=now + _ROUND_S))
            if case.visit is None and case.due_at <= now:
                case.visit = self._threads.submit(self._visit, host)
            elif case.visit and case.visit.done():
                if (said := case.visit.result()) != case.said:
                    log.info("%s: %s", host, said)
                case.pause_s = min(case.pause_s * 1.3, _LONGEST_PAUSE_S)
                case.visit, case.said, case.due_at = None, said, now + case.pause_s

    def _needy_hosts(self) -> set[str]:
        status, here = ask_status(self.record.membership, 3.0), self._deployment.host
        others = set(self.record.slave_keys) - {here}
        if status is None:
            return others
        if status.master != here:
            return set()
        # A host stays "asleep" after a shutdown, until its services have been started again.
        away = {host.name for host in status.hosts if host.state in ("down", "asleep")}
        return others & (away | self._behind)

    def _visit(self, host: str) -> str:
        record, secrets = self.record, self._deployment.secrets
        if secrets is None or record.ssh is None or host not in record.slave_keys:
            return "it is no longer this host's to start"
        ssh = ["ssh", "-F", secrets.ssh_config_file, "-i", secrets.service_key_file, "-T"]
        if record.ssh.accept_new_keys:
            ssh += ["-o", "StrictHostKeyChecking=accept-new"]
        # The script matters only on a host that lacks the service key's line, and is entered
        # with one of the account's own keys.
        script = remote.agent_script(record.ssh.pythons, search=True)
        try:
            remote.call_agent(
                [*ssh, "--", host],
                script,
                agent_protocol.Start(bundle_for(record, host)),
                HostChanges,
            )
        except MaxrmError as error:
            return f"cannot start its services: {error}"
        if record is self.record:
            self._behind.discard(host)
        return "its services are started"


def main(folder: str) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    changed = threading.Event()
    signal.signal(signal.SIGHUP, lambda *_: changed.set())
    tender = HostRecovery(folder)
    while True:
        time.sleep(_ROUND_S + len(tender.record.slave_keys) / 200)
        if changed.is_set():
            changed.clear()
            tender.reload()
        if control.daemon_pid(folder) is None:
            log.info("the keeper here is gone; starting another")
            control.start_daemon(folder)
        tender.go_round()


if __name__ == "__main__":
    main(sys.argv[1])
