"""Moves bytes between descriptors and the streams of a terminal session, within their windows."""

import os
import select
import socket
import stat
from collections.abc import Callable
from contextlib import suppress

from maxrm.wire.messages.terminal import WINDOW_BYTES, Data, Shut, Taken, TerminalMessage
from maxrm.wire.transport.loop import Loop

Send = Callable[[TerminalMessage], object]

_READ_BYTES = 256 * 1024


class Source:
    """Reads a descriptor, which it does not own, into a stream."""

    def __init__(
        self, loop: Loop, fd: int, stream: int, send: Send, on_end: Callable[[], object] = bool
    ) -> None:
        """`on_end` is called when the descriptor has ended, or the stream's reader has gone."""
        self._loop, self._fd, self._stream = loop, fd, stream
        self._send, self._on_end = send, on_end
        self._untaken = 0
        self.ended = False
        loop.add_reader(fd, self._read)

    def taken(self, count: int) -> None:
        self._untaken -= count
        if not self.ended and self._untaken < WINDOW_BYTES:
            self._loop.add_reader(self._fd, self._read)

    def reopen_window(self) -> None:
        """Forget what a reader that has gone had yet to take."""
        self.taken(self._untaken)

    def drain(self) -> None:
        """Send what a non-blocking descriptor holds now, whatever the window."""
        # The bound is for a writer outside the job, which could go on for ever.
        while not self.ended and self._untaken < 4 * WINDOW_BYTES and self._read():
            pass

    def stop(self) -> None:
        if not self.ended:
            self.ended = True
            self._loop.remove_reader(self._fd)
            self._on_end()

    def _read(self) -> bool:
        try:
            data = os.read(self._fd, _READ_BYTES)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        self._untaken += len(data)
        self._send(Data(self._stream, data))
        if not data:
            self.stop()
        elif self._untaken >= WINDOW_BYTES:
            self._loop.remove_reader(self._fd)
        return bool(data)


class Sink:
    """Writes a stream to a descriptor, which it does not own, and which may be a blocking one."""

    def __init__(
        self, loop: Loop, fd: int, stream: int, send: Send, on_end: Callable[[], object] = bool
    ) -> None:
        """`on_end` is called when the whole stream is written, or the descriptor has failed."""
        self._loop, self._fd, self._stream = loop, fd, stream
        self._send, self._on_end = send, on_end
        self._pending = bytearray()
        self._ending = False
        self.ended = False
        self.error: OSError | None = None
        self._writable: select.poll | None = None
        # A descriptor shared with other programs must stay blocking. A small write still does
        # not wait, once poll has allowed it.
        if os.get_blocking(fd) and not stat.S_ISREG(os.fstat(fd).st_mode):
            self._writable = select.poll()
            self._writable.register(fd, select.POLLOUT)

    @property
    def idle(self) -> bool:
        return not self._pending

    def put(self, data: bytes) -> None:
        """Empty `data` ends the stream."""
        if not self.ended:
            self._pending += data
            self._ending = not data
            self._flush()

    def stop(self) -> None:
        if not self.ended:
            self.ended = True
            self._pending.clear()
            self._loop.remove_writer(self._fd)
            self._on_end()

    def _flush(self) -> None:
        before = len(self._pending)
        try:
            self._write()
        except BlockingIOError:
            pass
        except OSError as error:
            self.error = error
            self._send(Shut(self._stream))
            self.stop()
            return
        if count := before - len(self._pending):
            self._send(Taken(self._stream, count))
        if self._pending:
            self._loop.add_writer(self._fd, self._flush)
        elif self._ending:
            self.stop()
        else:
            self._loop.remove_writer(self._fd)

    def _write(self) -> None:
        pending = self._pending
        while pending and (not self._writable or self._writable.poll(0)):
            part = pending[: select.PIPE_BUF] if self._writable else pending
            del pending[: os.write(self._fd, part)]


class Bridge:
    """Joins a socket, which it owns, to a stream in both directions."""

    def __init__(
        self, loop: Loop, end: socket.socket, stream: int, send: Send, on_end: Callable[[], object]
    ) -> None:
        end.setblocking(False)
        self._socket = end
        self._on_end = on_end
        self.source = Source(loop, end.fileno(), stream, send, self._close_if_ended)
        self.sink = Sink(loop, end.fileno(), stream, send, self._close_if_ended)

    def handle(self, message: Data | Taken | Shut) -> None:
        if isinstance(message, Data):
            self.sink.put(message.data)
        elif isinstance(message, Taken):
            self.source.taken(message.count)
        else:
            self.source.stop()

    def close(self) -> None:
        self.source.stop()
        self.sink.stop()

    def _close_if_ended(self) -> None:
        if self.sink.ended:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_WR)
            if self.source.ended:
                self._socket.close()
                self._on_end()
