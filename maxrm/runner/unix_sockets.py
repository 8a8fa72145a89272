"""Unix sockets at paths of any length."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager


def listen(path: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    try:
        with _short_address(path) as address:
            listener.bind(address)
        listener.listen(128)
    except OSError:
        listener.close()
        raise
    return listener


def connect(path: str, timeout_s: float | None = None) -> socket.socket | None:
    """Return None if no process listens at the path."""
    link = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
    link.settimeout(timeout_s)
    try:
        with _short_address(path) as address:
            link.connect(address)
    except (ConnectionError, FileNotFoundError, BlockingIOError):
        link.close()
        return None
    return link


@contextmanager
def _short_address(path: str) -> Iterator[str]:
    """A socket's address holds 107 bytes, and a state folder's name may be longer."""
    folder = os.open(os.path.dirname(path), os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{os.path.basename(path)}"
    finally:
        os.close(folder)
