"""The link between the launcher and one user's runner on one host.

The runner writes GREETING, and from then on both sides write frames. The launcher writes nothing
until it has read the greeting, so a login script can never consume or forge a message by accident.
Besides orders and reports, a link carries channels: byte streams with a number each,
whose two ends do their own flow control.
"""

import re

from msgspec import Struct

from maxrm.model.spec import Interactive, SignalTarget
from maxrm.wire.messages.orders import Image, Order, Report

VERSION = 1
GREETING = b"\n\0maxrm-runner %d\0\n" % VERSION
KEEP_SAVED_WORK = "--keep-saved-work"  # goes with a request to stop the runner

_ANY_GREETING = re.compile(rb"\n\0maxrm-runner (\d{1,9})\0\n")
_MAX_PREAMBLE_BYTES = 4096


class _LinkMessage(Struct, frozen=True, tag=True, omit_defaults=True, gc=False):
    pass


class Ordered(_LinkMessage, frozen=True):
    epoch: int
    order: Order


class Ping(_LinkMessage, frozen=True):
    """Answered by Pong."""


class Recount(_LinkMessage, frozen=True):
    """Asks the runner for a Roster."""


class Pong(_LinkMessage, frozen=True):
    pass


class Goodbye(_LinkMessage, frozen=True):
    """The runner's last message. With no `reason` it is idle, and nothing is wrong."""

    reason: str = ""


class Terminal(_LinkMessage, frozen=True):
    """The streams of an interactive attempt."""

    job: str
    attempt: int


class Exec(_LinkMessage, frozen=True):
    """The streams of a command that runs inside an attempt. The first channel starts it."""

    job: str
    attempt: int
    id: str  # chosen by the client, so that a later channel finds the same command
    command: tuple[str, ...]
    interactive: Interactive
    term: str = ""  # the caller's kind of terminal
    variables: dict[str, str] = {}  # over those of the job
    folder: str = ""  # in place of the job's
    is_step: bool = False  # it is part of the job: counted and ended with it, and waits for a thaw


class Ports(_LinkMessage, frozen=True):
    """Connections to the servers in an attempt."""

    job: str
    attempt: int
    id: str  # as in Exec


class SendSignal(_LinkMessage, frozen=True):
    """Signals an attempt, and is answered by Got or Failed."""

    job: str
    attempt: int
    number: int
    to: SignalTarget = "job"


class Files(_LinkMessage, frozen=True):
    """The service that reads the user's files by range."""


class Spool(_LinkMessage, frozen=True):
    """The user's staged files on the host."""


class ImageSource(_LinkMessage, frozen=True):
    """An `image` with no id is the one that the job is about to make. ImageMade then names it."""

    image: Image


class ImageSink(_LinkMessage, frozen=True):
    image: Image
    cap_mib: int
    sync: bool = True
    ports: tuple[int, ...] = ()  # it may listen at one of these for a direct connection


AccessService = Exec | Ports | SendSignal  # the supervisor of any attempt offers these
ChannelService = Terminal | AccessService | Files | Spool | ImageSource | ImageSink


class OpenChannel(_LinkMessage, frozen=True):
    channel: int
    service: ChannelService


class Calling(_LinkMessage, frozen=True):
    """The runner opens a channel, with a negative number, to reach the spool."""

    channel: int


class ChannelData(_LinkMessage, frozen=True):
    channel: int
    data: bytes


class CloseChannel(_LinkMessage, frozen=True):
    """Sent by either side, and not answered."""

    channel: int
    reason: str = ""
    deserted: bool = False  # the client's connection was closed, though the pool is well


ChannelMessage = OpenChannel | ChannelData | CloseChannel
ToRunner = Ordered | Ping | Recount | ChannelMessage
FromRunner = Report | Pong | Goodbye | Calling | ChannelData | CloseChannel


class GreetingFinder:
    """Skips whatever a login prints before the runner's greeting."""

    def __init__(self) -> None:
        self.chatter = b""  # the end of what came before the greeting

    def feed(self, data: bytes) -> tuple[int, bytes] | None:
        """The runner's version and the bytes after its greeting, once that is complete."""
        text = self.chatter + data
        if found := _ANY_GREETING.search(text):
            self.chatter = b""
            return int(found[1]), text[found.end() :]
        self.chatter = text[-_MAX_PREAMBLE_BYTES:]
        return None
