"""Keeps a spare's replica up to date, and stands for election when there is no master."""

import logging
import time

from maxrm.model.errors import Unavailable
from maxrm.scheduler.resources import SchedulerResources
from maxrm.scheduler.spare import etcd_access, seeding
from maxrm.scheduler.spare.history_sync import HistorySync
from maxrm.scheduler.store.etcd_journal import Compacted, EtcdJournal, JournalStatus
from maxrm.scheduler.store.etcd_lease import EtcdLease
from maxrm.scheduler.store.history import History
from maxrm.scheduler.store.journal import Restart
from maxrm.scheduler.store.replica import Replica
from maxrm.wire.journal_files import LOST

log = logging.getLogger(__name__)

_TURN_S = 0.3  # for each ready scheduler that the pool file names earlier
_UNREADY_S = 1.0
_FIRST_START_S = 3.0  # for the first scheduler to come up, when the whole pool starts


class JournalFollower:
    def __init__(
        self,
        resources: SchedulerResources,
        journal: EtcdJournal,
        history: History,
        history_sync: HistorySync,
    ) -> None:
        self._resources, self._journal = resources, journal
        self._history, self._history_sync = history, history_sync
        self.replica: Replica | None = None
        self.lease: EtcdLease | None = None
        self.master = ""  # as last seen
        self.ready = False  # whether it has the master's history, and so can take over
        self._registered: tuple[int, bool] | None = None
        self._epoch = -1  # in which the history was last compared
        self._vacant_since: float | None = None
        self._has_seen_a_master = False

    def step(self) -> int | None:
        """Return the new epoch once this scheduler leads and has read the whole journal.

        Raises Unavailable.
        """
        status = self._journal.status(0)
        self.master = status.leader.host if status.leader else ""
        if self.lease is None or self.lease.lost:
            self.lease = EtcdLease(self._journal.etcd)
        if not self.ready:  # one that was ready may have fallen behind while it had no lease
            self._register(self.lease)
        if not status.seeded:
            epoch = self._seed(self.lease)
        else:
            replica = self._follow(status)
            self._register(self.lease)
            is_ours = status.leader and status.leader.lease == self.lease.id
            if not is_ours and not self._is_our_turn(status):
                return None
            host = self._resources.deployment.host
            epoch = self._journal.campaign(host, self.lease.id, replica.state.ledger.epoch)
        if epoch is None:
            return None
        # The old master may have written up to the moment that its lease ended.
        if epoch <= self._follow(self._journal.status()).state.ledger.epoch:
            return None  # a restore has raised the epoch; the next step takes a higher one
        self.ready = True
        self._register(self.lease)
        return epoch

    def _seed(self, lease: EtcdLease) -> int | None:
        folder, deployment = self._resources.folder, self._resources.deployment
        assert deployment.etcd is not None
        if self.replica or seeding.was_lost(folder, self._history, deployment):
            raise Unavailable(LOST)
        if deployment.etcd.seed_host != deployment.host:
            raise Unavailable(f"{deployment.etcd.seed_host} has yet to begin the journal in etcd")
        return seeding.seed(folder, self._journal, deployment, lease.id)

    def _follow(self, status: JournalStatus) -> Replica:
        if self.replica is None:
            seeding.remove_local_journal(self._resources.folder)
            self.replica = replica = Replica(self._journal, self._history)
            self._resources.server.joined_keys = lambda: replica.state.ledger.keys
        elif status.position < self.replica.position:
            raise Restart("the journal in etcd has gone back")
        elif status.position > self.replica.position:
            try:
                self.replica.catch_up()
            except Compacted:
                log.info("too far behind the journal; starting from its snapshot")
                self.replica, self.ready, self._epoch = None, False, -1
                return self._follow(status)
        if status.leader and status.epoch != self._epoch:
            self._epoch = status.epoch
            self._history_sync.start_over(status.leader.host)
        self.ready = self.ready or self.master in self._history_sync.synced
        return self.replica

    def _register(self, lease: EtcdLease) -> None:
        if self._registered != (lease.id, self.ready):
            etcd_access.register_scheduler(
                self._journal, self._resources.deployment.host, lease.id, ready=self.ready
            )
            self._registered = (lease.id, self.ready)

    def _is_our_turn(self, status: JournalStatus) -> bool:
        """Whether to stand for election now. Delays favour the best spare, but etcd decides."""
        if status.leader:
            self._vacant_since, self._has_seen_a_master = None, True
            return False
        self._vacant_since = self._vacant_since or time.monotonic()
        deployment, live = self._resources.deployment, etcd_access.live_schedulers(self._journal)
        schedulers = deployment.config.schedulers
        earlier = schedulers[: schedulers.index(deployment.host)]
        wait_s = _TURN_S * sum(live.get(host, False) for host in earlier)
        if not self.ready and any(live.values()):
            wait_s += _UNREADY_S
        elif earlier and not self._has_seen_a_master:
            wait_s += _FIRST_START_S
        return time.monotonic() - self._vacant_since >= wait_s
