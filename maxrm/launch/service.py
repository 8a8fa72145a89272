"""The launcher's main loop, which passes orders to the runners and reports to the scheduler."""

import logging
import os
import signal
from typing import TYPE_CHECKING

from maxrm.launch.client_relay import ClientRelay
from maxrm.launch.image_copy import ImageCopies
from maxrm.launch.links import RunnerLink, RunnerLinks
from maxrm.launch.process import failed_start
from maxrm.launch.spool_relay import SpoolRelay
from maxrm.launch.transport import LinkTransport, LocalTransport, TransportListener, runner_command
from maxrm.launch.wake_on_lan import wake
from maxrm.model.errors import MaxrmError, Refused
from maxrm.model.pools.deployment import Deployment
from maxrm.wire.messages import launcher as wire
from maxrm.wire.messages.link import Ordered, Recount
from maxrm.wire.stored import DEPLOYMENT_FILE, load
from maxrm.wire.transport.duplex import Duplex
from maxrm.wire.transport.frames import MAX_FRAME_BYTES, FrameReader, frame
from maxrm.wire.transport.loop import Loop

if TYPE_CHECKING:
    from maxrm.launch.remote import RemoteConnector


class Launcher:
    """It runs in one thread, which never waits for a host, a client or the scheduler."""

    def __init__(self, state_dir: str, epoch: int, scheduler_fd: int) -> None:
        self._path = os.path.join(state_dir, DEPLOYMENT_FILE)
        self._epoch = epoch
        self._deployment: Deployment = load(self._path, Deployment)
        self._must_reload = False
        self._loop = Loop()
        self._reader: FrameReader[wire.ToLauncher] = FrameReader(wire.ToLauncher)
        self._outbox: list[bytes] = []
        fd = os.dup(scheduler_fd)
        self._scheduler = Duplex(self._loop, fd, fd, self._received, lambda: None)
        self._links = RunnerLinks(
            self._loop, self._open_transport, self._report, self._accept_channel
        )
        self._copies = ImageCopies(self._loop, self._links, self._current_deployment, self._report)
        self._spools = SpoolRelay(self._loop, self._links, self._spool_hosts)
        self._relay = ClientRelay(self._loop, self._deployment, self._links)
        self._remote: RemoteConnector | None = None
        signal.signal(signal.SIGHUP, lambda *_: setattr(self, "_must_reload", True))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGHUP})

    def run(self) -> None:
        """Run until the scheduler closes its socket."""
        while self._scheduler.is_open:
            self._loop.run_once()
            self._relay.drain()
            if self._outbox:
                self._scheduler.send(b"".join(self._outbox))
                self._outbox.clear()

    def _report(self, message: wire.FromLauncher) -> None:
        if isinstance(message, wire.Reported):
            self._copies.note(message)
        if len(data := frame(message)) <= MAX_FRAME_BYTES:
            self._outbox.append(data)
        else:  # the scheduler could read nothing after it
            logging.error("a report of %d bytes is not passed on", len(data))

    def _received(self, data: bytes) -> None:
        for message in self._reader.feed(data):
            match message:
                case wire.Deliver():
                    self._deliver(message)
                case wire.Connect():
                    link = self._links.get_or_open(message.user, message.host)
                    if link.open:
                        link.send(Recount())
                case wire.CopyImage():
                    self._copies.copy(message)
                case wire.ExpectImage():
                    self._copies.expect(message.copy)
                case wire.KeepSpools():
                    self._spools.set_live_spools(message.user, message.spools)
                case wire.WakeHost():
                    wake(message)
                case wire.Admit():
                    self._relay.admit(message.keys)

    def _deliver(self, message: wire.Deliver) -> None:
        """A fault here must not end the launcher, as the next one would get the same order."""
        try:
            if link := self._links.find(message.user, message.host):
                link.send(Ordered(self._epoch, message.order))
        except Exception as error:
            logging.exception("an order for %s@%s failed", message.user, message.host)
            for report in failed_start(message, f"it could not be sent: {error!r:.200}"):
                self._report(report)

    def _accept_channel(self, link: RunnerLink, channel: int) -> None:
        self._spools.accept(link, channel)

    def _spool_hosts(self) -> list[str]:
        """The scheduler hosts, with this one first."""
        deployment = self._current_deployment()
        return sorted(deployment.address.schedulers, key=lambda host: host != deployment.host)

    def _current_deployment(self) -> Deployment:
        if self._must_reload:
            self._must_reload = False
            try:
                self._deployment = load(self._path, Deployment)
            except (MaxrmError, OSError) as error:
                logging.warning("keeping the old settings: %s", error)
        return self._deployment

    def _open_transport(self, user: str, host: str, listener: TransportListener) -> LinkTransport:
        deployment = self._current_deployment()
        if (user, host) == (deployment.account, deployment.host):
            return LocalTransport(self._loop, runner_command(deployment), listener)
        if deployment.address.embedded and all(c.name != host for c in deployment.config.clusters):
            raise Refused("this pool is of one account on one machine; 'maxrm up' makes others")
        if not self._remote:
            from maxrm.launch import remote

            self._remote = remote.RemoteConnector(self._loop)
        return self._remote.open_transport(deployment, user, host, listener)
