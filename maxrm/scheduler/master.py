"""The main loop of the master, which is the scheduler that leads the pool.

Each turn passes a batch of events to the core, and commits the resulting records to the journal as
one entry. Only then does it send the orders and replies, so nothing is acted on that a crash could
lose.
"""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import zmq

from maxrm.launch.process import LauncherProcess
from maxrm.model.errors import MaxrmError, Refused, Unavailable
from maxrm.model.hosts import HostReport
from maxrm.scheduler.api.context import RequestContext
from maxrm.scheduler.api.router import RequestRouter
from maxrm.scheduler.api.server import RpcCall
from maxrm.scheduler.core import events
from maxrm.scheduler.core.state.leader import Instruction
from maxrm.scheduler.core.state.records import EpochBegan, Record
from maxrm.scheduler.core.state_machine import Scheduler
from maxrm.scheduler.expiry_search import ExpirySearch
from maxrm.scheduler.policies import load_policies
from maxrm.scheduler.resources import SchedulerResources
from maxrm.scheduler.store.lease_renewal import LeaseRenewal
from maxrm.scheduler.store.replica import Replica
from maxrm.wire.messages.launcher import Admit, LinkDown, Reported, ToLauncher
from maxrm.wire.rpc.replication import RelayMembership
from maxrm.wire.transport.codec import Malformed, decode
from maxrm.wire.transport.loop import boot_clock

log = logging.getLogger(__name__)

_TICK_S = 0.25
_RETRY_S = 1.0  # between tries of a journal that takes no writes
_CONFIRM_EVERY_S = 0.5  # for how long queries are answered without proof of leadership
_SETTLED, _TICKED = events.Settled(), events.Ticked()


