"""Messages between the client of an interactive attempt and its supervisor.

Each side numbers what it sends by byte offset, keeps it until it is acknowledged, and sends it
again on each new channel. So every message takes effect once and in order, whatever restarts in
between. Each stream has a window, which bounds what is kept.
"""

from collections import deque
from collections.abc import Callable

from msgspec import Struct

from maxrm.wire.transport.codec import Malformed, decode, encode
from maxrm.wire.transport.frames import frame

STDIN, STDOUT, STDERR, FIRST_X11 = 0, 1, 2, 3
WINDOW_BYTES = 1024 * 1024
# Files in the scratch folder of a job that serves a desktop or JupyterLab.
SERVER_SOCKET, SERVER_TOKEN = "maxrm-server.socket", "maxrm-server.token"


class _SessionMessage(Struct, frozen=True, tag=True, array_like=True, gc=False):
    pass


class Data(_SessionMessage, frozen=True):
    stream: int
    data: bytes  # empty at the end of the stream


class Taken(_SessionMessage, frozen=True):
    """This many more bytes of the stream have been written to their reader."""

    stream: int
    count: int


class Shut(_SessionMessage, frozen=True):
    """The stream's reader has gone."""

    stream: int


class DisplayOpened(_SessionMessage, frozen=True):
    """A program of the job connected to its X display; the stream runs both ways."""

    stream: int


class Resize(_SessionMessage, frozen=True):
    rows: int
    columns: int


class Signal(_SessionMessage, frozen=True):
    name: str  # numbers differ between systems


class Finished(_SessionMessage, frozen=True):
    """The attempt has no process left, and all its output was sent."""

    unread: bytes  # of the input that was Taken
    status: int | None = None  # the exit status of a command of `exec`
    problem: str = ""  # why that command has none


class Bye(_SessionMessage, frozen=True):
    """Answers Finished, and is answered by another Bye."""


class Detach(_SessionMessage, frozen=True):
    """The job is to go on without this client. Answered by Bye."""


class Connect(_SessionMessage, frozen=True):
    """Opens a stream, which runs both ways, to a server in the job. Answered by Connected."""

    stream: int
    port: int  # 0 means SERVER_SOCKET


class Connected(_SessionMessage, frozen=True):
    stream: int
    problem: str = ""


TerminalMessage = (
    Data
    | Taken
    | Shut
    | DisplayOpened
    | Resize
    | Signal
    | Finished
    | Bye
    | Detach
    | Connect
    | Connected
)


class Segment(_SessionMessage, frozen=True):
    offset: int
    heard: int  # acknowledges the other side's bytes up to here
    body: bytes = b""  # an encoded TerminalMessage, or nothing


class Deserted(_SessionMessage, frozen=True):
    """From the runner to the supervisor: the client's connection was closed."""


class Attached(_SessionMessage, frozen=True):
    """Opens each channel of a client that did not start the job. A new id begins a new session."""

    client: str
    replay: bool  # it wants all the recent output, and not only what no client has seen


class Dismissed(_SessionMessage, frozen=True):
    """The session is over, because another client has the job, or this one was away too long."""

    by_another: bool


FromSupervisor = Segment | Dismissed


class TerminalSession:
    """One side's sequence numbers and unacknowledged messages, which outlast any channel."""

    def __init__(self) -> None:
        self._unacknowledged: deque[tuple[int, bytes]] = deque()
        self._sent = self._received = self._acknowledged = 0
        self._send: Callable[[bytes], object] | None = None

    def resume(self, send: Callable[[bytes], object]) -> None:
        """Go on over a new channel. Something is always sent, to show that it works."""
        self._send = send
        for offset, body in self._unacknowledged:
            self._transmit(offset, body)
        self._transmit(self._sent, b"")

    def detach(self) -> None:
        self._send = None

    def send(self, message: TerminalMessage) -> None:
        body = encode(message)
        self._unacknowledged.append((self._sent, body))
        self._sent += len(body)
        self._transmit(self._sent - len(body), body)

    def receive(self, segment: Segment) -> TerminalMessage | None:
        """The segment's message, unless it was received before. Raises Malformed on a gap."""
        if segment.offset > self._received or segment.heard > self._sent:
            raise Malformed("these streams belong to another client")
        while self._unacknowledged and self._unacknowledged[0][0] < segment.heard:
            self._unacknowledged.popleft()
        if segment.offset < self._received or not segment.body:
            return None
        self._received += len(segment.body)
        if self._received - self._acknowledged > WINDOW_BYTES:
            self._transmit(self._sent, b"")
        message: TerminalMessage = decode(segment.body, TerminalMessage)
        return message

    def _transmit(self, offset: int, body: bytes) -> None:
        if self._send:
            self._acknowledged = self._received
            self._send(frame(Segment(offset, self._received, body)))
