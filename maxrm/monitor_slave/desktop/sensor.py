"""What the sensors of all desktops have in common."""

import select
import socket
from contextlib import suppress
from typing import Protocol

QUIET_MS = 500  # input with shorter pauses than this counts as going on
PATIENCE_S = 10.0


class CannotSense(Exception):
    """The desktop cannot be reached, or does not offer its idle time."""


class Sensor(Protocol):
    name: str
    link: socket.socket

    def wait(self, timeout_s: float) -> float:
        """Seconds since the last input, or 0 while it goes on.

        Returns as soon as input starts or stops, and otherwise after `timeout_s`, having made
        sure that the desktop still answers. Raises CannotSense or OSError if it does not.
        """


def dial(path: str) -> socket.socket:
    link = socket.socket(socket.AF_UNIX)
    try:
        link.settimeout(PATIENCE_S)
        link.connect(path)
    except OSError:
        link.close()
        raise
    return link


def read_exactly(link: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (part := link.recv(size - len(data))):
            raise CannotSense("the desktop closed the connection")
        data += part
    return data


def readable(link: socket.socket, timeout_s: float) -> bool:
    poller = select.poll()
    poller.register(link, select.POLLIN)
    return bool(poller.poll(1000 * timeout_s))


def interrupt(sensor: Sensor) -> None:
    """Make a `wait` in another thread raise."""
    with suppress(OSError):
        sensor.link.shutdown(socket.SHUT_RDWR)
