"""The supervisor's end of `forward`: it joins a client's streams to the servers in the job."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from maxrm.runner import unix_sockets
from maxrm.runner.streams.client_link import ClientLink
from maxrm.system.linux.tcp_sockets import tcp_sockets
from maxrm.wire.channels.terminal_flows import Bridge
from maxrm.wire.messages import terminal as wire
from maxrm.wire.transport.loop import Callback, Loop, Timer

_CUT_OFF_S = 60.0  # the connections wait this long for their client to come back
_CONNECT_S = 1.0
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class PortRelay(ClientLink):
    """Connections wait while `may_connect` is false, as a frozen job would leave them half open."""

    def __init__(
        self, loop: Loop, tmpdir: str, may_connect: Callable[[], bool], on_change: Callback
    ) -> None:
        super().__init__(loop)
        self.is_closed = False
        self._tmpdir, self._may_connect, self._on_change = tmpdir, may_connect, on_change
        self._waiting: list[wire.Connect] = []
        self._bridges: dict[int, Bridge] = {}
        self._timer: Timer | None = None

    @property
    def is_in_use(self) -> bool:
        return bool(self._waiting or self._bridges)

    def connect_waiting(self) -> None:
        while self._waiting and self._may_connect():
            wanted = self._waiting.pop(0)
            try:
                end = self._dial(wanted.port)
            except OSError as error:
                self.send(wire.Connected(wanted.stream, error.strerror or str(error)))
                continue
            self.send(wire.Connected(stream := wanted.stream))
            on_end = partial(self._bridges.pop, stream)
            self._bridges[stream] = Bridge(self._loop, end, stream, self.send, on_end)

    def hang_up(self) -> None:
        """End the open connections, so that their clients keep what they would send meanwhile."""
        for stream, bridge in list(self._bridges.items()):
            bridge.source.drain()
            bridge.close()
            self.send(wire.Data(stream, b""))
            self.send(wire.Shut(stream))

    def finish(self) -> None:
        """Pass on what the job wrote last, and tell the client to go on to the next attempt."""
        for bridge in list(self._bridges.values()):
            bridge.source.drain()
        self.send(wire.Finished(b""))
        self.close()

    def close(self) -> None:
        super().close()
        self.is_closed = True
        self._waiting.clear()
        if self._timer:
            self._timer.cancel()
        for bridge in list(self._bridges.values()):
            bridge.close()

    def _dial(self, port: int) -> socket.socket:
        if not port:
            if end := unix_sockets.connect(f"{self._tmpdir}/{wire.SERVER_SOCKET}", _CONNECT_S):
                return end
            raise OSError("its server is not ready")
        # Another user's server on that port must not pass for the job's.
        for each in tcp_sockets():
            if each.is_listening and (each.local[1], each.uid) == (port, os.geteuid()):
                host = _LOOPBACK.get(each.local[0], each.local[0])
                end = socket.create_connection((host, port), _CONNECT_S)
                with suppress(OSError):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                return end
        raise OSError(f"nothing of yours listens on port {port} there")

    def _handle(self, message: wire.TerminalMessage) -> None:
        match message:
            case wire.Data() | wire.Taken() | wire.Shut() if message.stream in self._bridges:
                self._bridges[message.stream].handle(message)
            case wire.Connect():
                self._waiting.append(message)
                self._on_change()
                self.connect_waiting()
            case wire.Detach():
                self.send(wire.Bye())
                self.close()

    def _on_connected(self, newcomer: wire.Attached | None) -> None:
        if self._timer:
            self._timer.cancel()

    def _on_disconnected(self, *, deserted: bool) -> None:
        self._timer = self._loop.call_later(0 if deserted else _CUT_OFF_S, self.close)
