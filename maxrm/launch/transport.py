"""What carries a link's bytes, and the carrier that needs no SSH."""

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
    """Called on the launcher's loop, and never from within a call to the carrier."""

    def received(self, data: bytes) -> None: ...

    def ended(self, said: str) -> None:
        """The runner's command ended, having written `said` to stderr."""

    def failed(self, reason: str) -> None:
        """The host could not be reached, or no longer can."""


class LinkTransport(Protocol):
    patience_s: float  # how long a ping may go unanswered

    @property
    def backlog(self) -> int: ...

    def send(self, data: bytes) -> None:
        """Never waits."""

    def close(self) -> None:
        """Never waits."""


OpenTransport = Callable[
    [str, str, TransportListener], LinkTransport
]  # user, host; raises MaxrmError or OSError


def runner_command(deployment: Deployment) -> list[str]:
    root = deployment.config.state_dir
    pool = [deployment.address.pool_id, root] if root else [deployment.address.pool_id]
    return [sys.executable, "-P", "-m", "maxrm.runner", *pool]


def _file_for_stderr() -> BinaryIO:
    """A full disk must not keep a runner from starting, so its last words are given up then."""
    try:
        return tempfile.TemporaryFile()
    except OSError:
        return open(os.devnull, "w+b")


class LocalTransport:
    """A runner of this account on this machine."""

    patience_s = 60.0

    def __init__(self, loop: Loop, command: list[str], listener: TransportListener) -> None:
        self._loop = loop
        self._listener = listener
        self._said = _file_for_stderr()
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._child = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=self._said,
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
        self._said.close()
        self._reap()

    def _ended(self) -> None:
        fd = self._said.fileno()
        said = os.pread(fd, 4096, max(os.fstat(fd).st_size - 4096, 0))
        self._listener.ended(said.decode(errors="replace"))

    def _reap(self) -> None:
        if self._child.poll() is None:
            self._loop.call_later(1.0, self._reap)
