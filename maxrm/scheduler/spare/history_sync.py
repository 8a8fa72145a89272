"""A thread that fetches from the other schedulers the ended jobs that this one's history lacks.

A new or long-absent spare cannot derive them, because the journal's old entries are gone.
"""

import logging
import threading
import time
from contextlib import closing

from maxrm.model.errors import MaxrmError
from maxrm.scheduler.resources import SchedulerResources
from maxrm.scheduler.spare.peers import PeerClient
from maxrm.scheduler.store import history_pages
from maxrm.scheduler.store.history import NO_TASK, History
from maxrm.wire.rpc.replication import BlockChecksum, FetchHistory, HistoryPage, SumHistory

log = logging.getLogger(__name__)

_LONGEST_PAUSE_S = 60.0


class HistorySync:
    def __init__(self, resources: SchedulerResources, history_path: str) -> None:
        self._resources, self._path = resources, history_path
        self._master = ""
        self._restarted = threading.Event()
        self.synced: set[str] = set()  # the hosts whose whole history this one has

    def start_over(self, master: str) -> None:
        """Compare with every other scheduler again, the master first."""
        self.synced, self._master = set(), master
        self._restarted.set()

    def run(self) -> None:
        history, pause_s = History(self._path), None
        while True:
            if self._restarted.wait(pause_s):
                self._restarted.clear()
                pause_s = 0.25
            synced, deployment = self.synced, self._resources.deployment
            others = set(deployment.address.schedulers) - synced - {deployment.host}
            for host in sorted(others, key=lambda host: host != self._master):
                if self._restarted.is_set():
                    break
                try:
                    with closing(PeerClient(self._resources.zmq_context, deployment, host)) as peer:
                        self._sync_with(history, peer)
                except MaxrmError as error:
                    log.debug("no history from %s: %s", host, error)
                else:
                    synced.add(host)
            pause_s = min(2 * (pause_s or 1), _LONGEST_PAUSE_S) if others - synced else None

    def _sync_with(self, history: History, peer: PeerClient) -> None:
        first = 0
        sums: list[BlockChecksum]
        # A host that is off must not keep a new spare waiting for long.
        while sums := peer.ask(SumHistory(first), list[BlockChecksum], 20.0 if first else 1.5):
            for theirs in sums:
                first = theirs.last_number + 1
                if history_pages.sum_of(history, theirs.first_number, first - 1) != theirs:
                    self._fetch(history, peer, theirs)

    def _fetch(self, history: History, peer: PeerClient, block: BlockChecksum) -> None:
        after = (block.first_number, NO_TASK - 1)
        while True:
            page: HistoryPage = peer.ask(FetchHistory(after, block.last_number), HistoryPage, 20.0)
            if not page.jobs:
                return
            history_pages.add_page(history, page)
            after = page.jobs[-1][:2]
            time.sleep(0.005)  # the scheduler's own writes wait for the same lock
