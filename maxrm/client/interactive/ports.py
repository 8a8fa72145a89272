"""The client's end of `forward`: it joins local connections to streams of each attempt."""

import logging
import os
import socket
import threading
import time
from contextlib import suppress
from functools import partial
from itertools import count

from maxrm.client.interactive.follower import Left
from maxrm.client.jobs.launcher_channel import KEEPALIVE_S, ChannelLost, LauncherChannel
from maxrm.model.errors import InvalidInput
from maxrm.system.linux.tcp_sockets import tcp_sockets
from maxrm.wire.channels.terminal_flows import Bridge
from maxrm.wire.messages import terminal as wire
from maxrm.wire.transport.frames import FrameReader
from maxrm.wire.transport.loop import Loop

log = logging.getLogger(__name__)
log.addHandler(logging.NullHandler())

_RETRY_S = 0.1  # while the server of a desktop or of JupyterLab starts
_NOTICE_S = 10.0
_GOODBYE_S = 0.5


def listen(local: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", local), backlog=1024)
    except OSError as error:
        raise InvalidInput(
            f"cannot listen on port {local} here ({os.strerror(error.errno or 0)}); choose another"
        ) from None


class LocalPorts:
    """A connection is not read until the job has it, so one that is made during a move only waits.

    `port` 0 is the server of a desktop or of JupyterLab, which is waited for while it starts.
    """

    def __init__(self, listener: socket.socket, port: int) -> None:
        self.finished = False
        self.heard_at = 0.0
        self.session_id = ""
        self.cut_connections = 0  # how many were ended from the job's side
        self.local_port: int = listener.getsockname()[1] if listener.family == socket.AF_INET else 0
        self._listener, self._port = listener, port
        self._loop = Loop()
        self._session = wire.TerminalSession()
        self._numbers = count(wire.FIRST_X11)
        self._waiting: dict[int, socket.socket] = {}
        self._bridges: dict[int, Bridge] = {}
        self._stopping = threading.Event()
        self._stop_by: float | None = None
        self._noticed_at = -_NOTICE_S
        listener.setblocking(False)
        self._loop.add_reader(listener.fileno(), self._accept)

    def stop(self) -> None:
        """Any thread may call this."""
        self._stopping.set()

    def close(self) -> None:
        self._listener.close()
        for end in self._waiting.values():
            end.close()
        self._close_bridges()

    def notify(self, text: str) -> None:
        log.warning("%s", text)

    def begin_attempt(self) -> None:
        self._session, self.session_id = wire.TerminalSession(), os.urandom(8).hex()
        self.finished = False
        for stream in self._waiting:
            self._ask(stream)

    def relay(self, channel: LauncherChannel) -> None:
        reader = FrameReader[wire.FromSupervisor](wire.FromSupervisor)
        self._session.resume(channel.send)
        self._loop.add_reader(channel.fileno(), lambda: None)
        try:
            while not self.finished:
                if data := channel.receive():
                    self.heard_at = time.monotonic()
                    for segment in reader.feed(data):
                        if isinstance(segment, wire.Dismissed):  # this machine was away for long
                            self._close_bridges()
                            self.begin_attempt()
                            raise ChannelLost("")
                        if message := self._session.receive(segment):
                            self._handle(message)
                self._leave_if_stopped()
                self._loop.run_once(0 if data else KEEPALIVE_S)
        finally:
            self._loop.remove_reader(channel.fileno())
            self._session.detach()

    def end_attempt(self) -> None:
        """Write out what has arrived, as far as its readers take it soon, and close."""
        deadline = time.monotonic() + _GOODBYE_S
        while time.monotonic() < deadline and not all(b.sink.idle for b in self._bridges.values()):
            self._loop.run_once(0.05)
        self._close_bridges()

    def while_away(self, is_long: bool) -> None:
        if self._stopping.is_set():
            raise Left

    def _leave_if_stopped(self) -> None:
        if self._stopping.is_set() and self._stop_by is None:
            self._stop_by = time.monotonic() + _GOODBYE_S
            self._send(wire.Detach())
        if self._stop_by and time.monotonic() > self._stop_by:
            raise Left

    def _send(self, message: wire.TerminalMessage) -> None:
        self._session.send(message)

    def _accept(self) -> None:
        with suppress(OSError):
            end, peer = self._listener.accept()
            if end.family == socket.AF_INET and not _is_own(peer, end.getsockname()):
                end.close()
                return
            self._waiting[stream := next(self._numbers)] = end
            self._ask(stream)
            if end.family == socket.AF_INET:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _ask(self, stream: int, session_id: str | None = None) -> None:
        if session_id in (None, self.session_id):
            self._send(wire.Connect(stream, self._port))

    def _handle(self, message: wire.TerminalMessage) -> None:
        match message:
            case wire.Data() | wire.Taken() | wire.Shut() if message.stream in self._bridges:
                bridge = self._bridges[message.stream]
                if message == wire.Data(message.stream, b"") and not bridge.source.ended:
                    self.cut_connections += 1
                bridge.handle(message)
            case wire.Connected(stream, problem) if problem and not self._port:
                self._loop.call_later(_RETRY_S, partial(self._ask, stream, self.session_id))
            case wire.Connected(stream, problem) if problem:
                self._waiting.pop(stream).close()
                if time.monotonic() - self._noticed_at > _NOTICE_S:
                    self._noticed_at = time.monotonic()
                    self.notify(f"a connection to the job failed: {problem}")
            case wire.Connected(stream):
                end, on_end = self._waiting.pop(stream), partial(self._bridges.pop, stream)
                self._bridges[stream] = Bridge(self._loop, end, stream, self._send, on_end)
            case wire.Finished():
                self.finished = True
            case wire.Bye():
                raise Left

    def _close_bridges(self) -> None:
        for bridge in list(self._bridges.values()):
            self.cut_connections += 1
            bridge.close()


def _is_own(peer: tuple[str, int], local: tuple[str, int]) -> bool:
    """Whether the other end of a connection on this machine is a program of this user."""
    ends = (each for each in tcp_sockets() if (each.local, each.remote) == (peer, local))
    return any(each.inode and each.uid == os.geteuid() for each in ends)
