"""Where the hub and each interactive supervisor listen. The folder's mode keeps others out."""

import os
import socket
from contextlib import suppress

from maxrm.runner import layout

_NAME = "streams.socket"


def listen(folder: str) -> socket.socket:
    remove(folder)
    return layout.listen(os.path.join(folder, _NAME))


def connect(folder: str) -> socket.socket:
    """Raises OSError if nobody listens."""
    if end := layout.dial(os.path.join(folder, _NAME)):
        return end
    raise ConnectionRefusedError(folder)


def remove(folder: str) -> None:
    with suppress(OSError):
        os.unlink(os.path.join(folder, _NAME))
