"""One scheduler's questions to another."""

import os
from typing import Any, TypeVar

import zmq

from maxrm.model.errors import MaxrmError, NewerFormat, TimedOut, Unavailable
from maxrm.model.pools.deployment import SCHEDULER_PORT, Deployment
from maxrm.wire.rpc.requests import PROTOCOL, Answer, Question, Request
from maxrm.wire.transport.codec import decode, encode
from maxrm.wire.transport.sockets import Context, client_socket

T = TypeVar("T")

_SLICE_S = 0.25


class PeerNotReady(Unavailable):
    """The other scheduler is busy, or is not the master."""


class PeerClient:
    """For one thread."""

    def __init__(self, context: Context, deployment: Deployment, host: str) -> None:
        assert deployment.secrets is not None
        address = deployment.address
        if host not in address.schedulers:
            raise PeerNotReady(f"{host} is not one of the schedulers that this host knows")
        self.host = host
        self._socket = client_socket(context, deployment.secrets.server, address.server_key)
        self._socket.sndhwm = 4
        self._socket.connect(address.endpoint(host, SCHEDULER_PORT))

    def close(self) -> None:
        self._socket.close()

    def ask(self, request: Request, reply: type[T] | Any, patience_s: float) -> T:
        """Raises TimedOut, PutOff, NewerFormat, or a MaxrmError with the other's message.

        Patience is counted in short waits, so time for which this process stood still is not.
        """
        id = os.urandom(16)
        question = Question(PROTOCOL, id, type(request).__name__, encode(request))
        sent = False
        for _ in range(round(patience_s / _SLICE_S)):
            if not sent and self._socket.poll(0, zmq.POLLOUT):
                self._socket.send(encode(question))
                sent = True
            while self._socket.poll(round(_SLICE_S * 1000)):
                answer: Answer = decode(self._socket.recv(), Answer)
                if answer.id == id:
                    return decode(self._body(answer), reply)
        raise TimedOut(f"the scheduler on {self.host} did not answer within {patience_s:g} s")

    def _body(self, answer: Answer) -> bytes:
        if answer.status == "ok":
            return answer.body
        if answer.status in ("busy", "spare"):
            raise PeerNotReady(f"the scheduler on {self.host} cannot answer now; try again")
        message: str = decode(answer.body, tuple[str, str | None])[0]
        raise (NewerFormat if answer.status == NewerFormat.__name__ else MaxrmError)(message)
