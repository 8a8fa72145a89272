"""The loop of a leading scheduler: events to the core, records to the journal, then the effects."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import zmq

from maxrm.launch.process import LauncherProcess
from maxrm.model.errors import MaxrmError, Refused, Unavailable
from maxrm.model.hosts import HostReport
from maxrm.model.pools.deployment import Deployment
from maxrm.monitor_master.feed import MonitorFeed
from maxrm.scheduler.api.context import RequestContext
from maxrm.scheduler.api.handlers.retention import ExpirySearch
from maxrm.scheduler.api.router import RequestRouter
from maxrm.scheduler.api.server import RpcCall, RpcServer
from maxrm.scheduler.core import events
from maxrm.scheduler.core.state.leader import Instruction
from maxrm.scheduler.core.state.records import EpochBegan, Record
from maxrm.scheduler.core.state_machine import Scheduler
from maxrm.scheduler.policies import load_policies
from maxrm.scheduler.store.lease_renewal import LeaseRenewal
from maxrm.scheduler.store.replica import Replica
from maxrm.wire import stored
from maxrm.wire.join_socket import JoinServer
from maxrm.wire.messages.launcher import Admit, LinkDown, Reported, ToLauncher
from maxrm.wire.rpc.replication import RelayMembership
from maxrm.wire.service_process import ServiceSignals
from maxrm.wire.transport.codec import Malformed, decode
from maxrm.wire.transport.loop import boot_clock
from maxrm.wire.transport.sockets import Context

log = logging.getLogger(__name__)

_TICK_S = 0.25
_RETRY_S = 1.0  # after a failed commit, in which leases are renewed before the next try
_SURE_S = 0.5  # for how long queries are answered without proof that this is still the master
_SETTLED, _TICKED = events.Settled(), events.Ticked()


@dataclass(slots=True)
class SchedulerResources:
    """What a scheduler's process has whether it leads or not."""

    folder: str
    deployment: Deployment
    context: Context
    door: RpcServer
    joins: JoinServer | None
    feed: MonitorFeed
    signals: ServiceSignals

    @classmethod
    def open(cls, folder: str, signals: ServiceSignals) -> "SchedulerResources":
        deployment: Deployment = stored.load(f"{folder}/{stored.DEPLOYMENT_FILE}", Deployment)
        context: Context = zmq.Context()
        door, joins = RpcServer(context, deployment), None
        if not deployment.address.embedded:
            try:
                joins = JoinServer(folder, deployment.address.pool_id)
            except OSError as error:
                log.warning("nobody can join here: another process has the socket (%s)", error)
        feed = MonitorFeed(context, deployment)
        return cls(folder, deployment, context, door, joins, feed, signals)

    def reload(self) -> None:
        """Read the deployment again. Raises, and changes nothing, if it cannot be used."""
        deployment: Deployment = stored.load(f"{self.folder}/{stored.DEPLOYMENT_FILE}", Deployment)
        load_policies(deployment.config)
        self.feed.close()
        self.deployment, self.feed = deployment, MonitorFeed(self.context, deployment)


