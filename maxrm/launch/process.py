"""The scheduler's handle on its launcher."""

import signal
import socket
import subprocess
import sys
from contextlib import suppress

from maxrm.wire.frames import FrameReader, frame
from maxrm.wire.launcher import FromLauncher, ToLauncher

_PATIENCE_S = 20.0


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
        """Readable when `receive` has something to return or to raise."""
        return self._socket.fileno()

    def send(self, messages: list[ToLauncher]) -> None:
        """The launcher reads whatever else it does; one that does not is killed.

        Never raises: a dead launcher shows in `receive`.
        """
        if not messages:
            return
        data = b"".join(map(frame, messages))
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
        """Have the deployment read again."""
        self._child.send_signal(signal.SIGHUP)

    def close(self) -> None:
        self._socket.close()
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(1)
        self._child.kill()
        self._child.wait()

    def _send_slowly(self, data: bytes) -> None:
        self._socket.settimeout(_PATIENCE_S)
        try:
            self._socket.sendall(data)
        finally:
            self._socket.settimeout(None)
