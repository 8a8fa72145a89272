"""Sorts a job's sockets into those that join its own processes and those that lead outside."""

import ipaddress
import os
import re
import select
import socket
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from enum import IntEnum
from typing import NamedTuple, Self

from maxrm.migrate.inventory import Inventory
from maxrm.system.linux import libc
from maxrm.system.linux.proc import Descriptor
from maxrm.system.linux.tcp_sockets import Address, plain_host, tcp_sockets
from maxrm.system.linux.unix_sockets import peer_credentials

_DISPLAYS = {"X11": re.compile(r"/\.X11-unix/X\d+$"), "Wayland": re.compile(r"/wayland-\d+$")}
_NAME_SERVICE = "/var/lib/sss/pipes/"  # SSSD's library connects again without telling the program
_FORWARDED = "\0forwarded"  # a viewer's or a browser's, which connects again too
_REMADE = _NAME_SERVICE, _FORWARDED
_X11_PORTS = range(6000, 6100)
_PEER_NAME = 28  # unlike getpeername, it also answers while a connection is being opened


class TcpState(IntEnum):
    ESTABLISHED, FIN_WAIT1, FIN_WAIT2, CLOSE, CLOSE_WAIT = 1, 4, 5, 7, 8
    LAST_ACK, LISTEN, CLOSING = 9, 10, 11


class TcpSocket(NamedTuple):
    descriptor: Descriptor
    socket: socket.socket  # the job's own, so it must never be made blocking or not
    state: int
    local: Address
    remote: Address | None

    @property
    def has_shut_down(self) -> bool:
        closing = (TcpState.FIN_WAIT1, TcpState.FIN_WAIT2, TcpState.CLOSING, TcpState.LAST_ACK)
        return self.state in (*closing, TcpState.CLOSE)

    @property
    def peer_has_shut_down(self) -> bool:
        return self.state in (
            TcpState.CLOSE_WAIT,
            TcpState.CLOSING,
            TcpState.LAST_ACK,
            TcpState.CLOSE,
        )


class Sockets(ExitStack):
    """A context that holds copies of the job's sockets."""

    def __init__(self, held: Inventory) -> None:
        super().__init__()
        self.listeners: list[TcpSocket] = []
        self.pairs: list[tuple[TcpSocket, TcpSocket]] = []  # both ends are the job's
        self.single: list[TcpSocket] = []  # the other end is outside, or has been closed
        self.outside_unix: dict[int, str] = {}  # the peer's name, by inode
        self._held = held
        self._unaccepted = False

    def __enter__(self) -> Self:
        ends: dict[tuple[Address, Address | None], TcpSocket] = {}
        for descriptor in self._held.one_descriptor_of_each("socket:"):
            with suppress(OSError):  # a job that runs may have closed it
                copy = self.enter_context(borrow(descriptor.pid, descriptor.fd))
                if copy.family == socket.AF_UNIX:
                    self._sort_unix(descriptor, copy)
                elif copy.proto == socket.IPPROTO_TCP and copy.type == socket.SOCK_STREAM:
                    self._sort_tcp(_describe(descriptor, copy), ends)
        self.single += ends.values()
        return self

    def connections(self) -> tuple[str, ...]:
        """The peers outside the job, which it would lose in a move."""
        peers = [end.remote for end in self.single if end.remote and not end.peer_has_shut_down]
        names = [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in peers]
        local = (name for name in self.outside_unix.values() if not name.startswith(_REMADE))
        names += (name or "another program on its host" for name in local)
        return tuple(sorted(set(names)))

    def blockers(self) -> Iterator[str]:
        systems = {
            s for s, p in _DISPLAYS.items() if any(map(p.search, self.outside_unix.values()))
        }
        has_x11 = any("/libxcb." in mapping.path for mapping in self._held.mappings)
        if has_x11 and any(end.remote and end.remote[1] in _X11_PORTS for end in self.single):
            systems.add("X11")
        for system in sorted(systems):
            yield (
                f"it is connected to a display ({system}), which cannot move with it; "
                "start it with 'maxrm run --desktop', or without its windows"
            )
        # Some libraries listen on every address of their host in case a job spans several hosts.
        # Only a job that has connected to such an address is likely to do so again.
        used = {end.local for pair in self.pairs for end in pair}
        for host, port in (listener.local for listener in self.listeners):
            if (host, port) in used and not ipaddress.ip_address(host).is_loopback:
                yield (
                    f"its processes reach each other at {host}, an address that only this host "
                    "has; have them use 127.0.0.1"
                )

    def transient_blocker(self) -> str | None:
        """A state that cannot be saved, but that a job normally leaves within moments."""
        for descriptor in self._held.one_descriptor_of_each("socket:"):
            if dict(descriptor.details()).get("scm_fds", "0") != "0":
                return "it has sent an open file through a socket, and nobody has received it"
        if self._unaccepted:
            return "a connection waits at one of its Unix sockets, and it has not accepted that"
        waiting = [end for end in self.single if not end.peer_has_shut_down]
        if waiting and {(end.remote, end.local) for end in waiting} & unowned_tcp_sockets():
            return "it has a TCP connection that its other end has not accepted, or has abandoned"
        return None

    def _sort_unix(self, descriptor: Descriptor, copy: socket.socket) -> None:
        if copy.type == socket.SOCK_DGRAM or _has_event(copy, select.POLLHUP):
            return
        if copy.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            self._unaccepted |= _has_event(copy, select.POLLIN)
        name = copy.getpeername()  # which fails unless it is connected
        pid = peer_credentials(copy).pid
        if pid <= 1:  # outside the job's namespace, or its supervisor
            inode = int(descriptor.target.removeprefix("socket:[").removesuffix("]"))
            self.outside_unix[inode] = os.fsdecode(name).replace("\0", "@")
            if pid == 1 and not name:
                self.outside_unix[inode] = _FORWARDED

    def _sort_tcp(
        self, end: TcpSocket, ends: dict[tuple[Address, Address | None], TcpSocket]
    ) -> None:
        if end.state == TcpState.LISTEN:
            self.listeners.append(end)
        elif end.state == TcpState.CLOSE:
            if _has_event(end.socket, select.POLLRDHUP):  # it was connected, and may have data
                self.single.append(end)
        elif end.remote and (other := ends.pop((end.remote, end.local), None)):
            self.pairs.append((other, end))
        else:
            ends[end.local, end.remote] = end


def borrow(pid: int, fd: int) -> socket.socket:
    copy = libc.copy_descriptor(pid, fd)
    try:
        return socket.socket(fileno=copy)
    except OSError:
        os.close(copy)
        raise


def _describe(descriptor: Descriptor, copy: socket.socket) -> TcpSocket:
    state = copy.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0]
    host, port, *_ = copy.getsockname()
    remote = None
    with suppress(OSError):
        is_ipv4 = copy.family == socket.AF_INET
        name = copy.getsockopt(socket.SOL_SOCKET, _PEER_NAME, 16 if is_ipv4 else 28)
        remote = plain_host(name[4:8] if is_ipv4 else name[8:24]), int.from_bytes(name[2:4], "big")
    return TcpSocket(descriptor, copy, state, (plain_host(host), port), remote)


def _has_event(connection: socket.socket, event: int) -> bool:
    waiting = select.poll()
    waiting.register(connection, event)
    return any(found & event for _, found in waiting.poll(0))


def unowned_tcp_sockets() -> set[tuple[Address, Address]]:
    """The local and remote address of each socket that waits to be accepted, or was closed."""
    return {(each.local, each.remote) for each in tcp_sockets() if not each.inode}
