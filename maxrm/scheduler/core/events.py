"""The events that go into the core, and the replies and log lines that come out.

The launcher's messages, in `wire/messages/launcher.py`, are events too.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from maxrm.model.errors import MaxrmError
from maxrm.model.hosts import HostReport
from maxrm.model.pools.config import PoolConfig
from maxrm.scheduler.core.policy import Policy

R = TypeVar("R", covariant=True)


class Now(NamedTuple):
    """The time of an event. Deadlines use `steady`; only calendars and displays use `wall`."""

    steady: float
    wall: float


@dataclass(frozen=True, slots=True)
class Elected:
    """This scheduler has become the leader. It is the first event that a core gets."""

    epoch: int
    host: str = ""


@dataclass(frozen=True, slots=True)
class Configured:
    """The pool file changed. The core also raises this itself, right after Elected."""

    config: PoolConfig
    policies: Mapping[str, Policy]


@dataclass(frozen=True, slots=True)
class Asked(Generic[R]):
    """A client sent a request. The API has turned its jobs' names into ids that exist or did."""

    id: bytes
    user: str
    request: R
    ended: Mapping[str, bool] = field(default_factory=dict)  # for ended jobs, whether completed


@dataclass(frozen=True, slots=True)
class MembershipChanged:
    user: str
    key: str | None  # None if they left


@dataclass(frozen=True, slots=True)
class HostsReported:
    reports: list[HostReport]
    knows_rhythm: bool = False  # whether the curves have seen enough to tell day from night


@dataclass(frozen=True, slots=True)
class LauncherRestarted:
    """The launcher was started again, so all links and all copies under way are gone."""


@dataclass(frozen=True, slots=True)
class Ticked:
    """Time has passed. In a live pool it is a quarter of a second or more."""


@dataclass(frozen=True, slots=True)
class Settled:
    """No more events are waiting, so a scheduling pass may run."""


@dataclass(frozen=True, slots=True)
class Reply:
    """Answer a request, with its encoded value or an error."""

    id: bytes
    answer: bytes | MaxrmError


@dataclass(frozen=True, slots=True)
class Log:
    """A sentence for the admin about what was done, and why."""

    text: str
