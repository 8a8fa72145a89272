"""The slave's local socket. No caller can block the slave, or use up the others' connections."""

import errno
import os
import select
import socket
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from maxrm.model.errors import Unavailable
from maxrm.system.linux.unix_sockets import peer_credentials
from maxrm.wire.messages import owner
from maxrm.wire.transport.codec import Malformed
from maxrm.wire.transport.frames import FrameReader, frame

_MAX_MESSAGE_BYTES = 65_536
_MAX_LINKS_PER_USER = 2048


@dataclass(eq=False)
class LocalConnection:
    socket: socket.socket
    pid: int
    uid: int
    reader: FrameReader[owner.ToSlave] = field(
        default_factory=lambda: FrameReader(owner.ToSlave, _MAX_MESSAGE_BYTES)
    )

    def send(self, message: object) -> None:
        """Send without blocking. A caller that does not read is disconnected."""
        data = frame(message)
        with suppress(OSError):
            if self.socket.send(data, socket.MSG_NOSIGNAL) == len(data):
                return
        self.disconnect()

    def disconnect(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)


class LocalServer:
    """Call `events` when `fd` is readable."""

    def __init__(self, pool_id: str) -> None:
        self._listener = _listen(pool_id)
        self._poller = select.epoll()
        self._poller.register(self._listener, select.EPOLLIN)
        self.fd = self._poller.fileno()
        self._links: dict[int, LocalConnection] = {}
        self._counts: Counter[int] = Counter()

    def events(self) -> Iterator[tuple[LocalConnection, owner.ToSlave | None]]:
        """Yield the messages that have arrived. None means that the connection has closed."""
        for fd, _ in self._poller.poll(0):
            if (link := self._links.get(fd)) is None:
                self._accept()
                continue
            try:
                data = link.socket.recv(_MAX_MESSAGE_BYTES)
                messages = link.reader.feed(data)
            except BlockingIOError:
                continue
            except (OSError, Malformed):
                data, messages = b"", []
            for message in messages:
                yield link, message
            if not data:
                del self._links[fd]
                self._counts[link.uid] -= 1
                self._poller.unregister(fd)
                link.socket.close()
                yield link, None

    def _accept(self) -> None:
        try:
            accepted, _ = self._listener.accept()
        except OSError:
            return
        link = LocalConnection(accepted, *peer_credentials(accepted))
        if self._counts[link.uid] >= _MAX_LINKS_PER_USER:
            accepted.close()
            return
        accepted.setblocking(False)
        self._counts[link.uid] += 1
        self._links[accepted.fileno()] = link
        self._poller.register(accepted, select.EPOLLIN)


def _listen(pool_id: str) -> socket.socket:
    if running := owner.connect(pool_id, os.getuid()):
        running.close()
        raise Unavailable("this pool's monitor slave already runs on this host")
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    try:
        listener.bind(owner.socket_name(pool_id))
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        listener.bind(f"{owner.socket_name(pool_id)}.{os.urandom(6).hex()}")
    listener.listen(1024)
    return listener
