"""The scheduler's handle on its launcher."""

import logging
import signal
import socket
import subprocess
import sys
from contextlib import suppress

from maxrm.wire.messages.launcher import Deliver, FromLauncher, Reported, ToLauncher
from maxrm.wire.messages.orders import AttemptEnded, StartAttempt
from maxrm.wire.transport.frames import MAX_FRAME_BYTES, FrameReader, frame

log = logging.getLogger(__name__)

_SEND_TIMEOUT_S = 20.0
_MAX_MESSAGE_BYTES = MAX_FRAME_BYTES - 1024  # the launcher wraps an order anew for its runner


def failed_start(message: ToLauncher, why: str) -> list[FromLauncher]:
    """The report that fails the job, if this message was to start one and cannot be passed on."""
    if not (isinstance(message, Deliver) and isinstance(message.order, StartAttempt)):
        return []
    # With this outcome, no other host is tried.
    ended = AttemptEnded(message.order.job, message.order.attempt, "bad_output", detail=why)
    return [Reported(message.user, message.host, ended)]


class LauncherProcess:
    """A child process that ends when this object is closed or its own process dies."""

    def __init__(self, state_dir: str, epoch: int) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 * 1024 * 1024)
        self._reader: FrameReader[FromLauncher] = FrameReader(FromLauncher)
        # The child inherits the mask, so a reload waits until it has a handler.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})
        try:
            with theirs:
                self._child = subprocess.Popen(
                    [sys.executable, "-P", "-m", "maxrm.launch", state_dir, str(epoch)],
                    stdin=theirs.fileno(),
                )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    @property
    def pid(self) -> int:
        return self._child.pid

    def fileno(self) -> int:
        """The descriptor is readable when `receive` has something to return or to raise."""
        return self._socket.fileno()

    def send(self, messages: list[ToLauncher]) -> list[FromLauncher]:
        """Send messages to the launcher, and kill it if it has stopped reading.

        This never raises, because a dead launcher shows in `receive`. A message that is too large
        is left out. If it was to start a job, the result holds a report that fails that job.
        """
        frames, failures = [], []
        for message in messages:
            if len(data := frame(message)) <= _MAX_MESSAGE_BYTES:
                frames.append(data)
            else:
                log.error("a %s of %d bytes is not sent", type(message).__name__, len(data))
                failures += failed_start(message, "it is too large to be sent to a host")
        if frames:
            self._send(b"".join(frames))
        return failures

    def _send(self, data: bytes) -> None:
        try:
            try:
                sent = self._socket.send(data, socket.MSG_DONTWAIT)
            except BlockingIOError:
                sent = 0
            if sent < len(data):
                self._send_slowly(data[sent:])
        except OSError:
            self._child.kill()

    def receive(self) -> list[FromLauncher]:
        """What has arrived, without waiting. Raises EOFError once the launcher has died."""
        try:
            data = self._socket.recv(256 * 1024, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return []
        except OSError:
            data = b""
        if not data:
            raise EOFError("the launcher ended")
        return self._reader.feed(data)

    def reload(self) -> None:
        """Make the launcher read the deployment again."""
        self._child.send_signal(signal.SIGHUP)

    def close(self) -> None:
        self._socket.close()
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(1)
        self._child.kill()
        self._child.wait()

    def _send_slowly(self, data: bytes) -> None:
        self._socket.settimeout(_SEND_TIMEOUT_S)
        try:
            self._socket.sendall(data)
        finally:
            self._socket.settimeout(None)
