"""The Unix socket on each scheduler host through which users join and leave the pool.

A user logs in to the host with SSH and connects there, so the kernel can tell the scheduler who
they are. The messages are in `messages/joining.py`.
"""

import os
import re
import select
import socket
import time
from collections.abc import Callable

from maxrm.model.errors import MaxrmError, Refused, Unavailable
from maxrm.system.accounts import find_user_name
from maxrm.system.linux.unix_sockets import abstract_listeners, peer_credentials
from maxrm.wire import stored
from maxrm.wire.messages.joining import (
    INVITATION_FILE,
    JOIN_VERSION,
    Invitation,
    JoinReply,
    JoinRequest,
)
from maxrm.wire.transport.codec import Malformed, decode, encode
from maxrm.wire.transport.frames import FrameReader, frame

_PREFIX = "maxrm-join-"
_MAX_CLIENTS, _MAX_CLIENTS_PER_USER = 64, 4
_TIMEOUT_S = 20.0
_MAX_CHANGES_PER_MINUTE = 20  # for one user; each change is a record in the journal
_Z85_KEY = re.compile(r"[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}")

# The user, their public key (or None if they leave), and a function to call once the change is
# durable. The function takes no argument, or the reason why the change was not made.
PendingJoin = tuple[str, str | None, Callable[..., None]]


class _JoinClient:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.uid = peer_credentials(connection).uid
        self.deadline = time.monotonic() + _TIMEOUT_S
        self.reader: FrameReader[JoinRequest] = FrameReader(JoinRequest, 1024)
        self.unsent = b""


class JoinServer:
    """The scheduler's side. Call `take` when `fileno()` is readable; it never blocks."""

    def __init__(self, state_folder: str, pool_id: str) -> None:
        """Raises OSError if another process holds the socket's name."""
        self._invitation_path = os.path.join(state_folder, INVITATION_FILE)
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        try:
            self._listener.bind(f"\0{_PREFIX}{pool_id}")
        except OSError:
            self._listener.close()
            raise
        self._listener.listen(_MAX_CLIENTS)
        self._poll = select.epoll()
        self._poll.register(self._listener, select.EPOLLIN)
        self._clients: dict[int, _JoinClient] = {}
        self._minute = 0
        self._changes_by: dict[int, int] = {}

    def fileno(self) -> int:
        return self._poll.fileno()

    def close(self) -> None:
        for client in list(self._clients.values()):
            self._disconnect(client)
        self._listener.close()
        self._poll.close()

    def take(self) -> list[PendingJoin]:
        """Serve the clients that are ready, and return the joins and leaves that they ask for."""
        changes = []
        for descriptor, _ in self._poll.poll(0):
            client = self._clients.get(descriptor)
            if descriptor == self._listener.fileno():
                self._accept()
            elif client and client.unsent:
                self._send(client)
            elif client and (change := self._receive(client)):
                changes.append(change)
        return changes

    def _accept(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except OSError:
            return
        connection.setblocking(False)
        client, now = _JoinClient(connection), time.monotonic()
        for other in [other for other in self._clients.values() if other.deadline < now]:
            self._disconnect(other)
        of_same_user = sum(other.uid == client.uid for other in self._clients.values())
        if of_same_user >= _MAX_CLIENTS_PER_USER or len(self._clients) >= _MAX_CLIENTS:
            connection.close()
        else:
            self._clients[connection.fileno()] = client
            self._poll.register(connection, select.EPOLLIN)

    def _receive(self, client: _JoinClient) -> PendingJoin | None:
        try:
            data = client.connection.recv(2048)
            requests = client.reader.feed(data)
        except BlockingIOError:
            return None
        except (OSError, Malformed):
            data, requests = b"", []
        if not data:
            self._disconnect(client)
        if not requests:
            return None
        self._poll.modify(client.connection, 0)  # a connection carries one request
        try:
            return self._handle(client, requests[0])
        except MaxrmError as error:
            self._answer(client, JoinReply(problem=str(error)))
            return None

    def _handle(self, client: _JoinClient, request: JoinRequest) -> PendingJoin | None:
        if request.version > JOIN_VERSION:
            raise Refused("the pool runs an older maxrm than yours; ask its admin to upgrade")
        if request.action == "ask":
            try:
                invitation: Invitation = stored.load(self._invitation_path, Invitation)
            except OSError:
                raise Refused("the pool is one user's own, and cannot be joined") from None
            self._answer(client, JoinReply(invitation=invitation))
            return None
        if request.action == "join" and not _Z85_KEY.fullmatch(request.key):
            raise Refused("that is not a public key")
        self._count_change(client.uid)

        def done(problem: str = "") -> None:
            self._answer(client, JoinReply(problem=problem))

        return (
            _required_user_name(client.uid),
            request.key if request.action == "join" else None,
            done,
        )

    def _count_change(self, uid: int) -> None:
        minute = int(time.monotonic() // 60)
        if minute != self._minute:
            self._minute, self._changes_by = minute, {}
        self._changes_by[uid] = self._changes_by.get(uid, 0) + 1
        if self._changes_by[uid] > _MAX_CHANGES_PER_MINUTE:
            raise Refused("you have joined and left too often; try again in a minute")

    def _answer(self, client: _JoinClient, reply: JoinReply) -> None:
        if client.connection.fileno() in self._clients:
            client.unsent = encode(reply)
            self._poll.modify(client.connection, select.EPOLLOUT)
            self._send(client)

    def _send(self, client: _JoinClient) -> None:
        try:
            sent = client.connection.send(client.unsent, socket.MSG_NOSIGNAL)
        except BlockingIOError:
            return
        except OSError:
            sent = len(client.unsent)
        client.unsent = client.unsent[sent:]
        if not client.unsent:
            self._disconnect(client)

    def _disconnect(self, client: _JoinClient) -> None:
        del self._clients[client.connection.fileno()]
        self._poll.unregister(client.connection)
        client.connection.close()


def joinable_pool_ids() -> list[str]:
    """The ids of the pools that have a scheduler on this host."""
    ids = (name.removeprefix(f"\0{_PREFIX}") for name in abstract_listeners(_PREFIX))
    return [pool_id for pool_id in ids if re.fullmatch("[0-9a-f]+", pool_id)]


def request_join(pool_id: str, request: JoinRequest) -> tuple[str, JoinReply]:
    """The account that really listens on the pool's socket on this host, and its reply."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_TIMEOUT_S)
        try:
            connection.connect(f"\0{_PREFIX}{pool_id}")
            connection.sendall(frame(request))
            with connection.makefile("rb") as answer:
                reply: JoinReply = decode(answer.read(32 * 1024 * 1024), JoinReply)
        except (OSError, Malformed):
            raise Unavailable("the pool's scheduler does not answer there; try again") from None
        return _required_user_name(peer_credentials(connection).uid), reply


def _required_user_name(uid: int) -> str:
    if name := find_user_name(uid):
        return name
    raise Refused(f"user id {uid} has no name on the scheduler's host")
