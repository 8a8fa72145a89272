"""The host recovery service, which logs in to silent hosts and starts their services again.

It runs beside every scheduler. Only the one on the master's host acts, but all do while there is
no master. It also restarts its own host's node daemon. `pool/tender.py` runs it.
"""

import logging
import os
import signal
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from maxrm.model.errors import MaxrmError, Refused
from maxrm.model.pools.deployment import Deployment
from maxrm.pool import agent_protocol
from maxrm.pool.agent_protocol import HostChanges
from maxrm.pool.daemon import control
from maxrm.pool.host_bundle import bundle_for
from maxrm.pool.scheduler_queries import ask_status
from maxrm.pool.ssh import remote
from maxrm.pool.state.record import RECORD_FILE, Record
from maxrm.wire import stored

log = logging.getLogger(__name__)

_ROUND_S = 2.0
_MAX_PAUSE_S = 30.0
_PAUSE_AFTER_REFUSAL_S = 10.0
_MAX_LOGINS = 8


@dataclass
class _DownHost:
    """A host that needs its services started."""

    due_at: float
    pause_s: float = 1.0
    login: Future[MaxrmError | None] | None = None
    result: str = ""


class HostRecovery:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._threads = ThreadPoolExecutor(_MAX_LOGINS)
        self._down_hosts: dict[str, _DownHost] = {}
        self.reload()

    def reload(self) -> None:
        self.record: Record = stored.load(os.path.join(self._folder, RECORD_FILE), Record)
        path = os.path.join(self._folder, stored.DEPLOYMENT_FILE)
        self._deployment: Deployment = stored.load(path, Deployment)
        self._behind: set[str] = set(self.record.behind)

    def check_hosts(self) -> None:
        now, wanted = time.monotonic(), self._hosts_to_start()
        for host in [host for host in self._down_hosts if host not in wanted]:
            del self._down_hosts[host]
        for host in wanted:
            # A host that has only just been started needs a moment to report.
            down = self._down_hosts.setdefault(host, _DownHost(due_at=now + _ROUND_S))
            if down.login is None and down.due_at <= now:
                down.login = self._threads.submit(self._start_services, host)
            elif down.login and down.login.done():
                error = down.login.result()
                result = (
                    f"cannot start its services: {error}" if error else "its services are started"
                )
                if result != down.result:
                    log.info("%s: %s", host, result)
                down.pause_s = min(down.pause_s * 1.3, _MAX_PAUSE_S)
                if isinstance(error, remote.LoginRefused):  # sshd penalises frequent refusals
                    down.pause_s = max(down.pause_s, _PAUSE_AFTER_REFUSAL_S)
                down.login, down.result, down.due_at = None, result, now + down.pause_s

    def _hosts_to_start(self) -> set[str]:
        status, here = ask_status(self.record.membership, 3.0), self._deployment.host
        others = set(self.record.slave_keys) - {here}
        if status is None:
            return others
        if status.master != here:
            return set()
        # A host stays "asleep" after a shutdown, until its services have been started again.
        away = {host.name for host in status.hosts if host.state in ("down", "asleep")}
        return others & (away | self._behind)

    def _start_services(self, host: str) -> MaxrmError | None:
        record, secrets = self.record, self._deployment.secrets
        if secrets is None or record.ssh is None or host not in record.slave_keys:
            return Refused("this host is no longer responsible for it")
        ssh = ["ssh", "-F", secrets.ssh_config_file, "-i", secrets.service_key_file, "-T"]
        if record.ssh.accept_new_keys:
            ssh += ["-o", "StrictHostKeyChecking=accept-new"]
        # The service key's forced command replaces this script. It runs only on a host that
        # lacks that key, and accepts one of the account's own.
        script = remote.agent_script(record.ssh.pythons, search=True)
        try:
            remote.call_agent(
                [*ssh, "--", host],
                script,
                agent_protocol.Start(bundle_for(record, host)),
                HostChanges,
            )
        except MaxrmError as error:
            return error
        if record is self.record:
            self._behind.discard(host)
        return None


def main(folder: str) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    changed = threading.Event()
    signal.signal(signal.SIGHUP, lambda *_: changed.set())
    recovery = HostRecovery(folder)
    while True:
        time.sleep(_ROUND_S + len(recovery.record.slave_keys) / 200)
        if changed.is_set():
            changed.clear()
            recovery.reload()
        if control.daemon_pid(folder) is None:
            log.info("the node daemon here is gone; starting another")
            control.start_daemon(folder)
        recovery.check_hosts()
