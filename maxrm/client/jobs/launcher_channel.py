"""A byte stream, through the launcher, to a service of the user's own runner on some host."""

import time

import zmq

from maxrm.model.pools.deployment import LAUNCHER_PORT
from maxrm.wire.channels.blocking import BlockingChannel, ChannelBroken
from maxrm.wire.messages.streams import PROTOCOL, Carry, ClientService, Dial, Hangup, ToClient
from maxrm.wire.rpc.client import RpcClient
from maxrm.wire.transport.codec import decode, encode
from maxrm.wire.transport.sockets import client_socket

KEEPALIVE_S = 0.25
_SILENCE_S = 5.0


class ChannelLost(ChannelBroken):
    """The channel is lost. With no `reason`, a new one is likely to work."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason or "the stream broke off; try again")
        self.reason = reason


class LauncherChannel:
    """It starts connecting to the master at once, so one that is made early is ready sooner."""

    def __init__(self, connection: RpcClient) -> None:
        membership = connection.membership
        self.master = connection.master
        self._endpoint = membership.address.endpoint(self.master, LAUNCHER_PORT)
        self._socket = client_socket(
            connection.context, membership.key, membership.address.server_key
        )
        self._socket.sndhwm = 0  # the flow control of the two ends limits the queue
        self._socket.connect(self._endpoint)
        self._heard_at = self._keepalive_at = time.monotonic()

    def dial(self, host: str, service: ClientService) -> None:
        self._heard_at = self._keepalive_at = time.monotonic()
        self._send_message(Dial(PROTOCOL, host, service))

    def fileno(self) -> int:
        """It becomes readable only for data that arrives after `receive` has returned None."""
        return self._socket.fileno()

    def send(self, data: bytes) -> None:
        self._send_message(Carry(data))

    def receive(self) -> bytes | None:
        """Return what has arrived, without waiting. Call it every KEEPALIVE_S at least.

        Raises ChannelLost.
        """
        now = time.monotonic()
        if now - max(self._heard_at, self._keepalive_at) >= KEEPALIVE_S:
            self._keepalive_at = now
            self._send_message(Carry())  # a restarted launcher answers by hanging up
        while self._socket.poll(0):
            message: ToClient = decode(self._socket.recv(), ToClient)
            self._heard_at = now
            if isinstance(message, Hangup):
                raise ChannelLost(message.reason)
            if message.data:
                return message.data
        if now - self._heard_at > _SILENCE_S:
            raise ChannelLost(
                f"the launcher at {self._endpoint} does not answer; try 'maxrm doctor'"
            )
        return None

    def conversation(self) -> BlockingChannel:
        def receive() -> bytes:
            # The caller may have been busy, and the launcher's keepalives dropped meanwhile.
            self._heard_at = time.monotonic()
            while (data := self.receive()) is None:
                self._socket.poll(int(KEEPALIVE_S * 1000))
            return data

        return BlockingChannel(self.send, receive)

    def close(self) -> None:
        """Send a Hangup first, or the launcher would conclude that this process has died."""
        if not self._socket.closed:
            self._send_message(Hangup())
            self._socket.close(linger=0)

    def _send_message(self, message: Dial | Carry | Hangup) -> None:
        try:
            self._socket.send(encode(message), zmq.NOBLOCK)
        except zmq.Again:
            self._heard_at -= _SILENCE_S  # the handshake was refused, so nothing is queued
