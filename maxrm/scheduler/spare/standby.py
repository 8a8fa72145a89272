"""The main loop of a spare.

It follows the journal, tells clients to ask another scheduler, and passes joins on to the master.
"""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress

import zmq

from maxrm.model.errors import MaxrmError, NewerFormat, Unavailable
from maxrm.scheduler.api.server import RpcCall
from maxrm.scheduler.resources import SchedulerResources
from maxrm.scheduler.spare import etcd_access
from maxrm.scheduler.spare.follower import JournalFollower
from maxrm.scheduler.spare.health_check import LeaderHealthCheck
from maxrm.scheduler.spare.peers import PeerClient
from maxrm.scheduler.store import history_pages
from maxrm.scheduler.store.etcd_journal import EtcdJournal
from maxrm.scheduler.store.history import History
from maxrm.scheduler.store.journal import LeadershipLost, Restart
from maxrm.wire.etcd import NoQuorum
from maxrm.wire.rpc.replication import FetchHistory, RelayMembership, SumHistory
from maxrm.wire.transport.codec import Malformed, decode

log = logging.getLogger(__name__)

_STEP_S = 0.1
_CHECK_RESERVE_S = 2.0
_NO_QUORUM = (
    "nothing can be accepted while most of etcd's members are out of reach, though running jobs "
    "go on until their lease ends"
)


class Standby:
    def __init__(
        self,
        resources: SchedulerResources,
        journal: EtcdJournal,
        history: History,
        follower: JournalFollower,
        health_check: LeaderHealthCheck,
    ) -> None:
        self._resources, self._journal, self._history = resources, journal, history
        self._follower, self._health_check = follower, health_check
        self._etcd_settings = etcd_access.settings_needing_restart(resources.deployment)
        self._status = "the scheduler is starting"
        self._step_at = self._check_reserve_at = 0.0
        self._relays = ThreadPoolExecutor(2)
        self._joins: list[tuple[Future[str], Callable[..., None]]] = []

    def run(self) -> int | None:
        """Return the epoch in which this scheduler is to lead, or None if the service is to end."""
        resources, poller = self._resources, zmq.Poller()
        resources.feed.close()
        joins = [resources.joins.fileno()] if resources.joins else []
        for each in (
            resources.signals.fd,
            resources.server.socket,
            resources.server.authenticator.socket,
            *joins,
        ):
            poller.register(each, zmq.POLLIN)
        while True:
            ready = dict(poller.poll(int(max(self._step_at - time.monotonic(), 0) * 1000) + 1))
            if resources.signals.fd in ready:
                if not resources.signals.only_reload():
                    return None
                self._reconfigure()
            if time.monotonic() >= self._step_at and (epoch := self._step()):
                self._health_check.may_depose = False
                for _, done in self._joins:
                    done("the pool has just changed its master; try again")
                return epoch
            resources.server.authenticator.answer()
            for call in resources.server.receive_calls():
                self._receive(call)
            self._relay_joins()

    def _step(self) -> int | None:
        follower = self._follower
        try:
            if epoch := follower.step():
                return epoch
            status = f"the master is {follower.master}" if follower.master else "electing a master"
            self._health_check.may_depose = follower.ready
            if follower.replica:
                follower.replica.maintain(None)
            self._return_to_reserve_if_possible()
        except NoQuorum as error:
            status = f"{error}; {_NO_QUORUM}"
        except NewerFormat:
            raise
        except (Unavailable, LeadershipLost) as error:
            status = str(error)
        if status.partition(" (")[0] != self._status.partition(" (")[0]:
            log.info("standing by: %s", status)
        self._status, self._step_at = status, time.monotonic() + _STEP_S
        return None

    def _return_to_reserve_if_possible(self) -> None:
        deployment = self._resources.deployment
        is_reserve = deployment.etcd and deployment.etcd.reserve == deployment.host
        if is_reserve and time.monotonic() >= self._check_reserve_at:
            self._check_reserve_at = time.monotonic() + _CHECK_RESERVE_S
            live = etcd_access.live_schedulers(self._journal)
            if all(live.get(host) for host in etcd_access.named_schedulers(deployment)):
                raise Restart("the named schedulers are all back, so this one goes into reserve")

    def _reconfigure(self) -> None:
        try:
            self._resources.reload()
        except (MaxrmError, OSError) as error:
            log.error("the new settings are not applied: %s", error)
        self._resources.feed.close()
        if etcd_access.settings_needing_restart(self._resources.deployment) != self._etcd_settings:
            raise Restart("the settings for etcd have changed")

    def _receive(self, call: RpcCall) -> None:
        """Answer requests for history, which even the master may lack, and turn others away."""
        server, name, body = self._resources.server, call.question.name, call.question.body
        is_peer = call.user == self._resources.deployment.account
        with suppress(Malformed):
            if is_peer and name == SumHistory.__name__:
                first: int = decode(body, SumHistory).first_number
                server.answer(call, history_pages.sums(self._history, first))
            elif is_peer and name == FetchHistory.__name__:
                asked: FetchHistory = decode(body, FetchHistory)
                server.answer(
                    call, history_pages.read_page(self._history, asked.after, asked.last_number)
                )
            else:
                server.send_status(call, "spare", self._status)

    def _relay_joins(self) -> None:
        for user, key, done in self._resources.joins.take() if self._resources.joins else ():
            self._joins.append((self._relays.submit(self._relay, user, key), done))
        for relay, done in [each for each in self._joins if each[0].done()]:
            self._joins.remove((relay, done))
            done(relay.result())

    def _relay(self, user: str, key: str | None) -> str:
        """Pass a join or leave on to the master. Returns why that failed, or an empty string."""
        resources, master = self._resources, self._follower.master
        if not master:
            return "the pool has no master now; try again"
        try:
            with closing(PeerClient(resources.zmq_context, resources.deployment, master)) as peer:
                peer.ask(RelayMembership(user, key), None, 10.0)
        except MaxrmError as error:
            return str(error)
        return ""
