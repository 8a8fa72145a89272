"""The runner's end of the socket on which logins reach it. `attach` is the other end."""

import fcntl
import os
import socket
from contextlib import suppress

from maxrm import __version__

# A caller sends one of these requests. They are the same in every release.
LINK, STOP, VERSION = b"L", b"S", b"V"
ACCEPTED = b"+"  # the reply to LINK and STOP; any text that follows describes a problem

_LINK_PIPE_BYTES = 1024 * 1024  # images and bulk output would wake the runner for every 64 KiB


def accept_login(listener: socket.socket) -> tuple[socket.socket, tuple[int, int] | None] | None:
    """Accept a caller. Its link's descriptors come with it, or None if it asks for a stop."""
    try:
        caller, _ = listener.accept()
    except OSError:
        return None
    fds: list[int] = []
    with suppress(OSError):
        caller.settimeout(2.0)
        request, fds, _, _ = socket.recv_fds(caller, 1, 2)
        if request == VERSION:
            caller.sendall(__version__.encode())
        elif request == STOP or (request == LINK and len(fds) == 2):
            caller.sendall(ACCEPTED)
            for fd in fds:
                os.set_inheritable(fd, False)
                with suppress(OSError):  # it may be a socket
                    fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, _LINK_PIPE_BYTES)
            return caller, (fds[0], fds[1]) if fds else None
    for fd in fds:
        os.close(fd)
    caller.close()
    return None


def send_problem(callers: list[socket.socket], problem: str) -> None:
    for caller in callers:
        with suppress(OSError):
            caller.sendall(problem.encode(errors="replace"))
