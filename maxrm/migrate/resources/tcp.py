"""TCP connections, which CRIU restores as closed sockets when it has no root.

A connection between two of the job's sockets is opened again between those very sockets, and the
bytes that were on their way are sent again. A connection to the outside is reset, so that the
program sees an error and never takes it for the end of the data.
"""

import errno
import fcntl
import os
import select
import socket
import struct
import termios
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from msgspec import Struct

from maxrm.migrate.errors import CheckpointError, undoing
from maxrm.migrate.resources.sockets import Sockets, TcpSocket, borrow, unowned_tcp_sockets
from maxrm.system.linux import libc
from maxrm.system.linux.tcp_sockets import Address, plain_host

_UNREAD, _UNACKNOWLEDGED, _UNSENT = termios.FIONREAD, termios.TIOCOUTQ, 0x894B
_SIZE_LOCKS = 72  # SO_BUF_LOCK
_HOP_OPTIONS = {4: (socket.IPPROTO_IP, 2, 21), 6: (socket.IPPROTO_IPV6, 16, 73)}  # sent, least
_PORT_SHARING = (socket.SO_REUSEADDR, socket.SO_REUSEPORT)
_MAX_HOPS = 255
_ACKNOWLEDGING_S, _TIMEOUT_S = 0.1, 20.0
_SAFE_SHARE = 0.75  # of the largest buffers, which can surely be filled again


class End(Struct, array_like=True):
    pid: int
    fd: int
    host: str
    port: int
    unread: bytes
    has_shut_down: bool
    port_sharing: list[int]  # CRIU leaves these options on


class Connections(Struct):
    listeners: list[tuple[int, int]] = []  # process and descriptor
    pairs: list[tuple[End, End]] = []  # an end that a listener accepted comes first
    finished: list[End] = []  # the peer has sent all that it will
    cut: list[End] = []


def transient_blocker(sockets: Sockets) -> str | None:
    """Unsent bytes are saved by reading them and sending them again, which is not always safe."""
    for pair in sockets.pairs:
        for sender, receiver in (pair, pair[::-1]):
            if not _has_all_arrived(sender.socket, receiver.socket):
                return "one of its TCP connections is waiting to send lost bytes again"
            if unsent := _queued(sender.socket, _UNSENT):
                total = unsent + _queued(receiver.socket, _UNREAD)
                if sender.has_shut_down or total > _SAFE_SHARE * _largest_buffers():
                    return "one of its TCP connections is too full to be saved"
    return None


def save(sockets: Sockets) -> Connections:
    """The job must be stopped."""
    saved = Connections([(each.descriptor.pid, each.descriptor.fd) for each in sockets.listeners])
    ports = {listener.local[1] for listener in sockets.listeners}
    for pair in sockets.pairs:
        first, second = sorted(pair, key=lambda end: end.local[1] not in ports)
        saved.pairs.append((_save_end(first, second), _save_end(second, first)))
    for end in sockets.single:
        (saved.finished if end.peer_has_shut_down else saved.cut).append(_save_end(end, None))
    return saved


def is_local(host: str) -> bool:
    """Whether a socket can be bound to the address here."""
    try:
        _try_to_bind(plain_host(host), 0)
    except OSError as error:
        return error.errno != errno.EADDRNOTAVAIL
    return True


def require_ports_free(listening: list[Address]) -> None:
    """A listener must keep its port, or the job would reach another program at the old one."""
    for host, port in listening:
        try:
            _try_to_bind(host, port)
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise CheckpointError(
                    f"port {port}, on which the job listens, is taken on this host"
                ) from None


def _try_to_bind(host: str, port: int) -> None:
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind((host, port))


def restore(saved: Connections) -> None:
    """The job must be stopped, and have just been restored."""
    with ExitStack() as stack:
        for pid, fd in saved.listeners:
            listener = stack.enter_context(borrow(pid, fd))
            for name in _PORT_SHARING:
                stack.enter_context(_option(listener, socket.SOL_SOCKET, name, 1))
        lingering = unowned_tcp_sockets() if saved.pairs else set()
        for first, second in saved.pairs:
            addresses = (first.host, first.port), (second.host, second.port)
            if addresses in lingering or addresses[::-1] in lingering:  # the job was here before
                second.port = 0
            one, other = stack.enter_context(_bound(first)), stack.enter_context(_bound(second))
            _connect(one, other)
            _refill(one, first, other)
            _refill(other, second, one)
            _shut_down((one, first), (other, second))
        for end in (*saved.finished, *saved.cut):
            ours = stack.enter_context(_bound(end))
            with socket.socket(ours.family) as peer:
                peer.bind((ours.getsockname()[0], 0))
                peer.setblocking(False)
                _connect(ours, peer)
                _refill(ours, end, peer)
                _shut_down((ours, end))
                if end in saved.cut:
                    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def _save_end(end: TcpSocket, peer: TcpSocket | None) -> End:
    if peer and _queued(peer.socket, _UNACKNOWLEDGED):
        with undoing("the bytes that were in its TCP connection"):
            unread = _drain(end.socket, peer.socket)
            _send_all(peer.socket, end.socket, unread)
    else:
        count = _queued(end.socket, _UNREAD)
        unread = end.socket.recv(count, socket.MSG_PEEK | socket.MSG_DONTWAIT) if count else b""
    sharing = [end.socket.getsockopt(socket.SOL_SOCKET, name) for name in _PORT_SHARING]
    # When this copy of the job is killed, the socket lingers in TIME_WAIT for a minute. Without
    # this option, it would keep the job's own listener from coming back to the port.
    end.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    return End(*end.descriptor[:2], *end.local, unread, end.has_shut_down, sharing)


