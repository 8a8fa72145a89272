"""Questions to whichever scheduler leads, repeated until one answers."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

import zmq

from maxrm.model import errors
from maxrm.model.pools.deployment import SCHEDULER_PORT, Membership
from maxrm.wire.rpc.requests import PROTOCOL, Answer, Question, Request, RerunJob, SubmitJob
from maxrm.wire.transport.codec import decode, encode
from maxrm.wire.transport.frames import MAX_FRAME_BYTES
from maxrm.wire.transport.sockets import Context, Socket, client_socket

T = TypeVar("T")

_REPEAT_S = 1.0
_SEARCH_S = 0.2
_SOON_S = 0.03


class RpcClient:
    """Safe to share between threads: each gets sockets of its own."""

    def __init__(
        self, membership: Membership, timeout_s: float, revive: Callable[[], object] | None = None
    ) -> None:
        """`revive` is called once a question has gone unanswered for a while."""
        self.membership = membership
        self.timeout_s = timeout_s
        self.master = next(iter(membership.address.schedulers))  # the last to answer
        self.context: Context = zmq.Context()
        self._revive = revive
        self._local = threading.local()

    def close(self) -> None:
        self.context.destroy(linger=0)

    def call(self, request: Request, reply: type[T] | Any, timeout_s: float | None = None) -> T:
        """The scheduler's answer, or its error.

        Raises Unavailable if no master is heard for `self.timeout_s`, and TimedOut if the answer
        is still pending after `timeout_s`.
        """
        deadline = None if timeout_s is None else time.monotonic() + timeout_s
        for answer in self.answers(request, deadline):
            if answer.status == "ok":
                return decode(answer.body, reply)
        raise errors.TimedOut(f"still waiting after {timeout_s:g} s")

    def answers(self, request: Request, deadline: float | None = None) -> Iterator[Answer]:
        """Ask again and again, and yield each "ok" or "pending" answer until the deadline."""
        id = os.urandom(16)
        question = encode(Question(PROTOCOL, id, type(request).__name__, encode(request)))
        if len(question) > MAX_FRAME_BYTES:
            raise errors.InvalidInput("the request is over the limit of 64 MiB; split it")
        everyone = list(self.membership.address.schedulers)
        hosts, standing, heard_at = [self.master], "", time.monotonic()
        while True:
            sockets = {self._socket(host): host for host in hosts}
            for socket in sockets:
                with suppress(zmq.Again):
                    socket.send(question, zmq.NOBLOCK)
            sent_at = time.monotonic()
            repeat_at = (
                sent_at + (_SEARCH_S if len(everyone) > 1 else _REPEAT_S) + len(question) / 2e6
            )
            hosts = everyone
            while (left_s := repeat_at - time.monotonic()) > 0:
                for host, answer in _receive(sockets, id, min(left_s, _SEARCH_S)):
                    if answer.status in ("spare", "busy"):
                        standing = answer.body.decode(errors="replace")
                        if answer.status == "busy" or len(sockets) < len(everyone):
                            repeat_at = min(repeat_at, time.monotonic() + _SOON_S)
                        continue
                    self.master, hosts = host, [host]
                    if answer.status not in ("ok", "pending"):
                        raise _error_of(answer)
                    yield answer
                    heard_at, standing = time.monotonic(), "it stopped answering"
                    repeat_at = sent_at + _REPEAT_S
                if standing and deadline is not None and time.monotonic() >= deadline:
                    return
            if time.monotonic() - heard_at > self.timeout_s:
                self._drop_sockets()
                raise self._silence(request, standing)
            if self._revive and time.monotonic() - heard_at > 2 * _REPEAT_S:
                self._revive()

    def _socket(self, host: str) -> Socket:
        sockets: dict[str, Socket] = vars(self._local).setdefault("sockets", {})
        if host not in sockets:
            address = self.membership.address
            socket = client_socket(self.context, self.membership.key, address.server_key)
            # Repeats pile up for a scheduler that is away, and would reach it long after.
            socket.sndhwm = 4
            socket.connect(address.endpoint(host, SCHEDULER_PORT))
            sockets[host] = socket
        return sockets[host]

    def _drop_sockets(self) -> None:
        """Make sure that a question which was given up is not delivered later."""
        for socket in vars(self._local).pop("sockets", {}).values():
            socket.close()

    def _silence(self, request: Request, standing: str) -> errors.Unavailable:
        address = self.membership.address
        hosts = ", ".join(address.schedulers)
        remedy = "'maxrm doctor' finds out why, and whoever runs the pool starts it with 'maxrm up'"
        if isinstance(request, SubmitJob | RerunJob):
            remedy += "; the job may have been taken, so check 'maxrm jobs --all' before a retry"
        return errors.Unavailable(
            f"no scheduler of pool {address.name} ({hosts}) answered within {self.timeout_s:g} s"
            + (f": {standing}" if standing else "")
            + f"; {remedy}"
        )


def _receive(sockets: dict[Socket, str], id: bytes, wait_s: float) -> Iterator[tuple[str, Answer]]:
    wanted: Any = [(socket, zmq.POLLIN) for socket in sockets]
    ready: Any = zmq.zmq_poll(wanted, int(wait_s * 1000) + 1)
    for socket, _ in ready:
        answer: Answer = decode(socket.recv(), Answer)
        if answer.id == id:
            yield sockets[socket], answer


def _error_of(answer: Answer) -> errors.MaxrmError:
    said: tuple[str, str | None] = decode(answer.body, tuple[str, str | None])
    message, field = said
    kind = getattr(errors, answer.status, errors.MaxrmError)
    return errors.InvalidInput(message, field) if kind is errors.InvalidInput else kind(message)
