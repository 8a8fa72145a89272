"""One scheduler's requests to another."""

from typing import Any, TypeVar

from maxrm.model.errors import MaxrmError, NewerFormat, Unavailable
from maxrm.model.pools.deployment import Deployment, Membership
from maxrm.wire.error_encoding import decode_error
from maxrm.wire.rpc.client import RpcClient
from maxrm.wire.rpc.requests import Request
from maxrm.wire.transport.codec import decode
from maxrm.wire.transport.sockets import Context

T = TypeVar("T")


class PeerNotReady(Unavailable):
    """The other scheduler is busy, or is not the master."""


class PeerClient:
    """An RpcClient that uses the schedulers' own key and talks to one host, in one thread."""

    def __init__(self, context: Context, deployment: Deployment, host: str) -> None:
        assert deployment.secrets is not None
        if host not in deployment.address.schedulers:
            raise PeerNotReady(f"{host} is not one of the schedulers that this host knows")
        self.host = host
        membership = Membership(address=deployment.address, key=deployment.secrets.server)
        self._client = RpcClient(membership, 0.0, context=context)

    def close(self) -> None:
        self._client.close()

    def ask(self, request: Request, reply: type[T] | Any, timeout_s: float) -> T:
        """Raises TimedOut, PeerNotReady, NewerFormat, or a MaxrmError with the peer's message."""
        answer = self._client.call_host(self.host, request, timeout_s)
        if answer.status == "ok":
            return decode(answer.body, reply)
        if answer.status in ("busy", "spare"):
            raise PeerNotReady(f"the scheduler on {self.host} cannot answer now; try again")
        error = decode_error(answer.status, answer.body)
        # A TimedOut that the peer sends must not be mistaken for a peer that does not answer.
        raise error if isinstance(error, NewerFormat) else MaxrmError(str(error))
