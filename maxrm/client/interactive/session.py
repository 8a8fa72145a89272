"""Joins the caller's streams to an interactive job, or to a command that runs inside a job."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from maxrm.client.interactive.console import Console, SignalForwarder
from maxrm.client.interactive.follower import JobFollower, Left, call_briefly, last_ended_attempt
from maxrm.client.interactive.interrupted import Interrupted
from maxrm.client.interactive.streams import ClientStreams, Role
from maxrm.model.errors import MaxrmError, Refused
from maxrm.model.jobs import Attempt, JobInfo, Submitted
from maxrm.model.spec import JobSpec
from maxrm.wire.messages.link import Exec, Terminal
from maxrm.wire.rpc.client import RpcClient
from maxrm.wire.rpc.requests import ChangeJobs, JobPage, ListJobs

if TYPE_CHECKING:
    from maxrm.client.interactive.x11 import LocalDisplay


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
    """Run a job now on these descriptors, and return it once it has ended or is detached.

    It gets a terminal if `pty`, or by default if stdin and stdout are terminals. In the main
    thread, signals go to the job. Whatever is raised here also cancels it.
    """
    console = Console(stdin, stdout, stderr, pty)
    with ExitStack() as stack:
        display = None
        if x11:
            from maxrm.client.interactive.x11 import LocalDisplay

            display = LocalDisplay()
            stack.callback(display.close)
        streams = _open_streams(stack, console, display, Role.STARTER)
        follower = stack.enter_context(closing(JobFollower(connection, streams, Terminal)))
        submitted = submit(replace(spec, interactive=console.wiring(x11)))
        try:
            for warning in submitted.warnings:
                console.notify(f"warning: {warning}")
            job = follower.follow(submitted.id)
        except Left as left:
            console.leave_screen(str(left))
            job = connection.call(ListJobs((submitted.id,), ended=True), JobPage).jobs[0]
        except BaseException:
            console.restore_mode()
            with suppress(MaxrmError):  # then the job's host ends it by itself
                call_briefly(connection, ChangeJobs("cancel", (submitted.id,)), None)
            raise
    if failure := streams.failure:
        raise MaxrmError(f"cannot write the output of job {job.id}: {failure.strerror}")
    return job


def attach(
    connection: RpcClient, job: JobInfo, console: Console, *, leave: int | None = None
) -> JobInfo | None:
    """Join the console to an interactive job. Returns the job once it ends, or None if detached.

    A signal detaches, and so does the descriptor `leave` once it can be read.
    """
    with ExitStack() as stack:
        streams = _open_streams(stack, console, None, Role.VISITOR)
        if leave is not None:
            streams.detach_when_readable(leave)
        follower = stack.enter_context(closing(JobFollower(connection, streams, Terminal)))
        try:
            return follower.follow(job.id, last_ended_attempt(job))
        except Interrupted:
            return None
        except Left as left:
            console.leave_screen(str(left))
            return None


def execute(
    connection: RpcClient,
    job: str,
    attempt: Attempt,
    command: Sequence[str],
    console: Console,
    **more: Any,
) -> int:
    """Run a command inside an attempt, and return its exit status. `more` are fields of Exec."""
    wiring, term, id = console.wiring(x11=False), os.environ.get("TERM", ""), os.urandom(8).hex()

    def service(job: str, attempt: int) -> Exec:
        return Exec(job, attempt, id, tuple(command), wiring, term, **more)

    with ExitStack() as stack:
        streams = _open_streams(stack, console, None, Role.COMMAND)
        follower = stack.enter_context(closing(JobFollower(connection, streams, service)))
        follower.relay_attempt(job, attempt)
    if failure := streams.failure:
        raise MaxrmError(f"cannot write the command's output: {failure.strerror}")
    if streams.ending and streams.ending.status is not None:
        return streams.ending.status
    problem = (
        streams.ending.problem if streams.ending else "the job has ended, or has left its host"
    )
    raise Refused(f"the command in job {job} did not run to its end: {problem}")


def _open_streams(
    stack: ExitStack, console: Console, display: "LocalDisplay | None", role: Role
) -> ClientStreams:
    signals = SignalForwarder()
    stack.enter_context(signals.caught())
    stack.callback(console.restore_mode)
    return ClientStreams(console, signals, display, role)
