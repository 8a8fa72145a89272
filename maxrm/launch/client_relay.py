"""Joins clients to channels of their own runners."""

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

MOST_CHANNELS_PER_USER = 2000
_VANISHED_CLIENT_MS = 120_000
_BATCH = 256


class _ClientStream(NamedTuple):
    key: str
    tap: LinkChannel


class ClientRelay:
    def __init__(self, loop: Loop, deployment: Deployment, links: RunnerLinks) -> None:
        if not deployment.secrets:
            raise InvalidInput(f"{deployment.host} is not a scheduler host; run 'maxrm up' again")
        self._loop = loop
        self._links = links
        self._users: dict[str, str] = {}
        self._calls: dict[bytes, _ClientStream] = {}
        self._context: Context = zmq.Context()
        self._doorkeeper = CurveAuthenticator(self._context, lambda key: key in self._users)
        # A suspended client answers no heartbeat, yet is not gone: only its kernel can tell.
        self._socket = server_socket(self._context, deployment.secrets.server, heartbeat_s=0)
        self._socket.tcp_maxrt = _VANISHED_CLIENT_MS
        self._socket.router_mandatory = True
        self._socket.sndhwm = 100_000  # the ends' windows bound the bytes
        self._endpoint = deployment.address.endpoint(None, LAUNCHER_PORT)
        self._listening = False
        self._complained_at = time.monotonic()
        # These only wake the loop, which then calls `drain`.
        loop.add_reader(self._socket.fileno(), lambda: None)
        loop.add_reader(self._doorkeeper.socket.fileno(), lambda: None)
        self._probe()

    def admit(self, keys: dict[str, str]) -> None:
        """Let in these keys alone. Nobody is heard before the first call."""
        self._users = keys
        for peer, call in list(self._calls.items()):
            if keys.get(call.key) != call.tap.link.user:
                self.hang_up(peer, "you are no longer a user of this pool")
        if not self._listening:
            self._listening = True
            self._listen()

    def drain(self) -> None:
        """Call before each wait: ZeroMQ signals only what arrives after a socket was last used."""
        self._doorkeeper.answer()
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
        call = self._calls.get(peer)
        if isinstance(message, Dial):
            self._end(peer)
            self._open(peer, key, message)
        elif not call or call.key != key:
            self.send(peer, Hangup())
        elif isinstance(message, Hangup):
            self._end(peer)
        elif message.data:
            call.tap.send(message.data)

    def _open(self, peer: bytes, key: str, dial: Dial) -> None:
        user = self._users.get(key)
        if dial.protocol != PROTOCOL:
            self.hang_up(peer, "this client and the pool differ in release; install the pool's")
        elif user is None:
            self.hang_up(peer, "you are not a user of this pool; see 'maxrm join'")
        elif sum(call.key == key for call in self._calls.values()) >= MOST_CHANNELS_PER_USER:
            self.hang_up(peer, f"you have {MOST_CHANNELS_PER_USER} streams open, the limit")
        else:
            tap = LinkChannel(
                self._links.reach(user, dial.host),
                dial.service,
                lambda data: self.send(peer, Carry(data)),
                partial(self.hang_up, peer),
            )
            self._calls[peer] = _ClientStream(key, tap)

    def _end(self, peer: bytes, *, deserted: bool = False) -> None:
        if call := self._calls.pop(peer, None):
            call.tap.close(deserted=deserted)

    def _listen(self) -> None:
        """Jobs do not need the port, so they go on while a predecessor still holds it."""
        try:
            self._socket.bind(self._endpoint)
        except zmq.ZMQError as error:
            if time.monotonic() - self._complained_at > 60:
                self._complained_at = time.monotonic()
                log.warning("'run' and 'logs' cannot work: %s; change the pool's port", error)
            self._loop.call_later(0.2, self._listen)

    def _probe(self) -> None:
        for peer in list(self._calls):
            self.send(peer, Carry())
        self._loop.call_later(1.0, self._probe)
