"""Relays streams, such as terminals and logs, between clients and their own runners."""

import logging
import time
from functools import partial
from typing import NamedTuple

import zmq

from maxrm.launch.links import LinkChannel, RunnerLinks
from maxrm.model.errors import InvalidInput
from maxrm.model.pools.deployment import LAUNCHER_PORT, Deployment
from maxrm.wire.messages.streams import PROTOCOL, Carry, Dial, FromClient, Hangup, ToClient
from maxrm.wire.transport.codec import Malformed, decode, encode
from maxrm.wire.transport.loop import Loop
from maxrm.wire.transport.sockets import (
    Context,
    CurveAuthenticator,
    receive_authenticated,
    server_socket,
)

log = logging.getLogger(__name__)

MAX_CHANNELS_PER_USER = 2000
_CLIENT_TIMEOUT_MS = 120_000
_BATCH = 256


class _ClientStream(NamedTuple):
    key: str
    channel: LinkChannel


class ClientRelay:
    """A ZeroMQ server. Each client connection is joined to one channel of a link."""

    def __init__(self, loop: Loop, deployment: Deployment, links: RunnerLinks) -> None:
        if not deployment.secrets:
            raise InvalidInput(f"{deployment.host} is not a scheduler host; run 'maxrm up' again")
        self._loop = loop
        self._links = links
        self._users: dict[str, str] = {}
        self._streams: dict[bytes, _ClientStream] = {}
        self._context: Context = zmq.Context()
        self._authenticator = CurveAuthenticator(self._context, lambda key: key in self._users)
        # A suspended client answers no heartbeat, so TCP alone decides whether it has gone.
        self._socket = server_socket(self._context, deployment.secrets.server, heartbeat_s=0)
        self._socket.tcp_maxrt = _CLIENT_TIMEOUT_MS
        self._socket.router_mandatory = True
        self._socket.sndhwm = 100_000  # flow control at both ends limits the bytes
        self._endpoint = deployment.address.endpoint(None, LAUNCHER_PORT)
        self._listening = False
        self._warned_at = time.monotonic()
        # These only wake the loop, which then calls `drain`.
        loop.add_reader(self._socket.fileno(), lambda: None)
        loop.add_reader(self._authenticator.socket.fileno(), lambda: None)
        self._probe_clients()

    def admit(self, keys: dict[str, str]) -> None:
        """Set the users by their keys. The relay begins to listen at the first call."""
        self._users = keys
        for peer, stream in list(self._streams.items()):
            if keys.get(stream.key) != stream.channel.link.user:
                self.hang_up(peer, "you are no longer a user of this pool")
        if not self._listening:
            self._listening = True
            self._listen()

    def drain(self) -> None:
        """Call before each wait: ZeroMQ signals only what arrives after a socket was last used."""
        self._authenticator.answer()
        for _ in range(_BATCH):
            if not (message := receive_authenticated(self._socket)):
                return
            self._handle(*message)
        self._loop.call_later(0, lambda: None)

    def send(self, peer: bytes, message: ToClient) -> None:
        try:
            self._socket.send_multipart([peer, encode(message)], zmq.NOBLOCK)
        except zmq.ZMQError as error:
            gone = error.errno == zmq.EHOSTUNREACH
            if gone or message != Carry():
                self._end(peer, deserted=gone)

    def hang_up(self, peer: bytes, reason: str) -> None:
        self._end(peer)
        self.send(peer, Hangup(reason))

    def _handle(self, peer: bytes, key: str, body: bytes) -> None:
        try:
            message: FromClient = decode(body, FromClient)
        except Malformed:
            self.hang_up(peer, "the pool does not understand this client; install its release")
            return
        stream = self._streams.get(peer)
        if isinstance(message, Dial):
            self._end(peer)
            self._open(peer, key, message)
        elif not stream or stream.key != key:
            self.send(peer, Hangup())
        elif isinstance(message, Hangup):
            self._end(peer)
        elif message.data:
            stream.channel.send(message.data)

    def _open(self, peer: bytes, key: str, open_transport: Dial) -> None:
        user = self._users.get(key)
        if open_transport.protocol != PROTOCOL:
            self.hang_up(peer, "this client and the pool differ in release; install the pool's")
        elif user is None:
            self.hang_up(peer, "you are not a user of this pool; see 'maxrm join'")
        elif sum(stream.key == key for stream in self._streams.values()) >= MAX_CHANNELS_PER_USER:
            self.hang_up(peer, f"you have {MAX_CHANNELS_PER_USER} streams open, the limit")
        else:
            channel = LinkChannel(
                self._links.get_or_open(user, open_transport.host),
                open_transport.service,
                lambda data: self.send(peer, Carry(data)),
                partial(self.hang_up, peer),
            )
            self._streams[peer] = _ClientStream(key, channel)

    def _end(self, peer: bytes, *, deserted: bool = False) -> None:
        if stream := self._streams.pop(peer, None):
            stream.channel.close(deserted=deserted)

    def _listen(self) -> None:
        """Bind the port, and retry while an earlier launcher holds it. Jobs do not need it."""
        try:
            self._socket.bind(self._endpoint)
        except zmq.ZMQError as error:
            if time.monotonic() - self._warned_at > 60:
                self._warned_at = time.monotonic()
                log.warning("'run' and 'logs' cannot work: %s; change the pool's port", error)
            self._loop.call_later(0.2, self._listen)

    def _probe_clients(self) -> None:
        """Send each client an empty message every second, to find those that have gone."""
        for peer in list(self._streams):
            self.send(peer, Carry())
        self._loop.call_later(1.0, self._probe_clients)
