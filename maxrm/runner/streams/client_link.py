"""A supervisor's session with one client at a time, over channels that come and go."""

import socket

from maxrm.wire.messages import terminal as wire
from maxrm.wire.transport.codec import Malformed
from maxrm.wire.transport.duplex import Duplex
from maxrm.wire.transport.frames import FrameReader, frame
from maxrm.wire.transport.loop import Loop

_Frame = wire.Segment | wire.Deserted | wire.Attached


class ClientLink:
    """Subclasses say what the client's messages do, and what happens while it is away.

    The client that started the job has the id "". Others send theirs in `Attached`.
    """

    def __init__(self, loop: Loop, client: str | None = "") -> None:
        """`client` is the one to expect, or None if there is none yet."""
        self._loop = loop
        self.client = client
        self._session = wire.TerminalSession()
        self._channel: Duplex | None = None
        self._unnamed: set[Duplex] = set()  # channels that have yet to say whose they are
        self._dismissed: dict[str, bool] = {} if client == "" else {"": True}

    def adopt(self, end: socket.socket) -> None:
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, wire.WINDOW_BYTES)
        fd, reader = end.detach(), FrameReader[_Frame](_Frame)
        channel: Duplex = Duplex(
            self._loop,
            fd,
            fd,
            lambda data: self._on_data(channel, reader, data),
            lambda: self._on_closed(channel),
        )
        self._unnamed.add(channel)

    def send(self, message: wire.TerminalMessage) -> None:
        if self.client is not None:
            self._session.send(message)

    def dismiss(self, *, by_another: bool) -> None:
        """End the present client's session."""
        if self.client is not None:
            self._dismissed[self.client] = by_another
        if self._channel:
            self._channel.send(frame(wire.Dismissed(by_another)))
        self._disconnect()
        self.client, self._session = None, wire.TerminalSession()

    def close(self) -> None:
        self._disconnect()
        while self._unnamed:
            self._unnamed.pop().close()

    def _handle(self, message: wire.TerminalMessage) -> None:
        raise NotImplementedError

    def _on_connected(self, newcomer: wire.Attached | None) -> None:
        """The client has a channel. `newcomer` is set if it has just taken the job over."""
        raise NotImplementedError

    def _on_disconnected(self, *, deserted: bool) -> None:
        """With `deserted` the client has gone, and otherwise only the link to it."""
        raise NotImplementedError

    def _on_data(self, channel: Duplex, reader: FrameReader[_Frame], data: bytes) -> None:
        try:
            for received in reader.feed(data):
                if channel in self._unnamed:
                    self._welcome(channel, received)
                if channel is not self._channel:
                    return
                if isinstance(received, wire.Deserted):
                    self._disconnect()
                    self._on_disconnected(deserted=True)
                elif isinstance(received, wire.Segment) and (
                    got := self._session.receive(received)
                ):
                    self._handle(got)
        except Malformed:
            channel.close()
            self._on_closed(channel)

    def _welcome(self, channel: Duplex, first: _Frame) -> None:
        self._unnamed.remove(channel)
        attached = first if isinstance(first, wire.Attached) else None
        client = attached.client if attached else ""
        if client in self._dismissed:
            channel.send(frame(wire.Dismissed(self._dismissed[client])))
            channel.close()
            return
        if is_new := client != self.client:
            self.dismiss(by_another=True)
        self._disconnect()
        self.client, self._channel = client, channel
        self._session.resume(channel.send)
        self._on_connected(attached if is_new else None)

    def _on_closed(self, channel: Duplex) -> None:
        self._unnamed.discard(channel)
        if channel is self._channel:
            self._disconnect()
            self._on_disconnected(deserted=False)

    def _disconnect(self) -> None:
        self._session.detach()
        if self._channel:
            self._channel.close()
            self._channel = None
