"""A spare's thread that checks the master's health, and deposes one that keeps failing.

Each check asks the master to run the test in `maxrm/scheduler/health_probe.py`.
"""

import logging
import time
from contextlib import closing, suppress
from dataclasses import dataclass

from maxrm.model.errors import MaxrmError, NewerFormat, TimedOut, Unavailable
from maxrm.scheduler import health_probe
from maxrm.scheduler.policies import load_policies
from maxrm.scheduler.resources import SchedulerResources
from maxrm.scheduler.spare.peers import PeerClient, PeerNotReady
from maxrm.scheduler.store.etcd_journal import EtcdJournal, Leadership
from maxrm.scheduler.store.etcd_lease import grant, revoke
from maxrm.wire.etcd import created_at, put
from maxrm.wire.rpc.replication import TakeTrial

log = logging.getLogger(__name__)

DEADLINE_S = 4.0
FAILURES = 3
_PAUSE_S = 1.0
_MAX_EXCUSES = 8  # late answers in a row that overload can excuse
# After a deposal there is none for this long, so that two schedulers that cannot reach each other
# do not keep swapping roles.
_COOLDOWN_S = 120


@dataclass(slots=True)
class HealthTally:
    """Counts one master's failed checks in a row."""

    failures: int = 0
    excuses: int = 0

    def passed(self) -> None:
        self.failures = self.excuses = 0

    def wrong(self) -> None:
        self.failures += 1

    def late(self, *, committing: bool) -> None:
        """A master that still commits is only overloaded, and a spare would be no faster."""
        if committing and self.excuses < _MAX_EXCUSES:
            self.failures, self.excuses = 0, self.excuses + 1
        else:
            self.failures += 1

    @property
    def unfit(self) -> bool:
        return self.failures >= FAILURES


class LeaderHealthCheck:
    def __init__(self, resources: SchedulerResources, journal: EtcdJournal) -> None:
        """No other thread may use `journal`."""
        self._resources, self._journal = resources, journal
        self._round = 0
        self.may_depose = False  # only a spare that is ready to take over does

    def run(self) -> None:
        while True:
            with suppress(MaxrmError):  # without etcd, no master can be replaced
                leader = self._journal.status().leader
                if leader and leader.host != self._resources.deployment.host:
                    self._monitor(leader)
            time.sleep(_PAUSE_S)

    def _monitor(self, leader: Leadership) -> None:
        """Check one master until it no longer leads."""
        tally = HealthTally()
        master = PeerClient(self._resources.zmq_context, self._resources.deployment, leader.host)
        with closing(master):
            while (before := self._journal.status(0)).leader == leader:
                fault = self._check_once(master, tally, before.position)
                if tally.unfit and self.may_depose:
                    self._depose(leader, fault)
                time.sleep(_PAUSE_S)

    def _check_once(self, master: PeerClient, tally: HealthTally, position: int) -> str:
        """Run one check and count its result. Returns the fault, if there was one."""
        self._round += 1
        try:
            chosen: list[str] = master.ask(TakeTrial(self._round), list[str], DEADLINE_S)
            fault = health_probe.find_fault(self._round, chosen)
        except TimedOut as error:
            tally.late(committing=self._journal.status(0).position > position)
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
        """Whether this spare passes the test. A plug-in policy may fail it on every scheduler."""
        config = self._resources.deployment.config
        try:
            chosen = health_probe.place_test_job(self._round, config, load_policies(config))
        except Exception:
            return False
        return not health_probe.find_fault(self._round, chosen)

    def _depose(self, leader: Leadership, fault: str) -> None:
        """Revoke the master's lease, unless the key `truce` shows a recent deposal."""
        etcd, prefix = self._journal.etcd, self._journal.prefix
        cooldown, lease = f"{prefix}truce", grant(etcd, _COOLDOWN_S)
        conditions = [created_at(cooldown, 0), created_at(f"{prefix}leader", leader.since)]
        if etcd.transact(conditions, [put(cooldown, fault.encode(errors="replace"), lease)])[0]:
            log.warning(
                "deposing the master on %s after %d failed health checks: %s",
                leader.host,
                FAILURES,
                fault,
            )
            revoke(etcd, leader.lease)
        else:
            with suppress(Unavailable):
                revoke(etcd, lease)
