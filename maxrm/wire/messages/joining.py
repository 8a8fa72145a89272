"""How a user joins a pool: by a local socket of a scheduler host, where the kernel names them."""

import os
import pwd
import re
import select
import socket
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from maxrm.model.errors import MaxrmError, Refused, Unavailable
from maxrm.model.pools.config import ClusterConfig
from maxrm.model.pools.deployment import PoolAddress
from maxrm.wire import stored
from maxrm.wire.transport.codec import Malformed, decode, encode
from maxrm.wire.transport.frames import FrameReader, frame

INVITATION_FILE = "invitation"  # in a scheduler host's state folder
JOIN_VERSION = 1

_PREFIX = "maxrm-join-"
_MOST_VISITORS, _MOST_PER_USER, _VISIT_S = 64, 4, 20.0
_MOST_CHANGES_PER_MINUTE = 20  # of one user; each is a journal record
_Z85_KEY = re.compile(r"[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}")


class Route(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How SSH reaches a host or a jump host, with the admin's aliases resolved."""

    name: str
    address: str
    port: int = 22
    user: str
    key_alias: str = ""
    via: str = ""  # the name of a jump host's route
    proxy_command: str = ""
    identity_files: tuple[str, ...] = ()
    is_jump: bool = False
    is_cluster: bool = False  # `name` is the cluster's, and the rest leads to its login node


class ClusterRoute(Struct, frozen=True):
    config: ClusterConfig
    address: str
    port: int


class Invitation(Struct, frozen=True, kw_only=True):
    """What anyone who can log in to a scheduler host may know of its pool."""

    address: PoolAddress
    account: str
    job_key: str  # public
    pythons: tuple[str, ...]
    state_dir: str | None
    routes: tuple[Route, ...]
    known_hosts: str
    clusters: tuple[ClusterRoute, ...] = ()
    cluster_key: str = ""  # public


class JoinRequest(Struct, frozen=True, array_like=True):
    version: int
    action: Literal["ask", "join", "leave"]
    key: str = ""  # the user's public CURVE key, to join


class JoinReply(Struct, frozen=True, kw_only=True):
    problem: str = ""
    invitation: Invitation | None = None


# A user, their public key or None to leave, and what to call once that is durable. The call takes
# no argument, or the reason why it was not done.
PendingJoin = tuple[str, str | None, Callable[..., None]]


class _JoinClient:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.uid = _peer_uid(connection)
        self.deadline = time.monotonic() + _VISIT_S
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
        self._listener.listen(_MOST_VISITORS)
        self._poll = select.epoll()
        self._poll.register(self._listener, select.EPOLLIN)
        self._visitors: dict[int, _JoinClient] = {}
        self._minute = 0
        self._changes_by: dict[int, int] = {}

    def fileno(self) -> int:
        return self._poll.fileno()

    def close(self) -> None:
        for visitor in list(self._visitors.values()):
            self._dismiss(visitor)
        self._listener.close()
        self._poll.close()

    def take(self) -> list[PendingJoin]:
        """Serve whoever is waiting, and return the joins and leaves that they ask for."""
        changes = []
        for descriptor, _ in self._poll.poll(0):
            visitor = self._visitors.get(descriptor)
            if descriptor == self._listener.fileno():
                self._admit()
            elif visitor and visitor.unsent:
                self._send(visitor)
            elif visitor and (change := self._hear(visitor)):
                changes.append(change)
        return changes

    def _admit(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except OSError:
            return
        connection.setblocking(False)
        visitor, now = _JoinClient(connection), time.monotonic()
        for other in [other for other in self._visitors.values() if other.deadline < now]:
            self._dismiss(other)
        theirs = sum(other.uid == visitor.uid for other in self._visitors.values())
        if theirs >= _MOST_PER_USER or len(self._visitors) >= _MOST_VISITORS:
            connection.close()
        else:
            self._visitors[connection.fileno()] = visitor
            self._poll.register(connection, select.EPOLLIN)

    def _hear(self, visitor: _JoinClient) -> PendingJoin | None:
        try:
            data = visitor.connection.recv(2048)
            pleas = visitor.reader.feed(data)
        except BlockingIOError:
            return None
        except (OSError, Malformed):
            data, pleas = b"", []
        if not data:
            self._dismiss(visitor)
        if not pleas:
            return None
        self._poll.modify(visitor.connection, 0)  # one plea a visit
        try:
            return self._consider(visitor, pleas[0])
        except MaxrmError as error:
            self._answer(visitor, JoinReply(problem=str(error)))
            return None

    def _consider(self, visitor: _JoinClient, plea: JoinRequest) -> PendingJoin | None:
        if plea.version > JOIN_VERSION:
            raise Refused("the pool runs an older maxrm than yours; ask its admin to upgrade")
        if plea.action == "ask":
            try:
                invitation: Invitation = stored.load(self._invitation_path, Invitation)
            except OSError:
                raise Refused("the pool is one user's own, and cannot be joined") from None
            self._answer(visitor, JoinReply(invitation=invitation))
            return None
        if plea.action == "join" and not _Z85_KEY.fullmatch(plea.key):
            raise Refused("that is not a public key")
        self._count_change(visitor.uid)

        def done(problem: str = "") -> None:
            self._answer(visitor, JoinReply(problem=problem))

        return _user_name(visitor.uid), plea.key if plea.action == "join" else None, done

    def _count_change(self, uid: int) -> None:
        minute = int(time.monotonic() // 60)
        if minute != self._minute:
            self._minute, self._changes_by = minute, {}
        self._changes_by[uid] = self._changes_by.get(uid, 0) + 1
        if self._changes_by[uid] > _MOST_CHANGES_PER_MINUTE:
            raise Refused("you have joined and left too often; try again in a minute")

    def _answer(self, visitor: _JoinClient, verdict: JoinReply) -> None:
        if visitor.connection.fileno() in self._visitors:
            visitor.unsent = encode(verdict)
            self._poll.modify(visitor.connection, select.EPOLLOUT)
            self._send(visitor)

    def _send(self, visitor: _JoinClient) -> None:
        try:
            sent = visitor.connection.send(visitor.unsent, socket.MSG_NOSIGNAL)
        except BlockingIOError:
            return
        except OSError:
            sent = len(visitor.unsent)
        visitor.unsent = visitor.unsent[sent:]
        if not visitor.unsent:
            self._dismiss(visitor)

    def _dismiss(self, visitor: _JoinClient) -> None:
        del self._visitors[visitor.connection.fileno()]
        self._poll.unregister(visitor.connection)
        visitor.connection.close()


def joinable_pool_ids() -> list[str]:
    """The ids of the pools that have a scheduler on this host."""
    with suppress(OSError), open("/proc/net/unix", errors="replace") as sockets:
        return sorted(set(re.findall(rf" @{_PREFIX}([0-9a-f]+)$", sockets.read(), re.MULTILINE)))
    return []


def request_join(pool_id: str, plea: JoinRequest) -> tuple[str, JoinReply]:
    """The account that really holds the pool's socket on this host, and its verdict."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_VISIT_S)
        try:
            connection.connect(f"\0{_PREFIX}{pool_id}")
            connection.sendall(frame(plea))
            with connection.makefile("rb") as answer:
                verdict: JoinReply = decode(answer.read(32 * 1024 * 1024), JoinReply)
        except (OSError, Malformed):
            raise Unavailable("the pool's scheduler does not answer there; try again") from None
        return _user_name(_peer_uid(connection)), verdict


def _peer_uid(connection: socket.socket) -> int:
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return int(struct.unpack("iII", credentials)[1])


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        raise Refused(f"user id {uid} has no name on the scheduler's host") from None
