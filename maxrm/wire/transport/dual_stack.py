"""A ZeroMQ socket that reaches a name by IPv6 or by IPv4, whichever works.

ZeroMQ itself tries only the IPv6 address of a name that has both. Many networks publish such
addresses, and then do not route them or keep them behind a firewall.
"""

import os
import selectors
import socket
import time
from contextlib import ExitStack, suppress
from typing import Any

import zmq

_FIRST_TRY_S = 0.3
_TURN_S = 2.0


class DualStackSocket(zmq.Socket[bytes]):
    """It connects to one endpoint. While that fails, sending or polling changes the IP version.

    Messages that wait for the connection are dropped at such a change, as when a connection breaks.
    """

    _endpoint = ""
    _events: "zmq.Socket[bytes] | None" = None  # only if there may be two versions to choose from
    _unconnected_since: float | None = None

    def connect(self, addr: str) -> Any:
        addresses = _addresses_of(addr) if addr.startswith("tcp://") else None
        if addresses is not None and len(addresses) != 1:
            self.ipv6 = _first_to_accept(addresses) == socket.AF_INET6
            self._events = self._watch_connection()
            self._endpoint, self._unconnected_since = addr, time.monotonic()
        return super().connect(addr)

    def send(self, *arguments: Any, **options: Any) -> Any:
        self._change_version_if_stuck()
        return super().send(*arguments, **options)

    def poll(self, timeout: int | None = None, flags: int = zmq.POLLIN) -> int:
        self._change_version_if_stuck()
        return super().poll(timeout, flags)

    def close(self, linger: int | None = None) -> None:
        if self._events is not None and not self.closed:
            self.monitor(None, 0)
            self._events.close(0)
        super().close(linger)

    def _watch_connection(self) -> "zmq.Socket[bytes]":
        endpoint = f"inproc://events-{os.urandom(8).hex()}"
        self.monitor(endpoint, zmq.EVENT_CONNECTED | zmq.EVENT_DISCONNECTED)
        # Were it made by `context.socket`, `destroy` might close it first, and ZeroMQ would hang.
        events: zmq.Socket[bytes] = zmq.Socket(self.context, zmq.PAIR)
        events.connect(endpoint)
        return events

    def _change_version_if_stuck(self) -> None:
        if self._events is None:
            return
        from zmq.utils.monitor import recv_monitor_message

        now = time.monotonic()
        while self._events.poll(0):
            is_connected = recv_monitor_message(self._events)["event"] == zmq.EVENT_CONNECTED
            self._unconnected_since = None if is_connected else now
        if self._unconnected_since is not None and now - self._unconnected_since > _TURN_S:
            self.disconnect(self._endpoint)
            self.ipv6, self._unconnected_since = not self.ipv6, now
            super().connect(self._endpoint)


def _addresses_of(endpoint: str) -> dict[int, Any]:
    """The first address of each family. It is empty if the name does not resolve yet."""
    name, _, port = endpoint.removeprefix("tcp://").rpartition(":")
    with suppress(OSError):
        # Given bytes, Python does not load its codec for international names.
        found = socket.getaddrinfo(name.strip("[]").encode(), port, type=socket.SOCK_STREAM)
        return {family: address for family, *_, address in reversed(found)}
    return {}


def _first_to_accept(addresses: dict[int, Any]) -> int:
    """The family of the address that first accepts a connection, or else IPv4."""
    with ExitStack() as stack:
        waiting = stack.enter_context(selectors.DefaultSelector())
        for family, address in addresses.items():
            with suppress(OSError):
                trial = stack.enter_context(socket.socket(family))
                trial.setblocking(False)
                with suppress(BlockingIOError):
                    trial.connect(address)
                waiting.register(trial, selectors.EVENT_WRITE, trial)
        while waiting.get_map() and (ready := waiting.select(_FIRST_TRY_S)):
            for key, _ in ready:
                if not key.data.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                    return int(key.data.family)
                waiting.unregister(key.data)
    return socket.AF_INET
