"""The X display that a job sees. It needs no cookie, since the kernel tells which user connects."""

import errno
import os
import socket

from maxrm.system.linux.unix_sockets import peer_credentials

_NUMBERS = range(200, 1200)  # clear of desktops, sshd and xvfb-run


class ForwardedDisplay:
    """An abstract socket, which X libraries try first, and which leaves no file behind."""

    def __init__(self) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.setblocking(False)
        self.name = f":{self._bind()}"
        self.socket.listen(64)

    def accept(self) -> socket.socket | None:
        """A waiting connection, if it comes from this user."""
        try:
            connection, _ = self.socket.accept()
        except OSError:
            return None
        if peer_credentials(connection).uid == os.geteuid():
            return connection
        connection.close()
        return None

    def _bind(self) -> int:
        for number in _NUMBERS:
            path = f"/tmp/.X11-unix/X{number}"
            if not os.path.lexists(path):
                try:
                    self.socket.bind(f"\0{path}")
                except OSError:
                    continue
                return number
        self.socket.close()
        raise OSError(errno.EADDRINUSE, "no X display number is free")
