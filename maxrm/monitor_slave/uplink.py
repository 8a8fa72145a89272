"""The slave's links to every monitor master of its class."""

import os
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

import zmq

from maxrm.model.hosts import HostFacts, HostSample
from maxrm.model.pools.deployment import Deployment
from maxrm.wire.messages import monitoring
from maxrm.wire.transport.codec import Malformed, decode, encode
from maxrm.wire.transport.sockets import Context, Socket, client_socket

_ECHOES = 4  # the least of these is the latency, which leaves out a master's busy moments
_ECHO_EVERY = 6  # reports


@dataclass
class _MasterLink:
    socket: Socket
    facts: HostFacts | None = None  # as this master knows them
    round_trips_s: deque[float] = field(default_factory=lambda: deque(maxlen=_ECHOES))


class Uplink:
    """Sends reports without queueing them. A master that was away gets only the newest."""

    def __init__(self, context: Context, poller: zmq.Poller, deployment: Deployment) -> None:
        self._poller = poller
        self._run = int.from_bytes(os.urandom(7))
        self._number = 0
        self._newest: tuple[HostSample, HostFacts] | None = None
        self._links = []
        address = deployment.address
        for host in address.schedulers or [deployment.host]:
            socket = client_socket(context, deployment.key, address.server_key, heartbeat_s=5.0)
            socket.immediate, socket.sndhwm = True, 8
            socket.reconnect_ivl = 10 if address.embedded else 100
            socket.reconnect_ivl_max = 0 if address.embedded else 2000
            socket.connect(monitoring.endpoint(deployment, deployment.os_class, host))
            poller.register(socket, zmq.POLLIN)
            self._links.append(_MasterLink(socket))

    @property
    def latency_ms(self) -> float:
        """The round trip to the first master that has answered."""
        trips = next((link.round_trips_s for link in self._links if link.round_trips_s), [0.0])
        return round(1000 * min(trips), 3)

    def report(self, sample: HostSample, facts: HostFacts) -> None:
        self._number += 1
        self._newest = sample, facts
        for link in self._links:
            self._send(link)

    def handle_events(self, ready: dict[object, int]) -> None:
        for link in self._links:
            events = ready.get(link.socket, 0)
            if events & zmq.POLLIN:
                with suppress(zmq.Again, Malformed):
                    self._on_message(
                        link, decode(link.socket.recv(zmq.NOBLOCK), monitoring.ToSlave)
                    )
            if events & zmq.POLLOUT:
                self._send(link)

    def close(self) -> None:
        for link in self._links:
            self._poller.unregister(link.socket)
            link.socket.close()

    def _on_message(self, link: _MasterLink, message: monitoring.ToSlave) -> None:
        if isinstance(message, monitoring.Echo):
            link.round_trips_s.append(time.monotonic() - message.clock)
        else:
            link.facts = None
            self._send(link)

    def _send(self, link: _MasterLink) -> None:
        if self._newest is None:
            return
        sample, facts = self._newest
        echo = len(link.round_trips_s) < _ECHOES or self._number % _ECHO_EVERY == 0
        report = monitoring.Report(
            self._run,
            self._number,
            sample,
            facts if facts != link.facts or self._number % (10 * _ECHO_EVERY) == 0 else None,
            time.monotonic() if echo else None,
        )
        try:
            link.socket.send(encode(report), zmq.NOBLOCK)
        except zmq.Again:
            link.facts = None
            self._poller.modify(link.socket, zmq.POLLIN | zmq.POLLOUT)
        else:
            link.facts = facts
            self._poller.modify(link.socket, zmq.POLLIN)
