"""A spare's thread that puts the master on trial, and deposes one that keeps failing."""

import logging
import time
from contextlib import closing, suppress
from dataclasses import dataclass

from maxrm.model.errors import MaxrmError, NewerFormat, TimedOut, Unavailable
from maxrm.scheduler import health_probe
from maxrm.scheduler.master import SchedulerResources
from maxrm.scheduler.policies import load_policies
from maxrm.scheduler.spare.peers import PeerClient, PeerNotReady
from maxrm.scheduler.store.etcd_journal import EtcdJournal, Leadership
from maxrm.scheduler.store.etcd_lease import grant, revoke
from maxrm.wire.rpc.replication import TakeTrial
from maxrm.wire.transport.etcd import created_at, put

log = logging.getLogger(__name__)

DEADLINE_S = 4.0
FAILURES = 3
_PAUSE_S = 1.0
_MOST_EXCUSES = 8  # in a row
_TRUCE_S = 120  # after a deposal, so that two schedulers that cannot hear each other do not flap


@dataclass(slots=True)
class HealthTally:
    """One master's run of trials."""

    failures: int = 0
    excuses: int = 0

    def passed(self) -> None:
        self.failures = self.excuses = 0

    def wrong(self) -> None:
        self.failures += 1

    def late(self, *, committing: bool) -> None:
        """A master that commits decisions is loaded, not stuck; a spare would be no faster."""
        if committing and self.excuses < _MOST_EXCUSES:
            self.failures, self.excuses = 0, self.excuses + 1
        else:
            self.failures += 1

    @property
    def unfit(self) -> bool:
        return self.failures >= FAILURES


class LeaderHealthCheck:
    def __init__(self, post: SchedulerResources, journal: EtcdJournal) -> None:
        """`journal` is this thread's own."""
        self._post, self._journal = post, journal
        self._round = 0
        self.may_depose = False  # only a spare that is ready to take over does

    def run(self) -> None:
        while True:
            with suppress(MaxrmError):  # without etcd a master cannot be blamed, nor replaced
                seat = self._journal.look().leader
                if seat and seat.host != self._post.deployment.host:
                    self._examine(seat)
            time.sleep(_PAUSE_S)

    def _examine(self, seat: Leadership) -> None:
        """Until another has the seat."""
        tally = HealthTally()
        with closing(PeerClient(self._post.context, self._post.deployment, seat.host)) as master:
            while (before := self._journal.look(0)).leader == seat:
                fault = self._try(master, tally, before.position)
                if tally.unfit and self.may_depose:
                    self._depose(seat, fault)
                time.sleep(_PAUSE_S)

    def _try(self, master: PeerClient, tally: HealthTally, position: int) -> str:
        self._round += 1
        try:
            chosen: list[str] = master.ask(TakeTrial(self._round), list[str], DEADLINE_S)
            fault = health_probe.fault_in(self._round, chosen)
        except TimedOut as error:
            tally.late(committing=self._journal.look(0).position > position)
            return str(error)
        except (PeerNotReady, NewerFormat):
            return ""
        except MaxrmError as error:
            fault = str(error)
        if fault and self._would_pass():
            tally.wrong()
        else:
            tally.passed()
        return fault

    def _would_pass(self) -> bool:
        """A plug-in policy may refuse the trial's hosts; then it does so here too."""
        config = self._post.deployment.config
        try:
            chosen = health_probe.place_test_job(self._round, config, load_policies(config))
        except Exception:
            return False
        return not health_probe.fault_in(self._round, chosen)

    def _depose(self, seat: Leadership, fault: str) -> None:
        etcd, prefix = self._journal.etcd, self._journal.prefix
        truce, lease = f"{prefix}truce", grant(etcd, _TRUCE_S)
        conditions = [created_at(truce, 0), created_at(f"{prefix}leader", seat.since)]
        if etcd.transact(conditions, [put(truce, fault.encode(errors="replace"), lease)])[0]:
            log.warning("deposing the master on %s after %d trials: %s", seat.host, FAILURES, fault)
            revoke(etcd, seat.lease)
        else:
            with suppress(Unavailable):
                revoke(etcd, lease)