def _has_all_arrived(sender: socket.socket, receiver: socket.socket) -> bool:
    """Whether the receiver has all the bytes that have left the sender."""
    deadline = time.monotonic() + _ACKNOWLEDGING_S
    while _queued(sender, _UNACKNOWLEDGED) > _queued(sender, _UNSENT):
        if time.monotonic() > deadline:
            return False
        receiver.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        time.sleep(0.001)
    return True


def _drain(receiver: socket.socket, sender: socket.socket) -> bytes:
    data = bytearray()
    for _ in _until_timeout():
        is_last = not _queued(sender, _UNACKNOWLEDGED)
        while count := _queued(receiver, _UNREAD):
            data += receiver.recv(count, socket.MSG_DONTWAIT)
        if is_last:
            break
    return bytes(data)


def _refill(receiver: socket.socket, end: End, sender: socket.socket) -> None:
    if end.unread:
        _send_all(sender, receiver, end.unread)


def _send_all(sender: socket.socket, receiver: socket.socket, data: bytes) -> None:
    """Nobody reads meanwhile. A low-water mark makes the kernel enlarge the receiver's buffer."""
    rest = memoryview(data)
    with ExitStack() as stack:
        for end in (sender, receiver):
            with suppress(OSError):  # the option came with Linux 5.15
                stack.enter_context(_option(end, socket.SOL_SOCKET, _SIZE_LOCKS, 0))
        with _option(receiver, socket.SOL_SOCKET, socket.SO_RCVLOWAT, 2 * len(data)):
            pass
        for _ in _until_timeout():
            with suppress(BlockingIOError):
                rest = rest[sender.send(rest, socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL) :]
            if not rest:
                break


def _shut_down(*ends: tuple[socket.socket, End]) -> None:
    for connection, end in ends:
        if end.has_shut_down:
            connection.shutdown(socket.SHUT_WR)


@contextmanager
def _bound(end: End) -> Iterator[socket.socket]:
    """The restored socket, at its old address if this host has that, and else on loopback."""
    with borrow(end.pid, end.fd) as connection:
        _share_port(connection, [1, 1])
        flags = fcntl.fcntl(connection, fcntl.F_GETFL)
        fcntl.fcntl(connection, fcntl.F_SETFL, flags | os.O_NONBLOCK)
        libc.disconnect(connection)
        is_ipv6 = ":" in end.host and end.host != "::"
        prefix = "::ffff:" if connection.family == socket.AF_INET6 and not is_ipv6 else ""
        try:
            if end.host in ("0.0.0.0", "::"):
                raise OSError(errno.EADDRNOTAVAIL, "its connection had ended")
            connection.bind((prefix + end.host, end.port))
        except OSError:
            if not connection.getsockname()[1]:
                connection.bind(("::1" if is_ipv6 else prefix + "127.0.0.1", 0))
        yield connection
        fcntl.fcntl(connection, fcntl.F_SETFL, flags)
        _share_port(connection, end.port_sharing)


def _connect(first: socket.socket, second: socket.socket) -> None:
    """Join two bound sockets by a simultaneous open, as neither can listen.

    The first one's SYN comes too early, and the kernel answers it with a reset. The socket ignores
    that, because for now it accepts only packets with the highest hop limit, as the second sends.
    """
    level, sent, least = _HOP_OPTIONS[6 if ":" in plain_host(first.getsockname()[0]) else 4]
    with _option(first, level, least, _MAX_HOPS), _option(second, level, sent, _MAX_HOPS):
        for one, other in ((first, second), (second, first)):
            host, port = plain_host(other.getsockname()[0]), other.getsockname()[1]
            is_mapped = one.family == socket.AF_INET6 and ":" not in host
            if (code := one.connect_ex(("::ffff:" * is_mapped + host, port))) != errno.EINPROGRESS:
                _raise_unless_zero(code)
        for one in (first, second):
            waiting = select.poll()
            waiting.register(one, select.POLLOUT)
            if not waiting.poll(_TIMEOUT_S * 1000):
                _raise_unless_zero(errno.ETIMEDOUT)
            _raise_unless_zero(one.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))


def _raise_unless_zero(code: int) -> None:
    if code:
        raise OSError(code, f"its TCP connection cannot be opened again ({os.strerror(code)})")


def _share_port(connection: socket.socket, values: list[int]) -> None:
    for name, value in zip(_PORT_SHARING, values, strict=True):
        connection.setsockopt(socket.SOL_SOCKET, name, value)


@contextmanager
def _option(connection: socket.socket, level: int, name: int, value: int) -> Iterator[None]:
    before = connection.getsockopt(level, name)
    connection.setsockopt(level, name, value)
    try:
        yield
    finally:
        connection.setsockopt(level, name, before)


def _queued(connection: socket.socket, queue: int) -> int:
    count: int = struct.unpack("i", fcntl.ioctl(connection, queue, bytes(4)))[0]
    return count


def _largest_buffers() -> int:
    total = 0
    for name in ("tcp_rmem", "tcp_wmem"):
        with open(f"/proc/sys/net/ipv4/{name}") as file:
            total += int(file.read().split()[-1])
    return total


def _until_timeout() -> Iterator[None]:
    """Yield once for each turn of a polling loop, and raise TimeoutError when time is up."""
    deadline = time.monotonic() + _TIMEOUT_S
    while time.monotonic() < deadline:
        yield
        time.sleep(0.001)
    raise TimeoutError(errno.ETIMEDOUT, "the bytes in one of its TCP connections do not flow")
