"""The monitor slave's local socket, for supervisors, desktop watchers and owners.

It is an abstract Unix stream socket that carries frames. The slave learns who calls from the peer
credentials, and callers check the slave's in the same way.
"""

import socket
from contextlib import suppress
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from maxrm.model.errors import MaxrmError, Unavailable
from maxrm.model.pools.lending import Lending, OwnerStatus
from maxrm.system.accounts import user_name
from maxrm.system.linux.unix_sockets import abstract_listeners, peer_credentials
from maxrm.wire.error_encoding import error_name, error_named
from maxrm.wire.transport.frames import FrameReader, frame

VERSION = 1
HEARTBEAT_S = 2.0  # a guest receives its Verdict again at least this often
SILENT_S = 10.0  # with no Verdict for this long, the slave is silent
WATCHER_HEARTBEAT_S = 10.0

_PREFIX = "maxrm-slave-"
# A Refusal's word for each class of error, as release 0.1.0 reads it. The rest are "unavailable".
_REFUSAL_KINDS = {"NotAllowed": "not_allowed", "InvalidInput": "invalid", "NewerFormat": "newer"}


class _Message(Struct, frozen=True, tag=True, kw_only=True, gc=False):
    version: int = VERSION


class RegisterRunner(_Message, frozen=True):
    """The caller is a runner: what it and its descendants use is not the owner's. No answer."""


class RegisterGuest(_Message, frozen=True):
    """One attempt, for as long as the connection lasts. Verdicts follow, the first at once.

    `pid` is the supervisor's, as the host sees it; 0 means the process that connected.
    """

    job: str
    name: str = ""
    pid: int = 0
    interactive: bool = False
    cpus: int = 1
    all_cpus: bool = False  # it is not confined to `cpus`
    can_throttle: bool = False  # it obeys a Verdict's `cpus`


class Verdict(_Message, frozen=True):
    """What one guest must do now.

    freeze: the owner is there, or cannot be sensed; an interactive guest only gives way.
    leave: checkpoint if that can be done, and go. For `sleep` and `shutdown`, `deadline_s` is how
    long the host still waits; it goes on as soon as every guest has left or sent Ready.
    `own` marks a job of the host's named owner, which stays whatever the owner does.
    `cpus` is how many CPUs' worth of time it may use while other work needs the rest.
    """

    action: Literal["run", "freeze", "leave"]
    cause: Literal["", "owner", "unknown", "claim", "memory", "sleep", "shutdown"] = ""
    reason: str = ""
    deadline_s: float | None = None
    own: bool = False
    cpus: float | None = None


class Ready(_Message, frozen=True):
    """From a guest: it has done what it can before the host sleeps or shuts down.

    With `frozen`, it has only stopped its processes, as its verdict asked.
    """

    frozen: bool = False


class Activity(_Message, frozen=True):
    """From a watcher, on input and as a heartbeat: how long its desktop has been idle.

    0 means that input goes on until the next message. `display` is an X display such as ":0",
    or the path of a Wayland socket.
    """

    sensor: str
    idle_s: float
    display: str = ""


class GetStatus(_Message, frozen=True):
    pass


class Claim(_Message, frozen=True):
    for_s: float | None = None


class Release(_Message, frozen=True):
    pass


class SetLending(_Message, frozen=True):
    lending: Lending


class Status(_Message, frozen=True):
    """Answers GetStatus, Claim, Release and SetLending."""

    status: OwnerStatus


class Refusal(_Message, frozen=True):
    kind: str
    reason: str

    @classmethod
    def of(cls, error: MaxrmError) -> "Refusal":
        return cls(_REFUSAL_KINDS.get(error_name(error), "unavailable"), str(error))

    def error(self) -> MaxrmError:
        names = (name for name, kind in _REFUSAL_KINDS.items() if kind == self.kind)
        return error_named(next(names, "Unavailable"), self.reason)


OwnerRequest = GetStatus | Claim | Release | SetLending
ToSlave = RegisterRunner | RegisterGuest | Ready | Activity | OwnerRequest


def socket_name(pool_id: str) -> str:
    """A slave that finds this name taken by another account adds a dot and a random word."""
    return f"\0{_PREFIX}{pool_id}"


def listening(pool_id: str | None = None) -> list[str]:
    """The socket names of the slaves on this host, of one pool or of all."""
    names = abstract_listeners(_PREFIX)
    if pool_id is None:
        return names
    return [name for name in names if name.partition(".")[0] == socket_name(pool_id)]


def dial(name: str, uid: int | None = None) -> socket.socket | None:
    """A non-blocking link to the socket, if it listens, and as `uid` where that is given."""
    link = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    if link.connect_ex(name) == 0 and uid in (None, peer_credentials(link).uid):
        return link
    link.close()
    return None


def connect(pool_id: str, uid: int) -> socket.socket | None:
    """A non-blocking link to the pool's slave, which runs as `uid`, or None. It never waits."""
    if link := dial(socket_name(pool_id), uid):
        return link
    return next(filter(None, (dial(name, uid) for name in listening(pool_id))), None)


def ask(link: socket.socket, request: OwnerRequest) -> OwnerStatus:
    """Wait for the slave's answer, and set `account` to the one that it really runs as."""
    reader: FrameReader[Status | Refusal] = FrameReader(Status | Refusal)
    answers: list[Status | Refusal] = []
    link.settimeout(SILENT_S)
    with suppress(OSError):
        link.sendall(frame(request), socket.MSG_NOSIGNAL)
        while not answers and (data := link.recv(65_536)):
            answers = reader.feed(data)
    account = user_name(peer_credentials(link).uid)
    if not answers:
        raise Unavailable(f"the monitor of {account}'s pool does not answer; try again")
    if isinstance(answers[0], Refusal):
        raise answers[0].error()
    return replace(answers[0].status, account=account)
