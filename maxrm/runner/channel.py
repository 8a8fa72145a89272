"""Framed messages on descriptors that never block the loop."""

import os
import socket
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from maxrm.wire.codec import Malformed
from maxrm.wire.frames import FrameReader, frame
from maxrm.wire.loop import Callback, Loop

T = TypeVar("T")


class Channel(Generic[T]):
    """Owns two descriptors, which may be one. `on_end` is called once if the other side goes."""

    def __init__(
        self,
        loop: Loop,
        fds: tuple[int, int],
        kind: type[T] | Any,
        on_message: Callable[[T], object],
        on_end: Callback,
    ) -> None:
        self.is_open = True
        self.problem = ""
        self._loop = loop
        self._in, self._out = fds
        self._reader: FrameReader[T] = FrameReader(kind)
        self._on_message = on_message
        self._on_end = on_end
        self._unsent = bytearray()
        for fd in set(fds):
            os.set_blocking(fd, False)
        loop.add_reader(self._in, self.receive)

    def queue(self, data: bytes) -> None:
        """Hold bytes for the next `flush`."""
        self._unsent += data

    def send(self, message: object) -> None:
        self._unsent += frame(message)
        self.flush()

    def flush(self) -> None:
        if not (self._unsent and self.is_open):
            return
        try:
            del self._unsent[: os.write(self._out, self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            # The reading side tells of the end, after whatever was said before it.
            self._unsent.clear()
        if self._unsent:
            self._loop.add_writer(self._out, self.flush)
        else:
            self._loop.remove_writer(self._out)

    def receive(self) -> bool:
        """Handle what has arrived. False if there was nothing."""
        if not self.is_open:
            return False
        try:
            data = self._read()
            messages = self._reader.feed(data)
        except BlockingIOError:
            return False
        except Malformed as error:
            data, self.problem = b"", str(error)
        except OSError:
            data = b""
        if not data:
            self._on_end()
            self.close()
            return False
        for message in messages:
            if self.is_open:
                self._on_message(message)
        return True

    def close(self) -> None:
        if self.is_open:
            self.flush()
            self.is_open = False
            self._loop.remove_reader(self._in)
            self._loop.remove_writer(self._out)
            self._release()

    def _read(self) -> bytes:
        return os.read(self._in, 256 * 1024)

    def _release(self) -> None:
        for fd in {self._in, self._out}:
            os.close(fd)


class SocketChannel(Channel[T]):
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
        """Send a short message with a socket. Both are dropped if the channel is congested."""
        if self.is_open and not self._unsent:
            try:
                socket.send_fds(self._socket, [frame(message)], [enclosure.fileno()])
            except OSError:
                return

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
