"""A byte stream on an event loop, whose writer never waits."""

import os
from collections.abc import Callable

from maxrm.wire.transport.loop import Loop

# Asking for more than 128 KiB makes malloc map fresh pages, so only bulk transfers do that.
_SMALL_READ_BYTES, _BULK_READ_BYTES = 32 * 1024, 256 * 1024


class ByteStream:
    """Owns its descriptors, which may be one and the same. A subclass takes what arrives."""

    def __init__(self, loop: Loop, read_fd: int, write_fd: int) -> None:
        self.is_open = True
        self._loop = loop
        self._read_fd, self._write_fd = read_fd, write_fd
        self._unsent = bytearray()
        self._read_bytes = _SMALL_READ_BYTES
        for fd in {read_fd, write_fd}:
            os.set_blocking(fd, False)
        loop.add_reader(read_fd, self.receive)

    @property
    def backlog(self) -> int:
        """Bytes that the other end has not taken yet."""
        return len(self._unsent)

    def queue(self, data: bytes) -> None:
        """Hold bytes for the next `flush`."""
        if self.is_open:
            self._unsent += data

    def flush(self) -> None:
        if not self._unsent:
            return
        try:
            del self._unsent[: os.write(self._write_fd, self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()  # `receive` reports it, after reading what the other end sent
        if self._unsent:
            self._loop.add_writer(self._write_fd, self.flush)
        else:
            self._loop.remove_writer(self._write_fd)

    def receive(self) -> bool:
        """Handle what has arrived. False if there was nothing."""
        if not self.is_open:
            return False
        try:
            data = self._read()
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        return self._take(data)

    def close(self) -> None:
        """Drops what cannot be written at once."""
        if self.is_open:
            self.flush()
            self.is_open = False
            self._unsent.clear()
            self._loop.remove_reader(self._read_fd)
            self._loop.remove_writer(self._write_fd)
            self._release()

    def _take(self, data: bytes) -> bool:
        """Handle bytes that have arrived. If `data` is empty, close the stream and return False."""
        raise NotImplementedError

    def _read(self) -> bytes:
        data = os.read(self._read_fd, self._read_bytes)
        self._read_bytes = _BULK_READ_BYTES if len(data) >= _SMALL_READ_BYTES else _SMALL_READ_BYTES
        return data

    def _release(self) -> None:
        for fd in {self._read_fd, self._write_fd}:
            os.close(fd)


class Duplex(ByteStream):
    """A stream with callbacks.

    `on_closed` is called from the loop, once, when the other end has gone and all that it sent
    has been read. It is not called after `close`.
    """

    def __init__(
        self,
        loop: Loop,
        read_fd: int,
        write_fd: int,
        on_data: Callable[[bytes], object],
        on_closed: Callable[[], object],
    ) -> None:
        super().__init__(loop, read_fd, write_fd)
        self._on_data, self._on_closed = on_data, on_closed

    def send(self, data: bytes) -> None:
        is_congested = bool(self._unsent)
        self.queue(data)
        if not is_congested:
            self.flush()

    def _take(self, data: bytes) -> bool:
        if data:
            self._on_data(data)
        else:
            self.close()
            self._on_closed()
        return bool(data)
