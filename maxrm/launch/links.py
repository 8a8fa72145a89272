"""The launcher's links, one to each runner, and the channels that share a link."""

import logging
import time
from collections.abc import Callable
from itertools import count

from maxrm.launch.transport import LinkTransport, OpenTransport
from maxrm.model.errors import MaxrmError
from maxrm.wire.messages import link as wire
from maxrm.wire.messages.launcher import FromLauncher, LinkDown, Reported
from maxrm.wire.messages.orders import Roster
from maxrm.wire.transport.codec import Malformed
from maxrm.wire.transport.frames import FrameReader, frame
from maxrm.wire.transport.loop import Loop

log = logging.getLogger(__name__)

_OPEN_TIMEOUT_S = 120.0
_MAX_BACKLOG_BYTES = 256 * 1024 * 1024


class LinkChannel:
    """The launcher's end of a byte stream within a link.

    Given a service, it opens a new channel to that service of the runner. Given a number, it
    accepts the channel that the runner has opened. `closed` is called with the reason if the runner
    closes the channel or the link breaks, but never after `close`.
    """

    def __init__(
        self,
        link: "RunnerLink",
        service: wire.ChannelService | int,
        received: Callable[[bytes], object],
        closed: Callable[[str], object],
    ) -> None:
        self.link = link
        self.received, self.closed = received, closed
        self.has_received = False
        self._number = link.open_channel(service, self)

    def send(self, data: bytes) -> None:
        self.link.send(wire.ChannelData(self._number, data))

    def close(self, *, deserted: bool = False) -> None:
        self.link.close_channel(self._number, deserted=deserted)


