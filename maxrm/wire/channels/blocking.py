"""Blocking talk on a channel, for the helpers and clients that do one thing at a time."""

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
    """The channel closed in mid-talk."""


class Declined(Refused):
    """The other end said Failed."""

    def __init__(self, failure: Failed) -> None:
        super().__init__(failure.reason)
        self.errno = failure.errno
        self.failure = failure


class BlockingChannel:
    def __init__(self, send: Callable[[bytes], object], receive: Callable[[], bytes]) -> None:
        """Both may raise Broken. `receive` waits for some bytes."""
        self._send, self._receive = send, receive
        self._reader: FrameReader[BlockingMessage] = FrameReader(BlockingMessage)
        self._heard: deque[BlockingMessage] = deque()

    @classmethod
    def on_socket(cls, end: socket.socket) -> "BlockingChannel":
        def send(data: bytes) -> None:
            try:
                end.sendall(data)
            except TimeoutError:
                raise ChannelBroken("the transfer stalled") from None
            except OSError:
                pass  # reading finds the end, after the other's last words

        def receive() -> bytes:
            try:
                if data := end.recv(2 * PIECE_BYTES):
                    return data
            except OSError:
                pass
            raise ChannelBroken("the transfer broke off")

        return cls(send, receive)

    def send(self, message: BlockingMessage) -> None:
        self._send(frame(message))

    def receive(self, kind: type[T]) -> T:
        """The next message, which must be of this kind. Raises Declined if it is Failed."""
        while not self._heard:
            self._heard.extend(self._reader.feed(self._receive()))
        message = self._heard.popleft()
        if isinstance(message, Failed):
            raise (ChannelBroken(message.reason) if message.passing else Declined(message))
        if not isinstance(message, kind):
            raise Malformed(f"{type(message).__name__} came out of turn")
        return message

    def send_stream(self, chunks: Iterable[bytes]) -> None:
        """Send bytes, no faster than the other end's `drink` takes them."""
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
        """The bytes of one `pour`, cut anywhere. Read to the end before hearing anything else."""
        while data := self.receive(Piece).data:
            self.send(Got())
            yield data
