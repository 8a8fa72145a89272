"""Runs a job as if it were here, following it through moves, restarts and take-overs."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from copy import copy
from typing import Any

from msgspec.structs import replace

from maxrm.client.interactive.console import Console, SignalForwarder
from maxrm.client.interactive.streams import ClientStreams
from maxrm.client.jobs.launcher_channel import ChannelLost, LauncherChannel
from maxrm.model.errors import MaxrmError, Unavailable
from maxrm.model.jobs import Attempt, JobInfo, Submitted
from maxrm.model.spec import JobSpec
from maxrm.wire.messages.link import Terminal
from maxrm.wire.messages.streams import NO_SUCH_ATTEMPT
from maxrm.wire.rpc.client import RpcClient
from maxrm.wire.rpc.requests import AwaitJobs, ChangeJobs, JobPage, ListJobs, Request

_SHORT_OUTAGE_S = 3.0  # the user is not told of a shorter one
_GIVE_UP_S = 600.0  # as long as the supervisor waits for its client


def run(
    submit: Callable[[JobSpec], Submitted],
    connection: RpcClient,
    spec: JobSpec,
    *,
    stdin: int | None = 0,
    stdout: int = 1,
    stderr: int = 2,
    pty: bool | None = None,
    x11: bool = False,
) -> JobInfo:
    """Run a job now on these descriptors, and return it once it has ended.

    It gets a terminal if `pty`, or by default if stdin and stdout are terminals. In the main
    thread, signals go to the job. Whatever is raised here also cancels it.
    """
    console, signals = Console(stdin, stdout, stderr, pty), SignalForwarder()
    with ExitStack() as stack:
        display = None
        if x11:
            from maxrm.client.interactive.x11 import LocalDisplay

            display = LocalDisplay()
            stack.callback(display.close)
        stack.enter_context(signals.caught())
        stack.callback(console.restore_mode)
        streams = ClientStreams(console, signals, display)
        follower = _JobFollower(connection, console, signals, streams)
        stack.callback(follower.close)
        submitted = submit(replace(spec, interactive=console.wiring(x11)))
        try:
            for warning in submitted.warnings:
                console.notify(f"warning: {warning}")
            job = follower.follow(submitted.id)
        except BaseException:
            console.restore_mode()
            with suppress(MaxrmError):  # then the job's host ends it by itself
                _call_with_short_timeout(connection, ChangeJobs("cancel", (submitted.id,)), None)
            raise
    if failure := streams.failure:
        raise MaxrmError(f"cannot write the output of job {job.id}: {failure.strerror}")
    return job


def _call_with_short_timeout(connection: RpcClient, request: Request, reply: Any) -> Any:
    """Call on a copy of the connection, because other threads share its own timeout."""
    brief = copy(connection)
    brief.timeout_s = _SHORT_OUTAGE_S
    answer: Any = brief.call(request, reply)
    connection.master = brief.master
    return answer


def _next_attempt(job: JobInfo, after: int) -> Attempt | None:
    ran = (each for each in job.attempts if each.outcome not in ("not_started", "restore_failed"))
    return next((each for each in ran if each.number > after and each.started_at), None)


class _JobFollower:
    def __init__(
        self,
        connection: RpcClient,
        console: Console,
        signals: SignalForwarder,
        streams: ClientStreams,
    ) -> None:
        self._connection = connection
        self._console, self._signals, self._streams = console, signals, streams
        self._channel = LauncherChannel(connection)
        self._channel_used = False
        self._outage_reported = False

    def close(self) -> None:
        self._channel.close()

    def follow(self, id: str) -> JobInfo:
        relayed = seen = 0
        while True:
            job: JobInfo = self._call_with_retries(
                AwaitJobs((id,), "started", seen), list[JobInfo]
            )[0]
            if job.ended:
                return job
            if not (attempt := _next_attempt(job, relayed)):
                seen = job.attempts[-1].number
                continue
            if relayed:
                self._console.notify(f"job {id} moved to {attempt.host}")
            relayed = seen = attempt.number
            self._streams.begin_attempt()
            self._relay_attempt(id, attempt)
            self._signals.forwarding = False
            self._streams.end_attempt()

    def _relay_attempt(self, id: str, attempt: Attempt) -> None:
        """Relay until the attempt has finished, or its streams are known to be lost."""
        broke_at = time.monotonic()
        while True:
            self._dial(attempt.host, Terminal(id, attempt.number))
            dialled_at = time.monotonic()
            try:
                self._streams.relay(self._channel)
                self._outage_reported = False
                return
            except ChannelLost as error:
                trouble = error
            if self._streams.finished and trouble.reason == NO_SUCH_ATTEMPT:
                return
            if self._streams.heard_at > dialled_at:
                broke_at, self._outage_reported = time.monotonic(), False
            else:
                time.sleep(min(0.05 + time.monotonic() - broke_at, 1.0))
            away_s = time.monotonic() - broke_at
            if away_s > _SHORT_OUTAGE_S:
                self._report_outage(str(trouble))
            job = self._call_with_retries(ListJobs((id,), ended=True), JobPage).jobs[0]
            if job.ended:
                return
            is_lost = trouble.reason == NO_SUCH_ATTEMPT or away_s > _SHORT_OUTAGE_S
            if is_lost and _next_attempt(job, attempt.number):
                if not self._streams.finished:
                    self._console.notify(f"the last output on {attempt.host} may be lost")
                return
            if away_s > _GIVE_UP_S:
                raise Unavailable(f"gave up on job {id}: {trouble}")

    def _dial(self, host: str, service: Terminal) -> None:
        if self._channel_used or self._channel.master != self._connection.master:
            self._channel.close()
            self._channel = LauncherChannel(self._connection)
        self._channel_used = True
        self._channel.dial(host, service)

    def _call_with_retries(self, request: Request, reply: Any) -> Any:
        """Repeat the request while no scheduler answers. Ctrl-C works meanwhile."""
        heard_at = time.monotonic()
        while True:
            try:
                return _call_with_short_timeout(self._connection, request, reply)
            except Unavailable:
                if time.monotonic() - heard_at > _GIVE_UP_S:
                    raise
                self._report_outage("no scheduler answers")

    def _report_outage(self, trouble: str) -> None:
        self._signals.forwarding = False
        if not self._outage_reported:
            self._outage_reported = True
            self._console.notify(f"reconnecting ({trouble}); Ctrl-C gives up")
        self._console.restore_mode()