class RunnerLink:
    """The connection to one user's runner on one host. It is its transport's listener.

    A link is open from the runner's first Roster until it fails. It is never reopened.
    """

    def __init__(self, user: str, host: str, links: "RunnerLinks") -> None:
        self.user, self.host = user, host
        self.open = False
        self.transport: LinkTransport | None = None
        self._links = links
        self._dropped = False
        self._greeting: wire.GreetingFinder | None = wire.GreetingFinder()
        self._reader: FrameReader[wire.FromRunner] = FrameReader(wire.FromRunner)
        self._pending: list[bytes] = []  # channel messages that wait for the link to open
        self._channels: dict[int, LinkChannel] = {}
        self._numbers = count(1)
        self._received_at = time.monotonic()
        self._pinged_at: float | None = None

    def send(self, message: wire.ToRunner) -> None:
        if self.open and self.transport:
            self.transport.send(frame(message))
        elif not self._dropped:
            self._pending.append(frame(message))

    def open_channel(self, service: wire.ChannelService | int, channel: LinkChannel) -> int:
        number = service if isinstance(service, int) else next(self._numbers)
        self._channels[number] = channel
        if not isinstance(service, int):
            self.send(wire.OpenChannel(number, service))
        return number

    def close_channel(self, number: int, *, deserted: bool = False) -> None:
        if self._channels.pop(number, None):
            self.send(wire.CloseChannel(number, deserted=deserted))

    def received(self, data: bytes) -> None:
        if self._dropped:
            return
        if self._greeting:
            if not (found := self._greeting.feed(data)):
                return
            self._greeting = None
            version, data = found
            if version != wire.VERSION:
                self.failed(
                    f"maxrm on {self.host} speaks version {version} of the link, and the "
                    f"scheduler version {wire.VERSION}; install the same release on both"
                )
                return
        self._received_at, self._pinged_at = time.monotonic(), None
        try:
            messages = self._reader.feed(data)
        except Malformed as error:
            self.failed(
                f"the runner on {self.host} cannot be understood ({error}); see that {self.user}'s "
                "login scripts leave nothing printing in the background"
            )
            return
        for message in messages:
            if not self._dropped:
                self._handle(message)

    def ended(self, stderr: str) -> None:
        chatter = self._greeting.chatter.decode(errors="replace") if self._greeting else ""
        lines = (stderr.strip() or chatter.strip()).splitlines()
        detail = f": {lines[-1][:300]}" if lines else ""
        if self.open:
            self.failed(f"{self.user}'s runner on {self.host} ended unexpectedly")
        else:
            self.failed(
                f"{self.user}'s runner did not start on {self.host}{detail}; "
                "'maxrm doctor' tests the host"
            )

    def failed(self, reason: str) -> None:
        if self._dropped:
            return
        self._dropped, self.open = True, False
        if reason:
            log.info("no link to %s@%s: %s", self.user, self.host, reason)
        if self.transport:
            self.transport.close()
        self._links.forget(self)
        self._links.report(LinkDown(self.user, self.host, reason))
        while self._channels:
            self._channels.popitem()[1].closed(reason)

    def check(self, now: float) -> None:
        """Ping a quiet runner, and drop one that is silent or does not read."""
        if not self.transport:
            return
        if not self.open:
            if now - self._received_at > _OPEN_TIMEOUT_S:
                self.failed(
                    f"{self.user}'s login on {self.host} hangs; see whether the home folder is "
                    "mounted there, and that login scripts wait for no input"
                )
        elif self.transport.backlog > _MAX_BACKLOG_BYTES:
            self.failed(f"the runner on {self.host} stopped reading")
        elif self._pinged_at is None:
            if now - self._received_at > self.transport.ping_timeout_s / 3:
                self._pinged_at = now
                self.send(wire.Ping())
        elif now - self._pinged_at > self.transport.ping_timeout_s:
            self.failed(f"{self.host} stopped answering; it may be off, asleep or cut off")

    def _handle(self, message: wire.FromRunner) -> None:
        match message:
            case wire.ChannelData():
                if channel := self._channels.get(message.channel):
                    channel.has_received = True
                    channel.received(message.data)
            case wire.Calling():
                if message.channel < 0:
                    self._links.accept_channel(self, message.channel)
            case wire.CloseChannel():
                if channel := self._channels.pop(message.channel, None):
                    channel.closed(message.reason)
            case wire.Goodbye():
                self.failed(message.reason)
            case wire.Pong():
                pass
            case _:
                if not self.open and isinstance(message, Roster) and self.transport:
                    self.open = True
                    self.transport.send(b"".join(self._pending))
                    self._pending.clear()
                self._links.report(Reported(self.user, self.host, message))


class RunnerLinks:
    """All links, by user and host."""

    def __init__(
        self,
        loop: Loop,
        open_transport: OpenTransport,
        report: Callable[[FromLauncher], None],
        accept_channel: Callable[[RunnerLink, int], None],
    ) -> None:
        """`report` sends to the scheduler. `accept_channel` takes a channel that a runner opens."""
        self._loop = loop
        self._open_transport = open_transport
        self.report = report
        self.accept_channel = accept_channel
        self._links: dict[tuple[str, str], RunnerLink] = {}
        self._check()

    def find(self, user: str, host: str) -> RunnerLink | None:
        """The link, if it is open."""
        link = self._links.get((user, host))
        return link if link and link.open else None

    def get_or_open(self, user: str, host: str) -> RunnerLink:
        """The link, which may still be opening. A failure is reported later, from the loop."""
        if link := self._links.get((user, host)):
            return link
        new = self._links[user, host] = RunnerLink(user, host, self)
        try:
            new.transport = self._open_transport(user, host, new)
        except (MaxrmError, OSError, RuntimeError) as error:  # RuntimeError if threads run out
            reason = f"cannot reach {user}@{host}: {error}"
            self._loop.call_later(0, lambda: new.failed(reason))
        return new

    def forget(self, link: RunnerLink) -> None:
        del self._links[link.user, link.host]

    def _check(self) -> None:
        now = time.monotonic()
        for link in list(self._links.values()):
            link.check(now)
        self._loop.call_later(1.0, self._check)
