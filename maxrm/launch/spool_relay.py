"""The launcher's part in staging: it joins hosts to keepers, and has both tidied."""

import time
from collections.abc import Callable

from maxrm.launch.links import LinkChannel, RunnerLink, RunnerLinks
from maxrm.wire.messages.link import Spool
from maxrm.wire.messages.staging import ChooseKeeper, Keepers, Tidy
from maxrm.wire.messages.streams import Failed
from maxrm.wire.transport.codec import Malformed
from maxrm.wire.transport.frames import FrameReader, frame
from maxrm.wire.transport.loop import Loop

_REVISIT_S = 25 * 3600.0  # a little longer than stores keep what is unused
_GATHERING_S = 1.0


class SpoolRelay:
    def __init__(self, loop: Loop, links: RunnerLinks, keepers: Callable[[], list[str]]) -> None:
        """`keepers` gives the scheduler hosts, this one first."""
        self._loop, self._links, self._keepers = loop, links, keepers
        self._live: dict[str, tuple[str, ...]] = {}  # by user, not yet told to the keepers
        self._used_at: dict[tuple[str, str], float] = {}  # by user and host
        self._revisit()

    def answer(self, link: RunnerLink, channel: int) -> None:
        """A runner has opened a channel. It may reach its own user's spool, and nothing else."""
        self._used_at[link.user, link.host] = time.monotonic()
        _SpoolConnection(self._links, link, channel, self._keepers())

    def keep(self, user: str, spools: tuple[str, ...]) -> None:
        if not self._live:
            self._loop.call_later(_GATHERING_S, self._tell_keepers)
        self._live[user] = spools

    def _tell_keepers(self) -> None:
        while self._live:
            user, spools = self._live.popitem()
            for host in self._keepers():
                self._used_at[user, host] = time.monotonic()
                self._tidy(user, host, Tidy(spools))

    def _revisit(self) -> None:
        for (user, host), used_at in list(self._used_at.items()):
            if time.monotonic() - used_at > _REVISIT_S:
                del self._used_at[user, host]
                self._tidy(user, host, Tidy())
        self._loop.call_later(3600.0, self._revisit)

    def _tidy(self, user: str, host: str, request: Tidy) -> None:
        tap: LinkChannel = LinkChannel(
            self._links.reach(user, host), Spool(), lambda _: tap.close(), bool
        )
        tap.send(frame(request))


class _SpoolConnection:
    def __init__(
        self, links: RunnerLinks, link: RunnerLink, channel: int, keepers: list[str]
    ) -> None:
        self._links, self._keepers = links, keepers
        self._reader: FrameReader[ChooseKeeper] = FrameReader(ChooseKeeper, most_bytes=256)
        self._caller = LinkChannel(link, channel, self._from_caller, self._caller_left)
        self._keeper: LinkChannel | None = None

    def _from_caller(self, data: bytes) -> None:
        if self._keeper:
            self._keeper.send(data)
            return
        try:
            for choice in self._reader.feed(data)[:1]:
                host = self._keepers[choice.index % len(self._keepers)]
                link = self._links.reach(self._caller.link.user, host)
                self._keeper = LinkChannel(link, Spool(), self._caller.send, self._keeper_left)
                self._caller.send(frame(Keepers(len(self._keepers))))
        except Malformed:
            self._caller.close()

    def _caller_left(self, _: str) -> None:
        if self._keeper:
            self._keeper.close()

    def _keeper_left(self, reason: str) -> None:
        if reason and self._keeper and not self._keeper.heard:  # else a frame may be half sent
            self._caller.send(frame(Failed(reason, passing=True)))
        self._caller.close()
