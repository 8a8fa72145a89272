"""The one client of the scheduler's requests. It has three ways to wait for an answer.

RpcClient.call        repeats the request to all schedulers until the master answers
RpcClient.call_host   sends it once to one scheduler, as schedulers do among themselves
ask_all_once          sends it once to each scheduler, for callers that go on if none answers
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import Any, TypeVar

import zmq

from maxrm.model.errors import InvalidInput, TimedOut, Unavailable
from maxrm.model.pools.deployment import SCHEDULER_PORT, Membership
from maxrm.wire.error_encoding import decode_error
from maxrm.wire.rpc.requests import PROTOCOL, Answer, Question, Request, RerunJob, SubmitJob
from maxrm.wire.transport.codec import decode, encode
from maxrm.wire.transport.frames import MAX_FRAME_BYTES
from maxrm.wire.transport.sockets import Context, Socket, client_socket

T = TypeVar("T")

_REPEAT_S = 1.0  # between repeats to the master
_SEARCH_S = 0.2  # between repeats while the master is looked for among several schedulers
_SOON_S = 0.03  # before a repeat after "busy", or after a spare has answered
_SLOWEST_BYTES_S = 2e6
_SLICE_S = 0.25
_QUICK_RECONNECT_MS = 100


class RpcClient:
    """Safe to share between threads, since each thread gets sockets of its own."""

    def __init__(
        self,
        membership: Membership,
        timeout_s: float,
        revive: Callable[[], object] | None = None,
        *,
        context: Context | None = None,
    ) -> None:
        """`revive` may start the pool. It is called while a request stays unanswered.

        A `context` that is given stays open when the client is closed.
        """
        self.membership = membership
        self.timeout_s = timeout_s
        self.master = next(iter(membership.address.schedulers))  # the last one to answer
        self.context: Context = context or zmq.Context()
        self._owns_context = context is None
        self._revive = revive
        self._local = threading.local()

    def close(self) -> None:
        if self._owns_context:
            self.context.destroy(linger=0)
        else:
            self._drop_sockets()

    def call(self, request: Request, reply: type[T] | Any, timeout_s: float | None = None) -> T:
        """Return the master's answer, or raise its error.

        Raises Unavailable if no master answers for `self.timeout_s`, and TimedOut if the answer
        is still pending after `timeout_s`.
        """
        return self.begin(request, reply, timeout_s)()

    def begin(
        self, request: Request, reply: type[T] | Any, timeout_s: float | None = None
    ) -> Callable[[], T]:
        """Send the request now. The function that is returned does the rest of `call`."""
        deadline = None if timeout_s is None else time.monotonic() + timeout_s
        answers = self.answers(request, deadline)

        def finish() -> T:
            for answer in answers:
                if answer.status == "ok":
                    return decode(answer.body, reply)
            raise TimedOut(f"still waiting after {timeout_s:g} s")

        return finish

    def answers(self, request: Request, deadline: float | None = None) -> Iterator[Answer]:
        """Send the request now and again, and yield each "ok" or "pending" until the deadline."""
        id, question = _encode_question(request)
        sockets = self._send(question, [self.master])
        return self._await_answers(request, id, question, sockets, deadline)

    def _send(self, question: bytes, hosts: list[str]) -> dict[Socket, str]:
        sockets = {self._socket(host): host for host in hosts}
        for socket in sockets:
            with suppress(zmq.Again):
                socket.send(question, zmq.NOBLOCK)
        return sockets

    def _await_answers(
        self,
        request: Request,
        id: bytes,
        question: bytes,
        sockets: dict[Socket, str],
        deadline: float | None,
    ) -> Iterator[Answer]:
        schedulers = list(self.membership.address.schedulers)
        interval_s = _SEARCH_S if len(schedulers) > 1 else _REPEAT_S
        answered_at = time.monotonic()
        reason = ""  # why there is no result yet; empty until some scheduler has answered
        while True:
            sent_at = time.monotonic()
            repeat_at = sent_at + interval_s + len(question) / _SLOWEST_BYTES_S
            hosts = schedulers
            while (left_s := repeat_at - time.monotonic()) > 0:
                for host, answer in _receive(sockets, id, min(left_s, _SEARCH_S)):
                    if answer.status in ("spare", "busy"):
                        reason = answer.body.decode(errors="replace")
                        if answer.status == "busy" or len(sockets) < len(schedulers):
                            repeat_at = min(repeat_at, time.monotonic() + _SOON_S)
                        continue
                    self.master, hosts = host, [host]
                    if answer.status not in ("ok", "pending"):
                        raise decode_error(answer.status, answer.body)
                    yield answer
                    answered_at, reason = time.monotonic(), "it stopped answering"
                    repeat_at = sent_at + _REPEAT_S
                if reason and deadline is not None and time.monotonic() >= deadline:
                    return
            if time.monotonic() - answered_at > self.timeout_s:
                self._drop_sockets()
                raise self._no_answer(request, reason)
            if self._revive and time.monotonic() - answered_at > 2 * _REPEAT_S:
                self._revive()
            sockets = self._send(question, hosts)

    def call_host(self, host: str, request: Request, timeout_s: float) -> Answer:
        """Send the request once to this scheduler, and return its answer whatever the status.

        Raises TimedOut. The time is counted in short waits, so a pause of this process is not
        held against the other.
        """
        id, question = _encode_question(request)
        socket, is_sent = self._socket(host), False
        for _ in range(round(timeout_s / _SLICE_S)):
            if not is_sent and socket.poll(0, zmq.POLLOUT):
                socket.send(question)
                is_sent = True
            while socket.poll(round(_SLICE_S * 1000)):
                answer: Answer = decode(socket.recv(), Answer)
                if answer.id == id:
                    return answer
        raise TimedOut(f"the scheduler on {host} did not answer within {timeout_s:g} s")

    def _socket(self, host: str, max_reconnect_ms: int | None = None) -> Socket:
        sockets: dict[str, Socket] = vars(self._local).setdefault("sockets", {})
        if host not in sockets:
            address = self.membership.address
            socket = client_socket(self.context, self.membership.key, address.server_key)
            # Repeats would pile up for a scheduler that is away, and reach it much later.
            socket.sndhwm = 4
            if max_reconnect_ms:
                socket.reconnect_ivl_max = max_reconnect_ms
            socket.connect(address.endpoint(host, SCHEDULER_PORT))
            sockets[host] = socket
        return sockets[host]

    def _drop_sockets(self) -> None:
        """Close this thread's sockets, so that an abandoned request is not delivered later."""
        for socket in vars(self._local).pop("sockets", {}).values():
            socket.close()

    def _no_answer(self, request: Request, reason: str) -> Unavailable:
        address = self.membership.address
        hosts = ", ".join(address.schedulers)
        remedy = "'maxrm doctor' finds out why, and whoever runs the pool starts it with 'maxrm up'"
        if isinstance(request, SubmitJob | RerunJob):
            remedy += "; the job may have been taken, so check 'maxrm jobs --all' before a retry"
        return Unavailable(
            f"no scheduler of pool {address.name} ({hosts}) answered within {self.timeout_s:g} s"
            + (f": {reason}" if reason else "")
            + f"; {remedy}"
        )


