"""Asks a pool's schedulers a question, once, for those who must act if none answers."""

import os
import time
from collections.abc import Iterator
from typing import TypeVar

import zmq

from maxrm.model.pools.deployment import SCHEDULER_PORT, Membership
from maxrm.model.status import PoolStatus
from maxrm.wire.rpc.requests import (
    PROTOCOL,
    Answer,
    GetStatus,
    JobPage,
    ListJobs,
    Question,
    Request,
)
from maxrm.wire.transport.codec import decode, encode
from maxrm.wire.transport.sockets import Context, client_socket

T = TypeVar("T")

_ACTIVE = ("running", "suspended", "migrating")


def ask_status(membership: Membership, timeout_s: float) -> PoolStatus | None:
    """The master's answer, or None if none came in time."""
    return _ask(membership, GetStatus(), PoolStatus, timeout_s)


def why_nobody_leads(membership: Membership) -> str:
    """What a scheduler that is not the master says; empty if none is heard."""
    answers = _answers(membership, GetStatus(), 2.0)
    return next((a.body.decode(errors="replace") for a in answers if a.status == "spare"), "")


def running_jobs(membership: Membership) -> list[tuple[str, str]]:
    """The user and host of each, as far as a scheduler tells."""
    found: list[tuple[str, str]] = []
    after: tuple[int, int] | None = (0, -1)
    while after and (page := _ask(membership, ListJobs(after=after), JobPage, 3.0)):
        found += [(job.user, job.host) for job in page.jobs if job.host and job.state in _ACTIVE]
        after = page.next
    return found


def _ask(membership: Membership, request: Request, reply: type[T], timeout_s: float) -> T | None:
    answers = _answers(membership, request, timeout_s)
    return next((decode(a.body, reply) for a in answers if a.status == "ok"), None)


def _answers(membership: Membership, request: Request, timeout_s: float) -> Iterator[Answer]:
    context: Context = zmq.Context()
    try:
        address, poller, sockets = membership.address, zmq.Poller(), []
        question = encode(
            Question(PROTOCOL, os.urandom(16), type(request).__name__, encode(request))
        )
        for host in address.schedulers:
            socket = client_socket(context, membership.key, address.server_key)
            socket.reconnect_ivl_max = 100
            socket.connect(address.endpoint(host, SCHEDULER_PORT))
            socket.send(question)
            poller.register(socket, zmq.POLLIN)
            sockets.append(socket)
        deadline = time.monotonic() + timeout_s
        while (left_s := deadline - time.monotonic()) > 0:
            for ready, _ in poller.poll(int(left_s * 1000) + 1):
                yield decode(ready.recv(), Answer)
    finally:
        context.destroy(linger=0)
