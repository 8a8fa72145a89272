"""Input on X11, from alarms on the SYNC extension's IDLETIME counter.

The few requests are encoded here, since no X library need be installed on the host.
"""

import os
import re
import socket
import stat
import struct
from collections.abc import Iterable
from contextlib import suppress

from maxrm.monitor_slave.desktop.sensor import QUIET_MS, CannotSense, dial, read_exactly, readable

_COOKIE = b"MIT-MAGIC-COOKIE-1"
_QUERY_EXTENSION = 98
_INITIALIZE, _LIST_COUNTERS, _QUERY_COUNTER, _CREATE_ALARM = 0, 1, 5, 8
_RISING, _FALLING = 0, 1
_ALL_ALARM_VALUES = 0x3F
_ERROR, _REPLY = 0, 1


def display_number(display: str) -> str:
    found = re.fullmatch(r"(?:unix)?:(\d+)(?:\.\d+)?", display)
    if not found:
        raise CannotSense(f"the X display {display} is not on this host")
    return found[1]


def own_authorities() -> list[str]:
    return [os.environ.get("XAUTHORITY", ""), os.path.expanduser("~/.Xauthority")]


def read_cookies(path: str, number: str) -> list[bytes]:
    """The cookies for a display in an Xauthority file, this host's first."""
    data = b""
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            data = file.read(1 << 20)
    here, found, at = socket.gethostname().encode(), [], 0
    while at < len(data):
        at += 2  # the address family
        fields = []
        for _ in range(4):
            size = int.from_bytes(data[at : at + 2])
            fields.append(data[at + 2 : at + 2 + size])
            at += 2 + size
        address, display, method, cookie = fields
        if method == _COOKIE and display in (b"", number.encode()):
            found.append((address != here, cookie))
    return [cookie for _, cookie in sorted(found)[:3]]


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


class X11Sensor:
    name = "x11"

    def __init__(self, display: str, authorities: Iterable[str]) -> None:
        number = display_number(display)
        cookies = [cookie for path in authorities for cookie in read_cookies(path, number)]
        self.link, first_id = _open(number, [*cookies, b""])
        try:
            if self._extension(b"XWAYLAND"):
                raise CannotSense(f"{display} is Xwayland, which sees only some of the input")
            self._sync = self._extension(b"SYNC")
            if not self._sync:
                raise CannotSense(f"the X server {display} has no SYNC extension")
            self._call(self._sync, _INITIALIZE, bytes([3, 1, 0, 0]))
            self._counter = self._idle_counter()
            for test in (_RISING, _FALLING):
                alarm = (first_id + 1 + test, _ALL_ALARM_VALUES, self._counter)
                values = (0, 0, QUIET_MS, test, 0, 0, True)  # absolute, no delta, with events
                self._send(self._sync, _CREATE_ALARM, struct.pack("<10I", *alarm, *values))
        except BaseException:
            self.link.close()
            raise

    def wait(self, timeout_s: float) -> float:
        readable(self.link, timeout_s)
        reply = self._call(self._sync, _QUERY_COUNTER, struct.pack("<I", self._counter))
        high, low = struct.unpack_from("<iI", reply, 8)
        idle_ms: int = (high << 32) + low
        return idle_ms / 1000 if idle_ms >= QUIET_MS else 0.0

    def _extension(self, name: bytes) -> int:
        """The extension's opcode, or 0 if the server lacks it."""
        reply = self._call(_QUERY_EXTENSION, 0, struct.pack("<H2x", len(name)) + _padded(name))
        return reply[9] if reply[8] else 0

    def _idle_counter(self) -> int:
        reply, at = self._call(self._sync, _LIST_COUNTERS, b""), 32
        while at + 14 <= len(reply):
            counter, size = struct.unpack_from("<I8xH", reply, at)
            if reply[at + 14 : at + 14 + size] == b"IDLETIME":
                return int(counter)
            at += (14 + size + 3) // 4 * 4
        raise CannotSense("the X server has no IDLETIME counter")

    def _send(self, major: int, minor: int, body: bytes) -> None:
        self.link.sendall(struct.pack("<BBH", major, minor, 1 + len(body) // 4) + body)

    def _call(self, major: int, minor: int, body: bytes) -> bytes:
        """Send a request and return its reply. Events before it are older, and are dropped."""
        self._send(major, minor, body)
        while (head := read_exactly(self.link, 32))[0] != _REPLY:
            if head[0] == _ERROR:
                raise CannotSense(f"the X server refused a request, with error {head[1]}")
        return head + read_exactly(self.link, 4 * int.from_bytes(head[4:8], "little"))


def _open(number: str, cookies: list[bytes]) -> tuple[socket.socket, int]:
    """A connection, and the first resource id that it may use."""
    path = f"/tmp/.X11-unix/X{number}"
    for cookie in cookies:
        try:
            link = dial(f"\0{path}")
        except OSError:
            link = dial(path)
        method = _COOKIE if cookie else b""
        try:
            hello = struct.pack("<cxHHHH2x", b"l", 11, 0, len(method), len(cookie))
            link.sendall(hello + _padded(method) + _padded(cookie))
            accepted, words = struct.unpack("<B5xH", read_exactly(link, 8))
            setup = read_exactly(link, 4 * words)
        except BaseException:
            link.close()
            raise
        if accepted == 1:
            return link, int.from_bytes(setup[4:8], "little")
        link.close()
    raise CannotSense(f"the X server :{number} does not let this account in")
