"""Keeps a client's streams joined to a job through moves, restarts and take-overs."""

import time
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from typing import Any, Protocol

from maxrm.client.jobs.launcher_channel import ChannelLost, LauncherChannel
from maxrm.model.errors import Refused, TimedOut, Unavailable
from maxrm.model.jobs import Attempt, JobInfo
from maxrm.wire.messages.streams import NO_ACCESS, NO_SUCH_ATTEMPT, ClientService
from maxrm.wire.rpc.client import RpcClient
from maxrm.wire.rpc.requests import AwaitJobs, JobPage, ListJobs, Request

_SHORT_OUTAGE_S = 3.0  # the user is not told of a shorter one
_GIVE_UP_S = 600.0  # as long as the supervisor waits for its client
_POLL_S = 0.5


class Left(Exception):
    """The client has let go of a job that goes on. The message says why, unless it chose to."""


class Streams(Protocol):
    finished: bool  # the attempt has sent all that it had
    heard_at: float  # from its supervisor

    def begin_attempt(self) -> None: ...

    def relay(self, channel: LauncherChannel) -> None:
        """Relay until the attempt has finished. After ChannelLost, it gets a new channel."""

    def end_attempt(self) -> None: ...

    def while_away(self, is_long: bool) -> None:
        """Called now and then while no attempt can be reached. It may raise Left."""

    def notify(self, text: str) -> None: ...


def call_briefly(
    connection: RpcClient, request: Request, reply: Any, timeout_s: float | None = None
) -> Any:
    """Call on a copy of the connection, because other threads share its own timeout."""
    brief = copy(connection)
    brief.timeout_s = _SHORT_OUTAGE_S
    try:
        return brief.call(request, reply, timeout_s)
    finally:
        connection.master = brief.master


def _next_attempt(job: JobInfo, after: int) -> Attempt | None:
    ran = (each for each in job.attempts if each.outcome not in ("not_started", "restore_failed"))
    return next((each for each in ran if each.number > after and each.started_at), None)


def last_ended_attempt(job: JobInfo) -> int:
    return max((each.number for each in job.attempts if each.outcome), default=0)


class JobFollower:
    """`service(number)` is what to ask for on the host of the attempt with that number."""

    def __init__(
        self, connection: RpcClient, streams: Streams, service: Callable[[str, int], ClientService]
    ) -> None:
        self._connection, self._streams, self._service = connection, streams, service
        self._channel = LauncherChannel(connection)
        self._channel_used = False
        self._outage_reported = False

    def close(self) -> None:
        self._channel.close()

    def follow(self, id: str, after: int = 0) -> JobInfo:
        """Relay each attempt later than `after`, and return the job once it has ended."""
        relayed = seen = after
        while True:
            job = self._await_start(id, seen)
            if job.ended:
                return job
            if not (attempt := _next_attempt(job, relayed)):
                seen = job.attempts[-1].number
                continue
            if relayed > after:
                self._streams.notify(f"job {id} moved to {attempt.host}")
            relayed = seen = attempt.number
            self.relay_attempt(id, attempt)

    def relay_attempt(self, id: str, attempt: Attempt) -> None:
        """Relay until the attempt has finished, or its streams are known to be lost."""
        self._streams.begin_attempt()
        try:
            self._relay(id, attempt)
        except Left:
            self._streams.end_attempt()
            raise
        self._streams.end_attempt()

    def _relay(self, id: str, attempt: Attempt) -> None:
        broke_at = time.monotonic()
        while True:
            self._dial(attempt.host, self._service(id, attempt.number))
            dialled_at = time.monotonic()
            try:
                self._streams.relay(self._channel)
                self._outage_reported = False
                return
            except ChannelLost as error:
                trouble = error
            if self._streams.finished and trouble.reason == NO_SUCH_ATTEMPT:
                return
            if trouble.reason == NO_ACCESS:
                raise Refused(f"job {id}: {NO_ACCESS}")
            if self._streams.heard_at > dialled_at:
                broke_at, self._outage_reported = time.monotonic(), False
            else:
                time.sleep(min(0.05 + time.monotonic() - broke_at, 1.0))
            away_s = time.monotonic() - broke_at
            self._streams.while_away(False)
            if away_s > _SHORT_OUTAGE_S:
                self._report_outage(f"reconnecting ({trouble}); Ctrl-C gives up")
            job = self._look_up(id)
            if job.ended:
                return
            is_lost = trouble.reason == NO_SUCH_ATTEMPT or away_s > _SHORT_OUTAGE_S
            if is_lost and last_ended_attempt(job) >= attempt.number:
                if not self._streams.finished and not job.detached:
                    self._streams.notify(f"the last output on {attempt.host} may be lost")
                return
            if away_s > _GIVE_UP_S:
                raise Unavailable(f"gave up on job {id}: {trouble}")

    def _dial(self, host: str, service: ClientService) -> None:
        if self._channel_used or self._channel.master != self._connection.master:
            self._channel.close()
            self._channel = LauncherChannel(self._connection)
        self._channel_used = True
        self._channel.dial(host, service)

    def _await_start(self, id: str, after: int) -> JobInfo:
        began_at = time.monotonic()
        while True:
            with suppress(TimedOut):
                request = AwaitJobs((id,), "started", after)
                found: list[JobInfo] = self._call_with_retries(request, list[JobInfo], _POLL_S)
                return found[0]
            self._streams.while_away(False)
            if time.monotonic() - began_at > _SHORT_OUTAGE_S and not self._outage_reported:
                job = self._look_up(id)
                if job.last_checkpoint_at and not job.host:
                    self._report_outage(f"job {id} is saved, and is {job.state}: {job.reason}")

    def _look_up(self, id: str) -> JobInfo:
        page: JobPage = self._call_with_retries(ListJobs((id,), ended=True), JobPage)
        return page.jobs[0]

    def _call_with_retries(
        self, request: Request, reply: Any, timeout_s: float | None = None
    ) -> Any:
        """Repeat the request while no scheduler answers. Ctrl-C works meanwhile."""
        heard_at = time.monotonic()
        while True:
            try:
                return call_briefly(self._connection, request, reply, timeout_s)
            except Unavailable:
                if time.monotonic() - heard_at > _GIVE_UP_S:
                    raise
                self._report_outage("reconnecting (no scheduler answers); Ctrl-C gives up")

    def _report_outage(self, text: str) -> None:
        if not self._outage_reported:
            self._outage_reported = True
            self._streams.notify(text)
        self._streams.while_away(True)
