"""A supervisor's link to the monitor slave, which says when the owner wants the host."""

import os
import pwd
import socket
from collections.abc import Callable
from functools import cache

from maxrm.runner.channel import SocketChannel
from maxrm.runner.supervision.job import SupervisorContext
from maxrm.wire.messages import owner
from maxrm.wire.messages.orders import StartAttempt
from maxrm.wire.messages.owner import Verdict
from maxrm.wire.transport.loop import Loop, Timer

_RECONNECT_S = 0.5
# A job that is not a guest needs verdicts only for sleep and shutdown, so it registers this late.
_SHORT_JOB_S = 1.0


@cache
def uid_of(account: str) -> int:
    """The user id that the monitor slave runs as. For an unknown account it is the caller's."""
    try:
        return pwd.getpwnam(account).pw_uid if account else os.geteuid()
    except KeyError:
        return os.geteuid()


class SlaveLink:
    """Calls `on_verdict` with each verdict, and with None when the slave is silent."""

    def __init__(
        self,
        context: SupervisorContext,
        order: StartAttempt,
        on_verdict: Callable[[Verdict | None], object],
    ) -> None:
        """In a user namespace, it asks the runner for a link, which then arrives by `offer`."""
        self._loop = context.loop
        self._pool_id = context.pool_id
        self._can_throttle = context.cgroup.can_throttle
        self._order = order
        self._on_verdict = on_verdict
        self._ask_runner = context.ask_for_slave
        self._channel: SocketChannel[Verdict] | None = None
        self._closed = False
        # A guest in a user namespace is offered its first link without asking.
        self._asked = order.launch.guest and self._ask_runner is not None
        delay_s = owner.HEARTBEAT_S if self._asked else 0 if order.launch.guest else _SHORT_JOB_S
        self._timer: Timer = self._loop.call_later(delay_s, self._connect)

    def offer(self, link: socket.socket | None, pid: int = 0) -> None:
        self._asked = False
        if self._closed or self._channel:
            if link:
                link.close()
        elif link is None:
            self._on_silence()
        else:
            job, launch = self._order.job, self._order.launch
            self._channel = SocketChannel(
                self._loop, link, Verdict, self._on_message, self._on_silence
            )
            self._channel.send(
                owner.RegisterGuest(
                    job,
                    launch.name,
                    pid,
                    bool(launch.interactive),
                    launch.cpus,
                    all_cpus=launch.all_cpus,
                    can_throttle=launch.guest and self._can_throttle,
                )
            )
            self._set_timer(owner.SILENT_S, self._check_silence)

    def catch_up(self) -> None:
        """Handle the verdicts that arrived while the supervisor was busy."""
        while self._channel and self._channel.receive():
            pass

    def send_ready(self, *, frozen: bool = False) -> None:
        if self._channel:
            self._channel.send(owner.Ready(frozen))

    def close(self) -> None:
        self._closed = True
        self._timer.cancel()
        if self._channel:
            self._channel.close()
            self._channel = None

    def _connect(self) -> None:
        uid = uid_of(self._order.launch.pool_account)
        if self._asked:
            self._on_verdict(None)
        if self._closed:
            return
        if self._ask_runner and self._ask_runner(uid):
            self._asked = True
            self._set_timer(owner.HEARTBEAT_S, self._connect)
        else:
            self.offer(owner.connect(self._pool_id, uid))

    def _on_message(self, verdict: Verdict) -> None:
        self._set_timer(owner.SILENT_S, self._check_silence)
        self._on_verdict(verdict)

    def _check_silence(self) -> None:
        if not (self._channel and self._channel.receive()) and self._channel:
            self._on_silence()

    def _on_silence(self) -> None:
        if self._channel:
            self._channel.close()
            self._channel = None
        self._set_timer(_RECONNECT_S if self._order.launch.guest else owner.SILENT_S, self._connect)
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
            self._connect()

    def _connect(self) -> None:
        if link := owner.connect(self._pool_id, uid_of(self._account or "")):
            channel: SocketChannel[Verdict] = SocketChannel(
                self._loop, link, Verdict, lambda _: None, self._connect_later
            )
            channel.send(owner.RegisterRunner())
        else:
            self._connect_later()

    def _connect_later(self) -> None:
        self._loop.call_later(owner.HEARTBEAT_S, self._connect)
