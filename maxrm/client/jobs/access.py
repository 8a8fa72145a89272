"""Reaches into jobs that exist: it finds a running one, signals it, and opens its servers."""

import socket
from contextlib import closing, suppress

from maxrm.client.jobs.host_files import read_file
from maxrm.client.jobs.launcher_channel import LauncherChannel
from maxrm.model.errors import InvalidInput, NotAllowed, Refused, TimedOut
from maxrm.model.jobs import JobInfo
from maxrm.model.options.flag_values import parse_signal
from maxrm.model.spec import SignalTarget
from maxrm.wire.channels.blocking import ChannelBroken, Declined
from maxrm.wire.folders import tmpdir_of
from maxrm.wire.messages.link import SendSignal
from maxrm.wire.messages.streams import Got
from maxrm.wire.messages.terminal import SERVER_TOKEN
from maxrm.wire.rpc.client import RpcClient
from maxrm.wire.rpc.requests import AwaitJobs

_STARTING_S = 30.0


def check_own(job: JobInfo) -> JobInfo:
    """The job, if it is one of the caller's that has not ended, and not a whole array."""
    if job.tasks is not None:
        raise InvalidInput(f"job {job.id} is an array; name one task, as in {job.id}.1")
    if not job.folder:  # the scheduler tells that only to the job's user
        raise NotAllowed(f"job {job.id} belongs to {job.user}")
    if job.ended:
        raise Refused(f"job {job.id} has ended ({job.state})")
    return job


def once_running(connection: RpcClient, job: JobInfo) -> JobInfo:
    """Wait for a job that is starting or moving. Raises Refused for one that has no host."""
    check_own(job)
    if job.host and job.state in ("queued", "migrating"):
        request = AwaitJobs((job.id,), "settled")
        if job.state == "queued":
            request = AwaitJobs((job.id,), "started", job.attempts[-1].number - 1)
        with suppress(TimedOut):
            job = check_own(connection.call(request, list[JobInfo], _STARTING_S)[0])
    if job.state not in ("running", "suspended"):
        raise Refused(f"job {job.id} is {job.state}, not running; see 'maxrm why {job.id}'")
    return job


def signal_number(signal: int | str) -> int:
    number = parse_signal(signal) if isinstance(signal, str) else int(signal)
    if not 1 <= number <= 64:
        raise InvalidInput(f"there is no signal {number}; they go from 1 to 64")
    return number


def send_signal(connection: RpcClient, job: JobInfo, number: int, to: SignalTarget) -> None:
    attempt = job.attempts[-1]
    with closing(LauncherChannel(connection)) as channel:
        channel.dial(attempt.host, SendSignal(job.id, attempt.number, number, to))
        try:
            channel.conversation().receive(Got)
        except (ChannelBroken, Declined) as error:
            raise Refused(f"job {job.id} may not have got the signal: {error}") from None


def jupyter_token(connection: RpcClient, job: JobInfo) -> str:
    path = f"{tmpdir_of(job.id)}/{SERVER_TOKEN}"
    return read_file(connection, job.attempts[-1].host, path).decode()


def await_server(port: int) -> bool:
    """Ask JupyterLab a question, which waits until it has started. False if its job ends first."""
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as server:
        server.sendall(b"GET /api HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
        return bool(server.recv(1))
    return False