def ask_all_once(membership: Membership, request: Request, timeout_s: float) -> Iterator[Answer]:
    """Send the request once to every scheduler, and yield each answer that comes in time."""
    hosts = membership.address.schedulers
    if not hosts:  # a pool that has an identity, but has never been up
        return
    id, question = _encode_question(request)
    with closing(RpcClient(membership, timeout_s)) as client:
        # The caller may be waiting for a scheduler that is just starting.
        sockets = {client._socket(host, _QUICK_RECONNECT_MS): host for host in hosts}
        for socket in sockets:
            socket.send(question)
        deadline = time.monotonic() + timeout_s
        while (left_s := deadline - time.monotonic()) > 0:
            yield from (answer for _, answer in _receive(sockets, id, left_s))


def _encode_question(request: Request) -> tuple[bytes, bytes]:
    """A new id, and the bytes that carry the request under that id."""
    id = os.urandom(16)
    question = encode(Question(PROTOCOL, id, type(request).__name__, encode(request)))
    if len(question) > MAX_FRAME_BYTES:
        raise InvalidInput("the request is over the limit of 64 MiB; split it")
    return id, question


def _receive(sockets: dict[Socket, str], id: bytes, wait_s: float) -> Iterator[tuple[str, Answer]]:
    wanted: Any = [(socket, zmq.POLLIN) for socket in sockets]
    ready: Any = zmq.zmq_poll(wanted, int(wait_s * 1000) + 1)
    for socket, _ in ready:
        answer: Answer = decode(socket.recv(), Answer)
        if answer.id == id:
            yield sockets[socket], answer
