"""Sends requests to `on_login.py` over one SSH session. Everything here blocks."""

import json
import os
from importlib.resources import files
from typing import Any, Protocol

from maxrm.launch.clusters.access import GREETING
from maxrm.model.errors import Refused, Unavailable

_MAX_LINE_BYTES = 32 * 1024 * 1024
_MAX_SKIPPED_LINES = 10_000


class SessionStream(Protocol):
    def sendall(self, data: bytes, /) -> None: ...

    def recv(self, most: int, /) -> bytes: ...

    def recv_stderr(self, most: int, /) -> bytes: ...


class RemoteError(Exception):
    """A request failed on the cluster's file system, and the session is still good."""

    def __init__(self, reason: str, errno: int) -> None:
        super().__init__(reason)
        self.errno = errno


def source_of(module: str) -> str:
    return files("maxrm.launch.clusters").joinpath(f"{module}.py").read_text()


def as_sent(text: str) -> str:
    """A path or an argument as Latin-1, in which its bytes survive any locale."""
    return os.fsencode(text).decode("latin-1")


class LoginNodeSession:
    def __init__(
        self, stream: SessionStream, cluster: str, user: str, root: str, advice: str
    ) -> None:
        """`advice` tells the user how to let the pool in. Raises a MaxrmError."""
        self.epoch = 0
        self.folder = os.path.basename(root)
        self._stream, self._cluster, self._advice = stream, cluster, advice
        self._buffer = bytearray()
        # On the cluster this login name may belong to another user of the pool.
        if self._line_after(f"{GREETING} ".encode()).decode(errors="replace") != user:
            raise Refused(f"the account on {cluster} is not meant for {user}; {advice}")
        self._send(f"{source_of('on_login')}\nserve({root!r})")

    def call(self, request: str, *arguments: object) -> Any:
        """Raises RemoteError, or a MaxrmError if the session is over."""
        self._send([self.epoch, request, arguments])
        reply = json.loads(self._line_after(b"maxrm-reply "))
        if reply.get("ended") == "withdrawn":
            raise Refused(f"the pool may no longer use {self._cluster} for you; {self._advice}")
        if "ended" in reply:
            raise Refused(f"a newer scheduler has taken over at {self._cluster}")
        if "error" in reply:
            raise RemoteError(str(reply["error"]), int(reply["errno"]))
        return reply["result"]

    def _send(self, message: object) -> None:
        self._stream.sendall(json.dumps(message).encode() + b"\n")

    def _line_after(self, mark: bytes) -> bytes:
        """The rest of the next line that begins with `mark`. Login scripts may print others."""
        for _ in range(_MAX_SKIPPED_LINES):
            while (end := self._buffer.find(b"\n")) < 0 and len(self._buffer) < _MAX_LINE_BYTES:
                if not (data := self._stream.recv(1024 * 1024)):
                    raise self._ended()
                self._buffer += data
            if end < 0:
                break
            line = bytes(self._buffer[:end])
            del self._buffer[: end + 1]
            if line.startswith(mark):
                return line[len(mark) :]
        raise Unavailable(f"your login scripts on {self._cluster} print without end")

    def _ended(self) -> Unavailable:
        stderr = self._stream.recv_stderr(65_536).decode(errors="replace").strip().splitlines()
        detail = f": {stderr[-1][:300]}" if stderr else ""
        return Unavailable(f"the session on {self._cluster} ended{detail}")
