"""The socket that clients connect to. It authenticates them and limits their rate."""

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

REQUESTS_PER_S = 3_000  # for each user, with bursts of up to a second's worth
MAX_ANSWER_BYTES = MAX_FRAME_BYTES - 1024  # a client would drop a larger one, and ask again
_MAX_PER_TURN = 200
_MAX_ID_BYTES = 32


@dataclass(frozen=True, slots=True)
class RpcCall:
    """One received request, with what is needed to answer it."""

    peer: bytes
    user: str
    id: bytes  # the request's id, prefixed with the user so that nobody gets another's answer
    question: Question


class RpcServer:
    """Both the master and the spares listen on it."""

    def __init__(self, context: Context, deployment: Deployment) -> None:
        assert deployment.secrets
        self.joined_keys: Callable[[], dict[str, str]] = dict  # gives the joined users, by key
        secrets = deployment.secrets
        self.own_keys = dict.fromkeys(
            (secrets.admin_key, secrets.server.public), deployment.account
        )
        self.authenticator = CurveAuthenticator(context, lambda key: self.user_of(key) is not None)
        self.socket = server_socket(context, secrets.server)
        self._full_at: dict[str, float] = {}  # by user
        endpoint = deployment.address.endpoint(None, SCHEDULER_PORT)
        try:
            self.socket.bind(endpoint)
        except zmq.ZMQError as error:
            raise Unavailable(f"cannot listen on {endpoint}: {error.strerror}") from None

    def user_of(self, key: str) -> str | None:
        return self.own_keys.get(key) or self.joined_keys().get(key)

    def receive_calls(self) -> list[RpcCall]:
        """The waiting calls that are well formed and allowed. Others are refused or dropped."""
        receive_calls = []
        for _ in range(_MAX_PER_TURN):
            received = receive_authenticated(self.socket)
            if received is None:
                break
            if call := self._check(*received):
                receive_calls.append(call)
        return receive_calls

    def _check(self, peer: bytes, key: str, data: bytes) -> RpcCall | None:
        try:
            question: Question = decode(data, Question)
        except Malformed:
            return None
        if len(question.id) > _MAX_ID_BYTES:
            return None
        user = self.user_of(key)
        call = RpcCall(peer, user or "", f"{user}:".encode() + question.id, question)
        if user is None:
            self.answer(call, NotAllowed("you have left this pool; 'maxrm join' lets you back"))
        elif question.protocol > PROTOCOL:
            self.answer(call, NewerFormat("the pool runs an older maxrm; ask its admin to upgrade"))
        elif not self._within_rate(user, 1 + len(data) / 20_000):
            self.send_status(call, "busy", "you are asking too often")
        else:
            return call
        return None

    def _within_rate(self, user: str, cost: float) -> bool:
        """A token bucket for each user, kept as the time at which it will be full again."""
        now = time.monotonic()
        full_at = max(self._full_at.get(user, now), now)
        if full_at > now + 1:
            return False
        self._full_at[user] = full_at + cost / REQUESTS_PER_S
        return True

    def answer(self, call: RpcCall, value: object) -> None:
        """Send a value or a MaxrmError."""
        self.answer_encoded(call, value if isinstance(value, MaxrmError) else encode(value))

    def answer_encoded(self, call: RpcCall, answer: bytes | MaxrmError) -> None:
        if isinstance(answer, bytes) and len(answer) > MAX_ANSWER_BYTES:
            answer = Refused("the answer would be over the limit of 64 MiB; ask for less at once")
        if isinstance(answer, bytes):
            self._send(call, "ok", answer)
            return
        self._send(call, *encode_error(answer))

    def send_status(self, call: RpcCall, status: str, why: str = "") -> None:
        """Send "pending", "busy" or "spare" in place of an answer."""
        self._send(call, status, why.encode(errors="replace"))

    def _send(self, call: RpcCall, status: str, body: bytes) -> None:
        self.socket.send(call.peer, zmq.SNDMORE)
        self.socket.send(encode(Answer(call.question.id, status, body)))
