"""The launcher's part in file staging.

It connects the runner of a job to a spool host, where the job's staged files are kept, and asks
hosts to delete the staged files that are no longer needed.
"""

import time
from collections.abc import Callable

from maxrm.launch.links import LinkChannel, RunnerLink, RunnerLinks
from maxrm.wire.messages.link import Spool
from maxrm.wire.messages.staging import ChooseKeeper, Keepers, Tidy
from maxrm.wire.messages.streams import Failed
from maxrm.wire.transport.codec import Malformed
from maxrm.wire.transport.frames import FrameReader, frame
from maxrm.wire.transport.loop import Loop

_TIDY_AFTER_S = 25 * 3600.0  # a little longer than stores keep what is unused
_BATCH_DELAY_S = 1.0


class SpoolRelay:
    def __init__(
        self, loop: Loop, links: RunnerLinks, spool_hosts: Callable[[], list[str]]
    ) -> None:
        """`spool_hosts` gives the scheduler hosts, with this one first."""
        self._loop, self._links, self._spool_hosts = loop, links, spool_hosts
        self._live: dict[str, tuple[str, ...]] = {}  # by user, not yet sent to the spool hosts
        self._used_at: dict[tuple[str, str], float] = {}  # by user and host
        self._tidy_unused()

    def accept(self, link: RunnerLink, channel: int) -> None:
        """Take a channel that a runner has opened. It reaches only its own user's spool."""
        self._used_at[link.user, link.host] = time.monotonic()
        _SpoolConnection(self._links, link, channel, self._spool_hosts())

    def set_live_spools(self, user: str, spools: tuple[str, ...]) -> None:
        """Tell the spool hosts, a moment later, which of a user's spools are still needed."""
        if not self._live:
            self._loop.call_later(_BATCH_DELAY_S, self._send_live_spools)
        self._live[user] = spools

    def _send_live_spools(self) -> None:
        while self._live:
            user, spools = self._live.popitem()
            for host in self._spool_hosts():
                self._used_at[user, host] = time.monotonic()
                self._tidy(user, host, Tidy(spools))

    def _tidy_unused(self) -> None:
        for (user, host), used_at in list(self._used_at.items()):
            if time.monotonic() - used_at > _TIDY_AFTER_S:
                del self._used_at[user, host]
                self._tidy(user, host, Tidy())
        self._loop.call_later(3600.0, self._tidy_unused)

    def _tidy(self, user: str, host: str, request: Tidy) -> None:
        channel: LinkChannel = LinkChannel(
            self._links.get_or_open(user, host), Spool(), lambda _: channel.close(), bool
        )
        channel.send(frame(request))


class _SpoolConnection:
    """Reads which spool host a runner chooses, and then passes bytes between the two."""

    def __init__(
        self, links: RunnerLinks, link: RunnerLink, channel: int, spool_hosts: list[str]
    ) -> None:
        self._links, self._spool_hosts = links, spool_hosts
        # The messages' names are frozen. "Keeper" in them means a spool host.
        self._reader: FrameReader[ChooseKeeper] = FrameReader(ChooseKeeper, most_bytes=256)
        self._runner = LinkChannel(link, channel, self._from_runner, self._runner_closed)
        self._spool: LinkChannel | None = None

    def _from_runner(self, data: bytes) -> None:
        if self._spool:
            self._spool.send(data)
            return
        try:
            for choice in self._reader.feed(data)[:1]:
                host = self._spool_hosts[choice.index % len(self._spool_hosts)]
                link = self._links.get_or_open(self._runner.link.user, host)
                self._spool = LinkChannel(link, Spool(), self._runner.send, self._spool_closed)
                self._runner.send(frame(Keepers(len(self._spool_hosts))))
        except Malformed:
            self._runner.close()

    def _runner_closed(self, _: str) -> None:
        if self._spool:
            self._spool.close()

    def _spool_closed(self, reason: str) -> None:
        # Once data has been passed on, a frame may be half sent, so no other can follow it.
        if reason and self._spool and not self._spool.has_received:
            self._runner.send(frame(Failed(reason, passing=True)))
        self._runner.close()
