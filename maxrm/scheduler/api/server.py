"""The socket that clients reach: who they are, what they ask, and how often."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import zmq

from maxrm.model.errors import MaxrmError, NewerFormat, NotAllowed, Refused, Unavailable
from maxrm.model.pools.deployment import SCHEDULER_PORT, Deployment
from maxrm.wire.error_encoding import encode_error
from maxrm.wire.rpc.requests import PROTOCOL, Answer, Question
from maxrm.wire.transport.codec import Malformed, decode, encode
from maxrm.wire.transport.frames import MAX_FRAME_BYTES
from maxrm.wire.transport.sockets import (
    Context,
    CurveAuthenticator,
    receive_authenticated,
    server_socket,
)

REQUESTS_PER_S = 3_000  # of one user, who may also save up a second's worth
MOST_ANSWER_BYTES = MAX_FRAME_BYTES - 1024  # a client would drop a larger one, and ask again
_MOST_PER_TURN = 200
_MOST_ID_BYTES = 32


@dataclass(frozen=True, slots=True)
class RpcCall:
    peer: bytes
    user: str
    id: bytes  # the request's, with the user's name, so that nobody gets another's answer
    question: Question


class RpcServer:
    """A spare keeps it too, so that it has nothing to bind when it takes over."""

    def __init__(self, context: Context, deployment: Deployment) -> None:
        assert deployment.secrets
        self.joined: Callable[[], dict[str, str]] = dict  # gives the journal's keys and users
        secrets = deployment.secrets
        self.own_keys = dict.fromkeys(
            (secrets.admin_key, secrets.server.public), deployment.account
        )
        self.keeper = CurveAuthenticator(context, lambda key: self.user_of(key) is not None)
        self.socket = server_socket(context, secrets.server)
        self._allowance: dict[str, float] = {}  # by user, when theirs would be whole again
        endpoint = deployment.address.endpoint(None, SCHEDULER_PORT)
        try:
            self.socket.bind(endpoint)
        except zmq.ZMQError as error:
            raise Unavailable(f"cannot listen on {endpoint}: {error.strerror}") from None

    def user_of(self, key: str) -> str | None:
        return self.own_keys.get(key) or self.joined().get(key)

    def visits(self) -> list[RpcCall]:
        """The waiting questions that are well formed and allowed; the rest are dealt with."""
        visits = []
        for _ in range(_MOST_PER_TURN):
            received = receive_authenticated(self.socket)
            if received is None:
                break
            if visit := self._check(*received):
                visits.append(visit)
        return visits

    def _check(self, peer: bytes, key: str, data: bytes) -> RpcCall | None:
        try:
            question: Question = decode(data, Question)
        except Malformed:
            return None
        if len(question.id) > _MOST_ID_BYTES:
            return None
        user = self.user_of(key)
        visit = RpcCall(peer, user or "", f"{user}:".encode() + question.id, question)
        if user is None:
            self.answer(visit, NotAllowed("you have left this pool; 'maxrm join' lets you back"))
        elif question.protocol > PROTOCOL:
            self.answer(
                visit, NewerFormat("the pool runs an older maxrm; ask its admin to upgrade")
            )
        elif not self._within_rate(user, 1 + len(data) / 20_000):
            self.put_off(visit, "busy", "you are asking too often")
        else:
            return visit
        return None

    def _within_rate(self, user: str, cost: float) -> bool:
        now = time.monotonic()
        whole_at = max(self._allowance.get(user, now), now)
        if whole_at > now + 1:
            return False
        self._allowance[user] = whole_at + cost / REQUESTS_PER_S
        return True

    def answer(self, visit: RpcCall, value: object) -> None:
        """Send a value or a MaxrmError."""
        self.answer_encoded(visit, value if isinstance(value, MaxrmError) else encode(value))

    def answer_encoded(self, visit: RpcCall, answer: bytes | MaxrmError) -> None:
        if isinstance(answer, bytes) and len(answer) > MOST_ANSWER_BYTES:
            answer = Refused("the answer would be over the limit of 64 MiB; ask for less at once")
        if isinstance(answer, bytes):
            self._send(visit, "ok", answer)
            return
        self._send(visit, *encode_error(answer))

    def put_off(self, visit: RpcCall, status: str, why: str = "") -> None:
        """Say "pending", "busy" or "spare"."""
        self._send(visit, status, why.encode(errors="replace"))

    def _send(self, visit: RpcCall, status: str, body: bytes) -> None:
        self.socket.send(visit.peer, zmq.SNDMORE)
        self.socket.send(encode(Answer(visit.question.id, status, body)))
