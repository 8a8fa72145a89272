"""Ends a runner of another release, so that the login that found it can start a new one.

A runner lives as long as its user has a job on the host, and imports some modules only when a job
needs them. After an upgrade it would mix those with the old ones that it has loaded. Its jobs do
not notice the replacement: the next runner takes over their supervisors.
"""

import os
import signal
import socket
import struct
from contextlib import suppress

from maxrm import __version__
from maxrm.runner import unix_sockets
from maxrm.runner.daemon.logins import LINK, VERSION

_TIMEOUT_S = 5.0
_CREDENTIALS = struct.Struct("iII")  # pid, uid, gid


def end_runner_of_other_release(socket_path: str) -> None:
    """Does nothing if no runner answers at the path, or if it is of this release."""
    with suppress(OSError):
        if (runner := unix_sockets.connect(socket_path)) is None:
            return
        with runner:
            runner.settimeout(_TIMEOUT_S)
            runner.sendall(VERSION)
            # Release 0.1.0 does not know this request, and closes the connection.
            if runner.recv(256) == __version__.encode():
                return
        if runner := unix_sockets.connect(socket_path):
            with runner:
                _kill(runner)


def _kill(runner: socket.socket) -> None:
    """Returns once the runner has closed the connection.

    The socket's peer credentials name the process that started the runner. Only a message from the
    runner carries its own pid, and every release replies when it is handed a link.
    """
    runner.settimeout(_TIMEOUT_S)
    runner.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        socket.send_fds(runner, [LINK], [theirs.fileno(), theirs.fileno()])
        reply, ancillary, _, _ = runner.recvmsg(1, socket.CMSG_SPACE(_CREDENTIALS.size))
        # The pid is 0 if the runner is in another PID namespace.
        if reply and ancillary and (pid := _CREDENTIALS.unpack(ancillary[0][2])[0]):
            os.kill(pid, signal.SIGKILL)
            runner.recv(1)