class Master:
    def __init__(
        self,
        resources: SchedulerResources,
        replica: Replica,
        epoch: int,
        on_tick: Callable[[RequestContext], None] = lambda context: None,
    ) -> None:
        """`on_tick` is called four times a second, between commits."""
        self._resources = resources
        self._replica = replica
        self._epoch = epoch
        self._on_tick = on_tick
        self._instructions: list[Instruction] = []
        self._renewal: LeaseRenewal | None = None  # while the journal takes no writes
        self._joins_to_confirm: list[Callable[..., None]] = []
        self._launcher: LauncherProcess | None = None
        self._tick_at = self._launch_at = self._warn_at = self._confirmed_at = self._retry_at = 0.0
        self._scheduler = self._new_scheduler()
        self._context = RequestContext(
            resources.deployment, self._scheduler.core, replica, resources.feed, time.monotonic()
        )
        self._router = RequestRouter(self._context, resources.server)
        self._expiry = ExpirySearch(self._context)
        resources.server.joined_keys = lambda: replica.state.ledger.keys

    def run(self) -> None:
        """Lead until SIGTERM. Raises LeadershipLost if another scheduler has taken over."""
        log.info("leading in epoch %d", self._epoch)
        self._decide(events.Elected(self._epoch, self._resources.deployment.host))
        try:
            while self._run_once():
                pass
        finally:
            if self._launcher:
                self._launcher.close()

    def _run_once(self) -> bool:
        """Run one turn of the loop. Returns False if the service is to end."""
        resources, now = self._resources, time.monotonic()
        if self._launcher is None and now >= self._launch_at:
            self._start_launcher()
        busy = self._router.send_backlog() or self._router.has_queries or bool(self._instructions)
        busy = busy or (self._scheduler.core.dirty and not self._context.problem)
        ready = dict(self._poller.poll(0 if busy else int(max(self._tick_at - now, 0) * 1000) + 1))
        if resources.signals.fd in ready:
            if not resources.signals.only_reload():
                return False
            self._reconfigure()
        self._read_sockets(ready)
        ticking = time.monotonic() >= self._tick_at
        if ticking:
            self._tick_at = time.monotonic() + _TICK_S
            self._decide_reports(resources.feed.tick())
            self._decide(_TICKED)
            if expired := self._expiry.step():
                self._decide(expired)
        self._decide(_SETTLED)
        self._commit_and_act()
        self._router.after_commit()
        if ticking:
            self._maintain()
        return True

    def _read_sockets(self, ready: dict[Any, int]) -> None:
        resources = self._resources
        if self._launcher and self._launcher.fileno() in ready:
            try:
                for message in self._launcher.receive():
                    self._decide(message)
            except EOFError:
                log.warning("the launcher ended; another is started")
                self._launcher.close()
                self._launcher = None
                self._watch_sockets()
        if not ready.keys().isdisjoint(resources.feed.sockets()):
            self._decide_reports(resources.feed.receive())
        if resources.server.authenticator.socket in ready:
            resources.server.authenticator.answer()
        if resources.server.socket in ready:
            for call in resources.server.receive_calls():
                if not self._handle_relayed_join(call):
                    self._router.receive(call, self._decide_request)
        if resources.joins and resources.joins.fileno() in ready:
            for user, key, done in resources.joins.take():
                self._change_membership(user, key, done)

    def _decide_reports(self, reports: list[HostReport]) -> None:
        if reports:
            self._decide(
                events.HostsReported(reports, self._resources.feed.quiet_start_at is not None)
            )

    def _handle_relayed_join(self, call: RpcCall) -> bool:
        """Handle a join or leave that a spare has passed on. Returns False for any other call."""
        question, server = call.question, self._resources.server
        is_peer = call.user == self._resources.deployment.account
        if question.name != RelayMembership.__name__ or not is_peer:
            return False

        def done(problem: str = "") -> None:
            server.answer(call, Refused(problem) if problem else None)

        with suppress(Malformed):
            relayed: RelayMembership = decode(question.body, RelayMembership)
            self._change_membership(relayed.user, relayed.key, done)
        return True

    def _change_membership(self, user: str, key: str | None, done: Callable[..., None]) -> None:
        holder = key and self._resources.server.user_of(key)
        if self._context.problem or holder not in (None, user):
            done(self._context.problem or "that key is another user's")
        else:
            self._decide(events.MembershipChanged(user, key))
            self._joins_to_confirm.append(done)

    def _decide(self, event: object) -> None:
        """Pass an event to the core. While the journal takes no writes, only renew leases."""
        now = events.Now(time.monotonic(), time.time())
        if self._renewal is None:
            self._instructions += self._scheduler.handle(event, now)
        elif isinstance(event, events.HostsReported | events.Elected | events.Configured):
            # Clients can then still query the pool. The resulting state is never committed.
            self._scheduler.handle(event, now)
        elif isinstance(event, Reported | LinkDown):
            self._instructions += self._renewal.handle(self._scheduler.core, event, now.steady)
        elif isinstance(event, events.LauncherRestarted):
            self._renewal.reconnect_all()
        elif isinstance(event, events.Ticked):
            self._instructions += self._renewal.connections_due(now.steady)

    def _decide_request(self, asked: events.Asked[Any]) -> None:
        """A fault here must not end the scheduler, or the client's retry would end the next one."""
        try:
            self._decide(asked)
        except Exception as error:
            log.exception("a %s of %s failed", type(asked.request).__name__, asked.user)
            failure = MaxrmError(f"the scheduler failed at this request: {error!r}")
            self._router.reply(events.Reply(asked.id, failure))
            # Commit the earlier decisions. What this request changed is discarded with the core.
            self._commit_and_act()
            self._rebuild_core()

    def _commit_and_act(self) -> None:
        instructions, self._instructions = self._instructions, []
        records = [each for each in instructions if isinstance(each, Record)]
        orders = [each for each in instructions if isinstance(each, ToLauncher)]
        now = boot_clock()
        try:
            if records:
                self._replica.commit(records, self._epoch)
                self._confirmed_at = now
            elif orders or now - self._confirmed_at > _CONFIRM_EVERY_S:
                self._replica.journal.confirm(self._epoch)
                self._confirmed_at = now
        except Unavailable as error:
            self._commit_failed(error)
            return
        if self._joins_to_confirm:
            orders += self._admit_order()
        failures = self._launcher.send(orders) if self._launcher else []
        for each in instructions:
            if isinstance(each, events.Reply):
                self._router.reply(each)
            elif isinstance(each, events.Log):
                log.info("%s", each.text)
        while self._joins_to_confirm:
            self._joins_to_confirm.pop()()
        if failures:
            for failure in failures:
                self._decide(failure)
            self._commit_and_act()

    def _commit_failed(self, error: Unavailable) -> None:
        """The core is now ahead of the journal, so rebuild it. Jobs run on under their leases."""
        if str(error) != self._context.problem:
            log.error("%s", error)
        self._context.problem = str(error)
        self._router.fail(error)
        while self._joins_to_confirm:
            self._joins_to_confirm.pop()(str(error))
        self._rebuild_core()
        self._retry_at = time.monotonic() + _RETRY_S

    def _rebuild_core(self) -> None:
        """Replace the core with one that knows only the journal and the hosts' last reports."""
        hosts = [host for host in self._scheduler.core.hosts.rows if host.heard]
        facts = self._replica.state.ledger.facts
        self._replica.reload()
        self._renewal = LeaseRenewal(self._replica.state) if self._context.problem else None
        self._scheduler = self._new_scheduler()
        self._context.core = self._scheduler.core
        self._decide(events.Elected(self._epoch, self._resources.deployment.host))
        self._decide_reports(
            [HostReport(h.name, h.sample, facts.get(h.name), h.outlook) for h in hosts]
        )

    def _new_scheduler(self) -> Scheduler:
        config, account = self._resources.deployment.config, self._resources.deployment.account
        return Scheduler(self._replica.state, config, load_policies(config), account)

    def _maintain(self) -> None:
        context = self._context
        self._router.tick()
        self._on_tick(context)
        try:
            if not context.problem:
                self._replica.maintain(self._epoch)
            elif time.monotonic() >= self._retry_at:
                self._replica.commit(
                    [EpochBegan(self._epoch, context.deployment.host)], self._epoch
                )
                log.info("the journal takes writes again")
                context.problem = ""
                self._rebuild_core()
        except Unavailable as error:
            if time.monotonic() >= self._warn_at:
                self._warn_at = time.monotonic() + 60
                log.warning("%s", error)

    def _reconfigure(self) -> None:
        try:
            self._resources.reload()
        except (MaxrmError, OSError) as error:
            log.error("the new settings are not applied: %s", error)
            return
        self._context.deployment = self._resources.deployment
        self._context.feed = self._resources.feed
        config = self._resources.deployment.config
        self._decide(events.Configured(config, load_policies(config)))
        if self._launcher:
            self._launcher.reload()
        self._watch_sockets()

    def _start_launcher(self) -> None:
        is_first = not self._launch_at
        self._launch_at = time.monotonic() + 1
        self._launcher = LauncherProcess(self._resources.folder, self._epoch)
        self._launcher.send(self._admit_order())
        self._watch_sockets()
        if not is_first:
            self._decide(events.LauncherRestarted())

    def _admit_order(self) -> list[ToLauncher]:
        """Tells the launcher which keys may open streams."""
        return [Admit(self._replica.state.ledger.keys | self._resources.server.own_keys)]

    def _watch_sockets(self) -> None:
        resources, self._poller = self._resources, zmq.Poller()
        descriptors = [each.fileno() for each in (self._launcher, resources.joins) if each]
        sockets = (
            resources.server.socket,
            resources.server.authenticator.socket,
            *resources.feed.sockets(),
        )
        for each in (resources.signals.fd, *descriptors, *sockets):
            self._poller.register(each, zmq.POLLIN)
