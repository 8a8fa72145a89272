"""A spare's dealings with etcd: it keeps its replica warm, and takes the seat when that is free."""

import logging
import time

from maxrm.model.errors import Unavailable
from maxrm.scheduler.master import SchedulerResources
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
        post: SchedulerResources,
        journal: EtcdJournal,
        history: History,
        archivist: HistorySync,
    ) -> None:
        self._post, self._journal = post, journal
        self._history, self._archivist = history, archivist
        self.replica: Replica | None = None
        self.lease: EtcdLease | None = None
        self.master = ""  # as last seen
        self.ready = False
        self._signed: tuple[int, bool] | None = None
        self._epoch = -1  # in which the history was last compared
        self._vacant_since: float | None = None
        self._has_seen_a_master = False

    def step(self) -> int | None:
        """The epoch, once this scheduler has the seat and the whole journal. Raises Unavailable."""
        outlook = self._journal.look(0)
        self.master = outlook.leader.host if outlook.leader else ""
        if self.lease is None or self.lease.lost:
            self.lease = EtcdLease(self._journal.etcd)
        self._sign(self.lease)
        if not outlook.seeded:
            epoch = self._seed(self.lease)
        else:
            replica = self._follow(outlook)
            is_ours = outlook.leader and outlook.leader.lease == self.lease.id
            if not is_ours and not self._is_our_turn(outlook):
                return None
            host = self._post.deployment.host
            epoch = self._journal.campaign(host, self.lease.id, replica.state.ledger.epoch)
        if epoch is None:
            return None
        # The old master may have written up to the moment that its lease ended.
        if epoch <= self._follow(self._journal.look()).state.ledger.epoch:
            return None  # it was a restore; the next step takes a higher epoch
        self.ready = True
        self._sign(self.lease)
        return epoch

    def _seed(self, lease: EtcdLease) -> int | None:
        folder, deployment = self._post.folder, self._post.deployment
        assert deployment.etcd is not None
        if self.replica or seeding.was_lost(folder, self._history, deployment):
            raise Unavailable(LOST)
        if deployment.etcd.seed_host != deployment.host:
            raise Unavailable(f"{deployment.etcd.seed_host} has yet to begin the journal in etcd")
        return seeding.seed(folder, self._journal, deployment, lease.id)

    def _follow(self, outlook: JournalStatus) -> Replica:
        if self.replica is None:
            seeding.remove_local_journal(self._post.folder)
            self.replica = replica = Replica(self._journal, self._history)
            self._post.door.joined = lambda: replica.state.ledger.keys
        elif outlook.position < self.replica.position:
            raise Restart("the journal in etcd has gone back")
        elif outlook.position > self.replica.position:
            try:
                self.replica.catch_up()
            except Compacted:
                log.info("too far behind the journal; starting from its snapshot")
                self.replica, self.ready, self._epoch = None, False, -1
                return self._follow(outlook)
        if outlook.leader and outlook.epoch != self._epoch:
            self._epoch = outlook.epoch
            self._archivist.start_over(outlook.leader.host)
        self.ready = self.ready or self.master in self._archivist.matched
        return self.replica

    def _sign(self, lease: EtcdLease) -> None:
        if self._signed != (lease.id, self.ready):
            etcd_access.register_scheduler(
                self._journal, self._post.deployment.host, lease.id, ready=self.ready
            )
            self._signed = (lease.id, self.ready)

    def _is_our_turn(self, outlook: JournalStatus) -> bool:
        """The waits only make the best scheduler the likeliest winner; etcd decides."""
        if outlook.leader:
            self._vacant_since, self._has_seen_a_master = None, True
            return False
        self._vacant_since = self._vacant_since or time.monotonic()
        deployment, roll = self._post.deployment, etcd_access.live_schedulers(self._journal)
        schedulers = deployment.config.schedulers
        earlier = schedulers[: schedulers.index(deployment.host)]
        wait_s = _TURN_S * sum(roll.get(host, False) for host in earlier)
        if not self.ready and any(roll.values()):
            wait_s += _UNREADY_S
        elif earlier and not self._has_seen_a_master:
            wait_s += _FIRST_START_S
        return time.monotonic() - self._vacant_since >= wait_s
