"""The loop of a spare: it follows, tells clients to look elsewhere, and passes joins on."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress

import zmq

from maxrm.model.errors import MaxrmError, NewerFormat, Unavailable
from maxrm.scheduler.api.server import RpcCall
from maxrm.scheduler.master import SchedulerResources
from maxrm.scheduler.spare import etcd_access
from maxrm.scheduler.spare.follower import JournalFollower
from maxrm.scheduler.spare.health_check import LeaderHealthCheck
from maxrm.scheduler.spare.peers import PeerClient
from maxrm.scheduler.store import history_pages
from maxrm.scheduler.store.etcd_journal import EtcdJournal
from maxrm.scheduler.store.history import History
from maxrm.scheduler.store.journal import LeadershipLost, Restart
from maxrm.wire.rpc.replication import FetchHistory, RelayMembership, SumHistory
from maxrm.wire.transport.codec import Malformed, decode
from maxrm.wire.transport.etcd import NoQuorum

log = logging.getLogger(__name__)

_STEP_S = 0.1
_ROLL_S = 2.0
_NO_QUORUM = (
    "nothing can be accepted while most of etcd's members are out of reach, though running jobs "
    "go on until their lease ends"
)


class Standby:
    def __init__(
        self,
        post: SchedulerResources,
        journal: EtcdJournal,
        history: History,
        follower: JournalFollower,
        examiner: LeaderHealthCheck,
    ) -> None:
        self._post, self._journal, self._history = post, journal, history
        self._follower, self._examiner = follower, examiner
        self._basis = etcd_access.settings_needing_restart(post.deployment)
        self._standing = "the scheduler is starting"
        self._step_at = self._roll_at = 0.0
        self._relays = ThreadPoolExecutor(2)
        self._joins: list[tuple[Future[str], Callable[..., None]]] = []

    def run(self) -> int | None:
        """The epoch in which this scheduler is to lead, or None if the service is to end."""
        post, poller = self._post, zmq.Poller()
        post.feed.close()
        joins = [post.joins.fileno()] if post.joins else []
        for each in (post.signals.fd, post.door.socket, post.door.keeper.socket, *joins):
            poller.register(each, zmq.POLLIN)
        while True:
            ready = dict(poller.poll(int(max(self._step_at - time.monotonic(), 0) * 1000) + 1))
            if post.signals.fd in ready:
                if not post.signals.only_reload():
                    return None
                self._reconfigure()
            if time.monotonic() >= self._step_at and (epoch := self._step()):
                self._examiner.may_depose = False
                for _, done in self._joins:
                    done("the pool has just changed its master; try again")
                return epoch
            post.door.keeper.answer()
            for visit in post.door.visits():
                self._receive(visit)
            self._relay_joins()

    def _step(self) -> int | None:
        follower = self._follower
        try:
            if epoch := follower.step():
                return epoch
            standing = (
                f"the master is {follower.master}" if follower.master else "electing a master"
            )
            self._examiner.may_depose = follower.ready
            if follower.replica:
                follower.replica.tidy(None)
            self._retire_if_needless()
        except NoQuorum as error:
            standing = f"{error}; {_NO_QUORUM}"
        except NewerFormat:
            raise
        except (Unavailable, LeadershipLost) as error:
            standing = str(error)
        if standing.partition(" (")[0] != self._standing.partition(" (")[0]:
            log.info("standing by: %s", standing)
        self._standing, self._step_at = standing, time.monotonic() + _STEP_S
        return None

    def _retire_if_needless(self) -> None:
        deployment = self._post.deployment
        is_reserve = deployment.etcd and deployment.etcd.reserve == deployment.host
        if is_reserve and time.monotonic() >= self._roll_at:
            self._roll_at = time.monotonic() + _ROLL_S
            roll = etcd_access.live_schedulers(self._journal)
            if all(roll.get(host) for host in etcd_access.named_schedulers(deployment)):
                raise Restart("the named schedulers are all back, so this one goes into reserve")

    def _reconfigure(self) -> None:
        try:
            self._post.reload()
        except (MaxrmError, OSError) as error:
            log.error("the new settings are not applied: %s", error)
        self._post.feed.close()
        if etcd_access.settings_needing_restart(self._post.deployment) != self._basis:
            raise Restart("the settings for etcd have changed")

    def _receive(self, visit: RpcCall) -> None:
        """A spare shares its history, for the master may be the one that lacks some."""
        door, name, body = self._post.door, visit.question.name, visit.question.body
        is_peer = visit.user == self._post.deployment.account
        with suppress(Malformed):
            if is_peer and name == SumHistory.__name__:
                first: int = decode(body, SumHistory).first_number
                door.answer(visit, history_pages.sums(self._history, first))
            elif is_peer and name == FetchHistory.__name__:
                asked: FetchHistory = decode(body, FetchHistory)
                door.answer(
                    visit, history_pages.read_page(self._history, asked.after, asked.last_number)
                )
            else:
                door.put_off(visit, "spare", self._standing)

    def _relay_joins(self) -> None:
        for user, key, done in self._post.joins.take() if self._post.joins else ():
            self._joins.append((self._relays.submit(self._relay, user, key), done))
        for relay, done in [each for each in self._joins if each[0].done()]:
            self._joins.remove((relay, done))
            done(relay.result())

    def _relay(self, user: str, key: str | None) -> str:
        """The reason why it was not done, if it was not."""
        post, master = self._post, self._follower.master
        if not master:
            return "the pool has no master now; try again"
        try:
            with closing(PeerClient(post.context, post.deployment, master)) as peer:
                peer.ask(RelayMembership(user, key), None, 10.0)
        except MaxrmError as error:
            return str(error)
        return ""
