"""Forwards a job's X11 connections to the caller's display. The cookie never leaves this host."""

import os
import re
import socket
import struct
import subprocess
from contextlib import suppress

from maxrm.model.errors import InvalidInput
from maxrm.wire.channels.terminal_flows import Bridge, Send
from maxrm.wire.messages.terminal import Data, Shut, Taken
from maxrm.wire.transport.loop import Loop

_SCHEME = b"MIT-MAGIC-COOKIE-1"


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


def with_cookie(opening: bytes, cookie: bytes) -> bytes | None:
    """Put the cookie into an X client's opening message. Returns None while that is incomplete."""
    if len(opening) < 12:
        return None
    sizes = struct.Struct(">HH" if opening[:1] == b"B" else "<HH")
    end = 12 + sum(size + -size % 4 for size in sizes.unpack_from(opening, 6))
    if len(opening) < end:
        return None
    scheme = _SCHEME if cookie else b""
    header = opening[:6] + sizes.pack(len(scheme), len(cookie)) + opening[10:12]
    return header + _padded(scheme) + _padded(cookie) + opening[end:]


class LocalDisplay:
    def __init__(self) -> None:
        """Raises InvalidInput unless DISPLAY names a server that answers."""
        self._name = os.environ.get("DISPLAY", "")
        found = re.fullmatch(r"(.*):(\d{1,4})(\.\d+)?", self._name)
        if not found:
            raise InvalidInput("X11 needs DISPLAY set; use a desktop session, or 'ssh -X'")
        self._host, self._number = found[1], int(found[2])
        self.cookie = self._find_cookie()
        try:
            # A server resets when its last client leaves, and would drop the job's first.
            self._first: socket.socket | None = self._open_socket()
        except OSError as error:
            raise InvalidInput(
                f"cannot open the display {self._name}: {error.strerror or error}; check DISPLAY"
            ) from None

    def connect(self) -> socket.socket:
        connection = self._open_socket()
        self.close()
        return connection

    def close(self) -> None:
        if self._first:
            self._first.close()
            self._first = None

    def _open_socket(self) -> socket.socket:
        if self._host not in ("", "unix") and not self._host.startswith("/"):
            connection = socket.create_connection((self._host, 6000 + self._number), 5)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return connection
        path = self._name if self._host.startswith("/") else f"/tmp/.X11-unix/X{self._number}"
        with socket.socket(socket.AF_UNIX) as connection:
            if connection.connect_ex(path):
                connection.connect(f"\0{path}")
            return connection.dup()

    def _find_cookie(self) -> bytes:
        # sshd files the cookie of a forwarded display under the local name.
        name = f"unix:{self._number}" if self._host == "localhost" else self._name
        with suppress(OSError, ValueError, subprocess.TimeoutExpired):
            listing = subprocess.run(
                ["xauth", "-i", "list", name],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=10,
            ).stdout
            for words in map(bytes.split, listing.splitlines()):
                if words[1:2] == [_SCHEME]:
                    return bytes.fromhex(words[-1].decode())
        return b""


class DisplayBridges:
    """The X connections of one attempt."""

    def __init__(self, loop: Loop, display: LocalDisplay, send: Send) -> None:
        self._loop, self._display, self._send = loop, display, send
        self._bridges: dict[int, Bridge] = {}
        self._openings: dict[int, bytes] = {}

    def open(self, stream: int) -> None:
        try:
            connection = self._display.connect()
        except OSError:
            self._send(Data(stream, b""))
            self._send(Shut(stream))
            return
        self._openings[stream] = b""
        self._bridges[stream] = Bridge(
            self._loop, connection, stream, self._send, lambda: self._bridges.pop(stream)
        )

    def handle(self, message: Data | Taken | Shut) -> None:
        stream = message.stream
        if isinstance(message, Data) and message.data and stream in self._openings:
            self._openings[stream] += message.data
            if not (opening := with_cookie(self._openings[stream], self._display.cookie)):
                return
            del self._openings[stream]
            message = Data(stream, opening)
        if bridge := self._bridges.get(stream):
            bridge.handle(message)

    def close(self) -> None:
        for bridge in list(self._bridges.values()):
            bridge.close()
