"""Framed messages on descriptors that never block the loop."""

import os
import socket
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from maxrm.wire.transport.codec import Malformed
from maxrm.wire.transport.duplex import ByteStream
from maxrm.wire.transport.frames import FrameReader, frame
from maxrm.wire.transport.loop import Callback, Loop

T = TypeVar("T")


class MessageChannel(ByteStream, Generic[T]):
    """Calls `on_end` once, if the other end closes or sends a malformed message."""

    def __init__(
        self,
        loop: Loop,
        fds: tuple[int, int],
        kind: type[T] | Any,
        on_message: Callable[[T], object],
        on_end: Callback,
    ) -> None:
        super().__init__(loop, *fds)
        self.problem = ""
        self._reader: FrameReader[T] = FrameReader(kind)
        self._on_message = on_message
        self._on_end = on_end
        self._inbox: deque[T] = deque()

    def send(self, message: object) -> None:
        self.queue(frame(message))
        self.flush()

    def receive(self) -> bool:
        """Deliver what has arrived. A handler may call this too, and the order is kept."""
        had_any = bool(self._inbox)
        self._deliver()
        return super().receive() or had_any

    def _deliver(self) -> None:
        while self._inbox:
            message = self._inbox.popleft()
            if self.is_open:
                self._on_message(message)

    def _take(self, data: bytes) -> bool:
        try:
            messages = self._reader.feed(data)
        except Malformed as error:
            data, self.problem = b"", str(error)
        if not data:
            self._on_end()
            self.close()
            return False
        self._inbox += messages
        self._deliver()
        return True


class SocketChannel(MessageChannel[T]):
    """A channel on a Unix socket, which can also carry another socket."""

    def __init__(
        self,
        loop: Loop,
        link: socket.socket,
        kind: type[T] | Any,
        on_message: Callable[[T], object],
        on_end: Callback,
    ) -> None:
        super().__init__(loop, (link.fileno(), link.fileno()), kind, on_message, on_end)
        self._socket = link
        self._enclosed: list[int] = []

    def send_enclosing(self, message: object, enclosure: socket.socket) -> None:
        """Send a message with a socket, after what is queued.

        The socket is dropped if the channel is congested.
        """
        self.queue(frame(message))
        if self.is_open:
            with suppress(OSError):
                del self._unsent[
                    : socket.send_fds(self._socket, [self._unsent], [enclosure.fileno()])
                ]
            self.flush()

    def take_enclosure(self) -> socket.socket | None:
        return socket.socket(fileno=self._enclosed.pop(0)) if self._enclosed else None

    def _read(self) -> bytes:
        data, fds, _, _ = socket.recv_fds(self._socket, 64 * 1024, 1)
        for fd in fds:
            os.set_inheritable(fd, False)
        self._enclosed += fds
        return data

    def _release(self) -> None:
        self._socket.close()
