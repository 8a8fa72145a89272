"""Unix sockets in state folders, whose paths may be too long for a socket's address."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_NAME = "streams.socket"


@contextmanager
def _address(folder: str) -> Iterator[str]:
    path = os.path.join(folder, _NAME)
    if len(os.fsencode(path)) < 100:
        yield path
        return
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{fd}/{_NAME}"
    finally:
        os.close(fd)


def listen(folder: str) -> socket.socket:
    """A non-blocking listener. The folder's mode is what keeps others out."""
    remove(folder)
    with socket.socket(socket.AF_UNIX) as listener, _address(folder) as address:
        listener.bind(address)
        listener.listen(128)
        listener.setblocking(False)
        return listener.dup()


def connect(folder: str) -> socket.socket:
    """A non-blocking connection. Raises OSError at once if nobody listens."""
    with socket.socket(socket.AF_UNIX) as end, _address(folder) as address:
        end.setblocking(False)
        end.connect(address)
        return end.dup()


def remove(folder: str) -> None:
    with suppress(OSError):
        os.unlink(os.path.join(folder, _NAME))
