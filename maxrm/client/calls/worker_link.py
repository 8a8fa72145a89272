"""One connection to a running worker. It goes the way of `forward`, so no host must listen."""

import math
import os
import time
from collections.abc import Iterator

from maxrm.client.executor_call import pack, take_messages
from maxrm.client.jobs.launcher_channel import ChannelLost, LauncherChannel
from maxrm.model.jobs import JobInfo
from maxrm.wire.messages import terminal as wire
from maxrm.wire.messages.link import Ports
from maxrm.wire.rpc.client import RpcClient
from maxrm.wire.transport.frames import FrameReader

_STREAM = wire.FIRST_X11
_PIECE_BYTES = 256 * 1024
_RETRY_S = 0.02  # while the worker's Python starts


class WorkerLink:
    """Carries the messages that `executor_call.py` describes. No method waits."""

    def __init__(self, connection: RpcClient, job: JobInfo) -> None:
        self.retry_at = math.inf  # `receive` must be called then
        self.held_call: int | None = None  # the number of the worker's call, once it has told
        self.sent_call: int | None = None
        self._channel = LauncherChannel(connection)
        self._reader: FrameReader[wire.Segment] = FrameReader(wire.Segment)
        self._session = wire.TerminalSession()
        self._received, self._unsent, self._untaken = bytearray(), bytearray(), 0
        attempt = job.attempts[-1]
        self._channel.dial(attempt.host, Ports(job.id, attempt.number, os.urandom(8).hex()))
        self._session.resume(self._channel.send)
        self._session.send(wire.Connect(_STREAM, 0))

    @property
    def is_carrying(self) -> bool:
        """Whether a message is on its way, which would have to be sent again on a new link."""
        return bool(self._received or self._untaken)

    def fileno(self) -> int:
        """As with a LauncherChannel, `receive` must be the last call before a wait for it."""
        return self._channel.fileno()

    def send(self, number: int, body: bytes = b"") -> None:
        self.sent_call = number
        self._unsent += pack(number, body)
        self._send_within_window()

    def receive(self) -> Iterator[tuple[int, bytes]]:
        """Yield the messages that have arrived. Raises ChannelLost."""
        if time.monotonic() >= self.retry_at:
            self.retry_at = math.inf
            self._session.send(wire.Connect(_STREAM, 0))
        while data := self._channel.receive():
            for segment in self._reader.feed(data):
                self._handle(self._session.receive(segment))
                for number, body in take_messages(self._received):
                    self.held_call = number
                    yield number, body

    def close(self) -> None:
        self._channel.close()

    def _handle(self, message: wire.TerminalMessage | None) -> None:
        match message:
            case wire.Data(_, data) if data:
                self._received += data
                self._session.send(wire.Taken(_STREAM, len(data)))
            case wire.Taken(_, count):
                self._untaken -= count
                self._send_within_window()
            case wire.Connected(_, problem) if problem:
                self.retry_at = time.monotonic() + _RETRY_S
            case wire.Data() | wire.Finished():
                raise ChannelLost("")

    def _send_within_window(self) -> None:
        while self._unsent and self._untaken < wire.WINDOW_BYTES:
            piece = bytes(self._unsent[:_PIECE_BYTES])
            del self._unsent[:_PIECE_BYTES]
            self._untaken += len(piece)
            self._session.send(wire.Data(_STREAM, piece))
