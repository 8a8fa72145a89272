"""Blocking messages on a channel, for the helpers and clients that do one thing at a time."""

import socket
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from maxrm.model.errors import Refused, Unavailable
from maxrm.wire.messages.streams import BlockingMessage, Failed, Got, Piece
from maxrm.wire.transport.codec import Malformed
from maxrm.wire.transport.frames import FrameReader, frame

T = TypeVar("T")

PIECE_BYTES = 512 * 1024
_PIECES_AHEAD = 8


class ChannelBroken(Unavailable):
    """The channel closed in the middle of an exchange."""


class Declined(Refused):
    """The other end sent Failed."""

    def __init__(self, failure: Failed) -> None:
        super().__init__(failure.reason)
        self.errno = failure.errno
        self.failure = failure


def socket_functions(end: socket.socket) -> tuple[Callable[[bytes], None], Callable[[], bytes]]:
    """The arguments for a BlockingChannel on a socket."""

    def send(data: bytes) -> None:
        try:
            end.sendall(data)
        except TimeoutError:
            raise ChannelBroken("the transfer stalled") from None
        except OSError:
            pass  # the reader reports it, after it has read what the other end sent

    def receive() -> bytes:
        try:
            if data := end.recv(2 * PIECE_BYTES):
                return data
        except OSError:
            pass
        raise ChannelBroken("the transfer broke off")

    return send, receive


class BlockingChannel:
    def __init__(self, send: Callable[[bytes], object], receive: Callable[[], bytes]) -> None:
        """Both functions may raise ChannelBroken. `receive` waits until some bytes have come."""
        self._send, self._receive = send, receive
        self._reader: FrameReader[BlockingMessage] = FrameReader(BlockingMessage)
        self._received: deque[BlockingMessage] = deque()

    @classmethod
    def on_socket(cls, end: socket.socket) -> "BlockingChannel":
        return cls(*socket_functions(end))

    def send(self, message: BlockingMessage) -> None:
        self._send(frame(message))

    def receive(self, kind: type[T]) -> T:
        """The next message, which must be of this kind. Raises Declined if it is Failed."""
        while not self._received:
            self._received.extend(self._reader.feed(self._receive()))
        message = self._received.popleft()
        if isinstance(message, Failed):
            raise (ChannelBroken(message.reason) if message.passing else Declined(message))
        if not isinstance(message, kind):
            raise Malformed(f"{type(message).__name__} came out of turn")
        return message

    def send_stream(self, chunks: Iterable[bytes]) -> None:
        """Send bytes, no faster than the other end's `receive_stream` takes them."""
        ahead = 0
        for chunk in chunks:
            for start in range(0, len(chunk), PIECE_BYTES):
                if ahead == _PIECES_AHEAD:
                    self.receive(Got)
                    ahead -= 1
                self.send(Piece(chunk[start : start + PIECE_BYTES]))
                ahead += 1
        self.send(Piece(b""))
        for _ in range(ahead):
            self.receive(Got)

    def receive_stream(self) -> Iterator[bytes]:
        """Yield the bytes of one `send_stream`. Read them all before receiving anything else."""
        while data := self.receive(Piece).data:
            self.send(Got())
            yield data
