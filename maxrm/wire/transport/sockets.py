"""ZeroMQ sockets that always use CURVE with known keys, and notice a silent peer."""

from collections.abc import Callable

import zmq

from maxrm.model.pools.deployment import KeyPair
from maxrm.wire.transport.dual_stack import DualStackSocket
from maxrm.wire.transport.frames import MAX_FRAME_BYTES

Socket = zmq.Socket[bytes]
Context = zmq.Context[Socket]


def new_key_pair() -> KeyPair:
    public, secret = zmq.curve_keypair()
    return KeyPair(public.decode(), secret.decode())


def _configured(socket: Socket, heartbeat_s: float) -> Socket:
    socket.linger = 0
    socket.ipv6 = True
    socket.heartbeat_ivl = int(heartbeat_s * 1000)
    socket.heartbeat_timeout = int(heartbeat_s * 3000)
    socket.maxmsgsize = MAX_FRAME_BYTES
    return socket


def client_socket(
    context: Context, key: KeyPair, server_key: str, heartbeat_s: float = 3.0
) -> Socket:
    """A DEALER, not yet connected."""
    socket = _configured(context.socket(zmq.DEALER, DualStackSocket), heartbeat_s)
    socket.curve_publickey = key.public.encode()
    socket.curve_secretkey = key.secret.encode()
    socket.curve_serverkey = server_key.encode()
    socket.connect_timeout = 3000
    socket.reconnect_ivl = 50
    socket.reconnect_ivl_max = 1000
    return socket


def server_socket(context: Context, key: KeyPair, heartbeat_s: float = 10.0) -> Socket:
    """A ROUTER, not yet bound. Its context needs a CurveAuthenticator, or nobody gets in."""
    socket = _configured(context.socket(zmq.ROUTER), heartbeat_s)
    socket.rcvhwm = 0  # libzmq can abort if a peer is reset while its queue is full
    socket.curve_secretkey = key.secret.encode()
    socket.curve_server = True
    socket.zap_domain = b"maxrm"
    socket.backlog = 4096
    return socket


class CurveAuthenticator:
    """Lets only known keys into a context's servers. Call `answer` when `socket` is readable."""

    def __init__(self, context: Context, knows: Callable[[str], bool]) -> None:
        self._knows = knows
        self.socket = context.socket(zmq.REP)
        self.socket.linger = 0
        self.socket.bind("inproc://zeromq.zap.01")

    def answer(self) -> None:
        from zmq.utils import z85

        while self.socket.poll(0):
            version, request, _, _, _, mechanism, *credentials = self.socket.recv_multipart()
            key: bytes = z85.encode(credentials[0]) if mechanism == b"CURVE" else b""
            status = b"200" if key and self._knows(key.decode()) else b"400"
            self.socket.send_multipart([version, request, status, b"", key, b""])


def receive_authenticated(server: Socket) -> tuple[bytes, str, bytes] | None:
    """The next waiting (peer, its public key, one-frame message), or None."""
    try:
        peer = server.recv(zmq.NOBLOCK)
    except zmq.Again:
        return None
    body = part = server.recv(copy=False)
    while part.more:
        part = server.recv(copy=False)
    return peer, str(body.get("User-Id")), body.bytes
