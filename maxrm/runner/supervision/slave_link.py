"""A supervisor's link to the monitor slave, which says when the owner wants the host."""

import os
import pwd
import socket
from collections.abc import Callable
from functools import cache

from maxrm.runner.channel import SocketChannel
from maxrm.wire.messages import owner
from maxrm.wire.messages.orders import StartAttempt
from maxrm.wire.messages.owner import Verdict
from maxrm.wire.transport.loop import Loop, Timer

_REDIAL_S = 0.5
_SHORT_JOB_S = 1.0  # a job that is no guest registers only for sleep and shutdown, so not at once


@cache
def uid_of(account: str) -> int:
    """An account that this host does not know runs no slave here."""
    try:
        return pwd.getpwnam(account).pw_uid if account else os.geteuid()
    except KeyError:
        return os.geteuid()


class SlaveLink:
    """Calls `on_verdict` with each verdict, and with None when the slave is silent."""

    def __init__(
        self,
        loop: Loop,
        pool_id: str,
        order: StartAttempt,
        on_verdict: Callable[[Verdict | None], object],
        ask_runner: Callable[[int], bool] | None,
    ) -> None:
        """`ask_runner(uid)` says whether an `offer` will follow; it is for user namespaces."""
        self._loop = loop
        self._pool_id = pool_id
        self._order = order
        self._on_verdict = on_verdict
        self._ask_runner = ask_runner
        self._channel: SocketChannel[Verdict] | None = None
        self._closed = False
        # A guest in a user namespace is offered its first link without asking.
        self._asked = order.launch.guest and ask_runner is not None
        delay_s = owner.HEARTBEAT_S if self._asked else 0 if order.launch.guest else _SHORT_JOB_S
        self._timer: Timer = loop.call_later(delay_s, self._dial)

    def offer(self, link: socket.socket | None, pid: int = 0) -> None:
        self._asked = False
        if self._closed or self._channel:
            if link:
                link.close()
        elif link is None:
            self._fall_silent()
        else:
            job, launch = self._order.job, self._order.launch
            self._channel = SocketChannel(self._loop, link, Verdict, self._hear, self._fall_silent)
            self._channel.send(
                owner.RegisterGuest(job, launch.name, pid, bool(launch.interactive), launch.cpus)
            )
            self._set_timer(owner.SILENT_S, self._check_silence)

    def catch_up(self) -> None:
        """Hear what was said while the supervisor was busy."""
        while self._channel and self._channel.receive():
            pass

    def say_ready(self) -> None:
        if self._channel:
            self._channel.send(owner.Ready())

    def close(self) -> None:
        self._closed = True
        self._timer.cancel()
        if self._channel:
            self._channel.close()
            self._channel = None

    def _dial(self) -> None:
        uid = uid_of(self._order.launch.pool_account)
        if self._asked:
            self._on_verdict(None)
        if self._closed:
            return
        if self._ask_runner and self._ask_runner(uid):
            self._asked = True
            self._set_timer(owner.HEARTBEAT_S, self._dial)
        else:
            self.offer(owner.connect(self._pool_id, uid))

    def _hear(self, verdict: Verdict) -> None:
        self._set_timer(owner.SILENT_S, self._check_silence)
        self._on_verdict(verdict)

    def _check_silence(self) -> None:
        if not (self._channel and self._channel.receive()) and self._channel:
            self._fall_silent()

    def _fall_silent(self) -> None:
        if self._channel:
            self._channel.close()
            self._channel = None
        self._set_timer(_REDIAL_S if self._order.launch.guest else owner.SILENT_S, self._dial)
        self._on_verdict(None)

    def _set_timer(self, delay_s: float, callback: Callable[[], object]) -> None:
        self._timer.cancel()
        self._timer = self._loop.call_later(delay_s, callback)


class RunnerRegistration:
    """Tells the slave that what the runner and its descendants use is not the owner's load."""

    def __init__(self, loop: Loop, pool_id: str) -> None:
        self._loop = loop
        self._pool_id = pool_id
        self._account: str | None = None

    def ensure(self, account: str) -> None:
        """Register now, and again whenever the slave restarts."""
        first, self._account = self._account is None, account
        if first:
            self._dial()

    def _dial(self) -> None:
        if link := owner.connect(self._pool_id, uid_of(self._account or "")):
            channel: SocketChannel[Verdict] = SocketChannel(
                self._loop, link, Verdict, lambda _: None, self._dial_later
            )
            channel.send(owner.RegisterRunner())
        else:
            self._dial_later()

    def _dial_later(self) -> None:
        self._loop.call_later(owner.HEARTBEAT_S, self._dial)
