"""A byte stream on an event loop, whose writer never waits."""

import os
from collections.abc import Callable

from maxrm.wire.loop import Loop

_READ_BYTES = 256 * 1024


class Duplex:
    """Owns its descriptors, which may be one and the same.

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
        self._loop = loop
        self._read_fd, self._write_fd = read_fd, write_fd
        self._on_data, self._on_closed = on_data, on_closed
        self._unsent = bytearray()
        self.closed = False
        os.set_blocking(read_fd, False)
        os.set_blocking(write_fd, False)
        loop.add_reader(read_fd, self._read)

    @property
    def backlog(self) -> int:
        """Bytes that the other end has not taken yet."""
        return len(self._unsent)

    def send(self, data: bytes) -> None:
        if self.closed:
            return
        waiting = bool(self._unsent)
        self._unsent += data
        if not waiting:
            self._write()

    def close(self) -> None:
        """Drops the backlog."""
        if not self.closed:
            self.closed = True
            self._unsent.clear()
            self._loop.remove_reader(self._read_fd)
            self._loop.remove_writer(self._write_fd)
            for fd in {self._read_fd, self._write_fd}:
                os.close(fd)

    def _read(self) -> None:
        try:
            data = os.read(self._read_fd, _READ_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if data:
            self._on_data(data)
        else:
            self.close()
            self._on_closed()

    def _write(self) -> None:
        try:
            del self._unsent[: os.write(self._write_fd, self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()  # reading finds the end, after the other's last words
        if self._unsent:
            self._loop.add_writer(self._write_fd, self._write)
        else:
            self._loop.remove_writer(self._write_fd)
