"""Handles the messages on the slave's local socket, and checks who may send each."""

import os
import time

from maxrm.model.errors import MaxrmError, NotAllowed
from maxrm.model.pools.deployment import Deployment
from maxrm.model.pools.lending import OwnerStatus
from maxrm.monitor_slave.desktop.selection import DESKTOP_SENSORS
from maxrm.monitor_slave.guests import GuestTable
from maxrm.monitor_slave.local_server import LocalConnection
from maxrm.monitor_slave.metrics.host import HostMetrics
from maxrm.monitor_slave.owner.detector import OwnerDetector
from maxrm.monitor_slave.owner.lending_terms import Caller
from maxrm.monitor_slave.owner.presence import WatchedDesktop
from maxrm.system.accounts import user_name
from maxrm.system.linux import proc
from maxrm.wire.messages import owner
from maxrm.wire.stored import refuse_newer
from maxrm.wire.transport.loop import boot_clock


class LocalRequestHandler:
    """The slave replaces `deployment` when it reloads."""

    def __init__(
        self, deployment: Deployment, host: HostMetrics, detector: OwnerDetector, guests: GuestTable
    ) -> None:
        self.deployment = deployment
        self._host, self._detector, self._guests = host, detector, guests
        self._watchers: set[LocalConnection] = set()

    def handle(self, link: LocalConnection, message: owner.ToSlave | None) -> None:
        """Handle a message. None means that the connection has closed."""
        try:
            if message is not None:
                refuse_newer("the request", message.version, owner.VERSION)
            self._dispatch(link, message)
        except MaxrmError as error:
            link.send(owner.Refusal.of(error))

    def _dispatch(self, link: LocalConnection, message: owner.ToSlave | None) -> None:
        match message:
            case None:
                self._guests.remove(link, time.time())
                self._watchers.discard(link)
                self._detector.inputs.drop(link)
            case owner.RegisterRunner():
                self._guests.add_runner(link)
            case owner.RegisterGuest():
                self._guests.add(link, message, time.time())
            case owner.Ready(frozen=True):
                self._guests.mark_frozen(link, boot_clock())
            case owner.Ready():
                self._guests.mark_ready(link)
            case owner.Activity():
                if link not in self._watchers:
                    self._caller(link).must_be_owner()
                    self._watchers.add(link)
                sensor = message.sensor if message.sensor in DESKTOP_SENSORS else "watcher"
                watch = WatchedDesktop(sensor, message.display, link.uid)
                self._detector.inputs.note(link, watch, message.idle_s)
            case _:
                caller = self._caller(link)
                self._change(caller, message)
                link.send(owner.Status(self._status(caller)))

    def _caller(self, link: LocalConnection) -> Caller:
        user = user_name(link.uid)
        return Caller(
            user=user,
            admin=link.uid in (0, os.getuid()) or user in self.deployment.config.admins,
            named_owner=self._detector.config.owner,
            guest=proc.descends_from(link.pid, self._guests.roots),
        )

    def _change(self, caller: Caller, request: owner.OwnerRequest) -> None:
        if isinstance(request, owner.GetStatus):
            return
        if self._detector.config.dedicated:
            raise NotAllowed(
                f"{self.deployment.host} is dedicated to the pool {self.deployment.address.name}, "
                f"so it has no owner; ask {self.deployment.account} to change that"
            )
        match request:
            case owner.Claim(for_s):
                self._detector.terms.claim(caller, for_s, time.time())
            case owner.Release():
                self._detector.terms.release(caller, time.time())
            case owner.SetLending(lending):
                self._detector.terms.lend(caller, lending)

    def _status(self, caller: Caller) -> OwnerStatus:
        detector, reading = self._detector, self._host.readings.value
        view = detector.view(boot_clock())
        claimed_by, claim_ends_at = detector.terms.claim_at(time.time())
        return OwnerStatus(
            pool=self.deployment.address.name,
            account=self.deployment.account,
            host=self.deployment.host,
            dedicated=detector.config.dedicated,
            owner=detector.config.owner,
            state=view.finding.state,
            reason=view.finding.reason,
            sensor=view.sensor,
            idle_s=view.idle_s if caller.speaks_for_owner else None,
            claimed_by=claimed_by,
            claim_ends_at=claim_ends_at,
            lending=detector.terms.lending,
            schedulers=()
            if self.deployment.address.embedded
            else self.deployment.config.schedulers,
            past_guests=self._guests.history.newest_first() if caller.speaks_for_owner else (),
            open_patterns=self.deployment.config.owner.open_patterns,
            guests=self._guests.listing(
                view.finding, detector.config.owner, reading.load.by_root if reading else {}
            ),
        )
