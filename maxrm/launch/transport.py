"""The interface of what carries a link's bytes, and the transport to a runner on this machine."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import BinaryIO, Protocol

from maxrm.model.pools.deployment import Deployment
from maxrm.wire.transport.duplex import Duplex
from maxrm.wire.transport.loop import Loop


class TransportListener(Protocol):
    """Receives a transport's events, on the launcher's loop and never inside a call to it."""

    def received(self, data: bytes) -> None: ...

    def ended(self, stderr: str) -> None:
        """The runner's command has ended. `stderr` is the end of what it wrote there."""

    def failed(self, reason: str) -> None:
        """The host could not be reached, or no longer can."""


class LinkTransport(Protocol):
    ping_timeout_s: float  # how long a ping may go unanswered

    @property
    def address(self) -> str:
        """The name or IP at which other hosts may reach this one. Empty if it is not known."""

    @property
    def backlog(self) -> int:
        """The number of bytes that wait to be sent."""

    def send(self, data: bytes) -> None:
        """Queue the data without blocking."""

    def close(self) -> None:
        """End the connection without blocking."""


# It takes a user and a host, and raises MaxrmError or OSError.
OpenTransport = Callable[[str, str, TransportListener], LinkTransport]


def runner_command(deployment: Deployment) -> list[str]:
    root = deployment.config.state_dir
    pool = [deployment.address.pool_id, root] if root else [deployment.address.pool_id]
    return [sys.executable, "-P", "-m", "maxrm.runner", *pool]


def _file_for_stderr() -> BinaryIO:
    """A temporary file, or /dev/null on a full disk, which must not keep a runner from starting."""
    try:
        return tempfile.TemporaryFile()
    except OSError:
        return open(os.devnull, "w+b")


class LocalTransport:
    """Starts a runner as this account on this machine, and talks to it over a socket pair."""

    ping_timeout_s = 60.0
    address = ""

    def __init__(self, loop: Loop, command: list[str], listener: TransportListener) -> None:
        self._loop = loop
        self._listener = listener
        self._stderr = _file_for_stderr()
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._child = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=self._stderr,
                cwd="/",
                start_new_session=True,
            )
            fd = ours.detach()
        self._duplex = Duplex(loop, fd, fd, listener.received, self._ended)

    @property
    def backlog(self) -> int:
        return self._duplex.backlog

    def send(self, data: bytes) -> None:
        self._duplex.send(data)

    def close(self) -> None:
        self._duplex.close()
        self._stderr.close()
        self._reap()

    def _ended(self) -> None:
        fd = self._stderr.fileno()
        stderr = os.pread(fd, 4096, max(os.fstat(fd).st_size - 4096, 0))
        self._listener.ended(stderr.decode(errors="replace"))

    def _reap(self) -> None:
        if self._child.poll() is None:
            self._loop.call_later(1.0, self._reap)