class Master:
    def __init__(
        self,
        post: SchedulerResources,
        replica: Replica,
        epoch: int,
        on_tick: Callable[[RequestContext], None] = lambda desk: None,
    ) -> None:
        """`on_tick` is called four times a second, between commits."""
        self._post, self._replica, self._epoch, self._on_tick = post, replica, epoch, on_tick
        self._todo: list[Instruction] = []
        self._renewal: LeaseRenewal | None = None  # while the journal takes no writes
        self._joins_to_confirm: list[Callable[..., None]] = []
        self._launcher: LauncherProcess | None = None
        self._tick_at = self._launch_at = self._complain_at = self._led_at = self._retry_at = 0.0
        self._scheduler = self._new_scheduler()
        self._desk = RequestContext(
            post.deployment, self._scheduler.core, replica, post.feed, time.monotonic()
        )
        self._clerk = RequestRouter(self._desk, post.door)
        self._expiry = ExpirySearch(self._desk)
        post.door.joined = lambda: replica.state.ledger.keys

    def run(self) -> None:
        """Lead until SIGTERM. Raises Deposed if another scheduler has taken over."""
        log.info("leading in epoch %d", self._epoch)
        self._decide(events.Elected(self._epoch, self._post.deployment.host))
        try:
            while self._turn():
                pass
        finally:
            if self._launcher:
                self._launcher.close()

    def _turn(self) -> bool:
        post, now = self._post, time.monotonic()
        if self._launcher is None and now >= self._launch_at:
            self._start_launcher()
        busy = self._clerk.watchers.list_more() or self._clerk.has_queries or bool(self._todo)
        busy = busy or (self._scheduler.core.dirty and not self._desk.problem)
        ready = dict(self._poller.poll(0 if busy else int(max(self._tick_at - now, 0) * 1000) + 1))
        if post.signals.fd in ready:
            if not post.signals.only_reload():
                return False
            self._reconfigure()
        self._take_events(ready)
        ticking = time.monotonic() >= self._tick_at
        if ticking:
            self._tick_at = time.monotonic() + _TICK_S
            self._report(post.feed.tick())
            self._decide(_TICKED)
            if expired := self._expiry.step():
                self._decide(expired)
        self._decide(_SETTLED)
        self._carry_out()
        self._clerk.after_commit()
        if ticking:
            self._upkeep()
        return True

    def _take_events(self, ready: dict[Any, int]) -> None:
        post = self._post
        if self._launcher and self._launcher.fileno() in ready:
            try:
                for message in self._launcher.receive():
                    self._decide(message)
            except EOFError:
                log.warning("the launcher ended; another is started")
                self._launcher.close()
                self._launcher = None
                self._watch_sockets()
        if not ready.keys().isdisjoint(post.feed.sockets()):
            self._report(post.feed.receive())
        if post.door.keeper.socket in ready:
            post.door.keeper.answer()
        if post.door.socket in ready:
            for visit in post.door.visits():
                if not self._relayed(visit):
                    self._clerk.receive(visit, self._decide_request)
        if post.joins and post.joins.fileno() in ready:
            for user, key, done in post.joins.take():
                self._change_membership(user, key, done)

    def _report(self, reports: list[HostReport]) -> None:
        if reports:
            self._decide(events.HostsReported(reports, self._post.feed.quiet_start_at is not None))

    def _relayed(self, visit: RpcCall) -> bool:
        """Take a join or leave that a spare passes on, if that is what this is."""
        question, door = visit.question, self._post.door
        if question.name != RelayMembership.__name__ or visit.user != self._post.deployment.account:
            return False

        def done(problem: str = "") -> None:
            door.answer(visit, Refused(problem) if problem else None)

        with suppress(Malformed):
            relayed: RelayMembership = decode(question.body, RelayMembership)
            self._change_membership(relayed.user, relayed.key, done)
        return True

    def _change_membership(self, user: str, key: str | None, done: Callable[..., None]) -> None:
        holder = key and self._post.door.user_of(key)
        if self._desk.problem or holder not in (None, user):
            done(self._desk.problem or "that key is another user's")
        else:
            self._decide(events.MembershipChanged(user, key))
            self._joins_to_confirm.append(done)

    def _decide(self, event: object) -> None:
        now = events.Now(time.monotonic(), time.time())
        if self._renewal is None:
            self._todo += self._scheduler.handle(event, now)
        elif isinstance(event, events.HostsReported | events.Elected | events.Configured):
            # Only so that clients can still look; this state is thrown away.
            self._scheduler.handle(event, now)
        elif isinstance(event, Reported | LinkDown):
            self._todo += self._renewal.handle(self._scheduler.core, event, now.steady)
        elif isinstance(event, events.LauncherRestarted):
            self._renewal.reconnect_all()
        elif isinstance(event, events.Ticked):
            self._todo += self._renewal.connections_due(now.steady)

    def _decide_request(self, asked: events.Asked[Any]) -> None:
        """A fault here must not end the scheduler, for the client would ask the next one too."""
        try:
            self._decide(asked)
        except Exception as error:
            log.exception("a %s of %s failed", type(asked.request).__name__, asked.user)
            failure = MaxrmError(f"the scheduler failed at this request: {error!r}")
            self._clerk.reply(events.Reply(asked.id, failure))
            # What was decided before it is sound; what it applied is not, and goes with this core.
            self._carry_out()
            self._start_over()

    def _carry_out(self) -> None:
        todo, self._todo = self._todo, []
        records = [each for each in todo if isinstance(each, Record)]
        orders = [each for each in todo if isinstance(each, ToLauncher)]
        now = boot_clock()
        try:
            if records:
                self._replica.commit(records, self._epoch)
                self._led_at = now
            elif orders or now - self._led_at > _SURE_S:
                self._replica.journal.confirm(self._epoch)
                self._led_at = now
        except Unavailable as error:
            self._stall(error)
            return
        if self._joins_to_confirm:
            orders += self._admission()
        failures = self._launcher.send(orders) if self._launcher else []
        for each in todo:
            if isinstance(each, events.Reply):
                self._clerk.reply(each)
            elif isinstance(each, events.Log):
                log.info("%s", each.text)
        while self._joins_to_confirm:
            self._joins_to_confirm.pop()()
        if failures:
            for failure in failures:
                self._decide(failure)
            self._carry_out()

    def _stall(self, error: Unavailable) -> None:
        """The core is ahead of the journal, so it is made anew. Jobs run on under their leases."""
        if str(error) != self._desk.problem:
            log.error("%s", error)
        self._desk.problem = str(error)
        self._clerk.fail(error)
        while self._joins_to_confirm:
            self._joins_to_confirm.pop()(str(error))
        self._start_over()
        self._retry_at = time.monotonic() + _RETRY_S

    def _start_over(self) -> None:
        hosts = [host for host in self._scheduler.core.hosts.rows if host.heard]
        facts = self._replica.state.ledger.facts
        self._replica.reload()
        self._renewal = LeaseRenewal(self._replica.state) if self._desk.problem else None
        self._scheduler = self._new_scheduler()
        self._desk.core = self._scheduler.core
        self._decide(events.Elected(self._epoch, self._post.deployment.host))
        self._report([HostReport(h.name, h.sample, facts.get(h.name), h.outlook) for h in hosts])

    def _new_scheduler(self) -> Scheduler:
        config, account = self._post.deployment.config, self._post.deployment.account
        return Scheduler(self._replica.state, config, load_policies(config), account)

    def _upkeep(self) -> None:
        desk = self._desk
        self._clerk.tick()
        self._on_tick(desk)
        try:
            if not desk.problem:
                self._replica.tidy(self._epoch)
            elif time.monotonic() >= self._retry_at:
                self._replica.commit([EpochBegan(self._epoch, desk.deployment.host)], self._epoch)
                log.info("the journal takes writes again")
                desk.problem = ""
                self._start_over()
        except Unavailable as error:
            if time.monotonic() >= self._complain_at:
                self._complain_at = time.monotonic() + 60
                log.warning("%s", error)

    def _reconfigure(self) -> None:
        try:
            self._post.reload()
        except (MaxrmError, OSError) as error:
            log.error("the new settings are not applied: %s", error)
            return
        self._desk.deployment, self._desk.feed = self._post.deployment, self._post.feed
        config = self._post.deployment.config
        self._decide(events.Configured(config, load_policies(config)))
        if self._launcher:
            self._launcher.reload()
        self._watch_sockets()

    def _start_launcher(self) -> None:
        is_first = not self._launch_at
        self._launch_at = time.monotonic() + 1
        self._launcher = LauncherProcess(self._post.folder, self._epoch)
        self._launcher.send(self._admission())
        self._watch_sockets()
        if not is_first:
            self._decide(events.LauncherRestarted())

    def _admission(self) -> list[ToLauncher]:
        return [Admit(self._replica.state.ledger.keys | self._post.door.own_keys)]

    def _watch_sockets(self) -> None:
        post, self._poller = self._post, zmq.Poller()
        descriptors = [each.fileno() for each in (self._launcher, post.joins) if each]
        sockets = (post.door.socket, post.door.keeper.socket, *post.feed.sockets())
        for each in (post.signals.fd, *descriptors, *sockets):
            self._poller.register(each, zmq.POLLIN)
