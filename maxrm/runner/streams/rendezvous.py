"""The sockets of the hub and of each interactive supervisor, in their user's private folders."""

import os
import socket
from contextlib import suppress

from maxrm.runner import unix_sockets

_NAME = "streams.socket"


def listen(folder: str) -> socket.socket:
    remove(folder)
    return unix_sockets.listen(os.path.join(folder, _NAME))


def connect(folder: str) -> socket.socket:
    """Raises OSError if nobody listens."""
    if end := unix_sockets.connect(os.path.join(folder, _NAME)):
        return end
    raise ConnectionRefusedError(folder)


def remove(folder: str) -> None:
    with suppress(OSError):
        os.unlink(os.path.join(folder, _NAME))
