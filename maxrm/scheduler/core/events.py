"""What goes into the core, beside the launcher's messages, and what comes out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from maxrm.model.errors import MaxrmError
from maxrm.model.hosts import HostReport
from maxrm.model.pools.config import PoolConfig
from maxrm.scheduler.core.policy import Policy

R = TypeVar("R", covariant=True)


class Now(NamedTuple):
    """Deadlines use `steady`; only calendars and what people read use `wall`."""

    steady: float
    wall: float


@dataclass(frozen=True, slots=True)
class Elected:
    """The first event of a core."""

    epoch: int
    host: str = ""


@dataclass(frozen=True, slots=True)
class Configured:
    """The pool file changed. It also follows Elected, from within the core."""

    config: PoolConfig
    policies: Mapping[str, Policy]


@dataclass(frozen=True, slots=True)
class Asked(Generic[R]):
    """A client's request. Its jobs are named by plain ids, each of which exists or did."""

    id: bytes
    user: str
    request: R
    ended: Mapping[str, bool] = field(default_factory=dict)  # whether those that ended completed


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
    """All links and copies are gone."""


@dataclass(frozen=True, slots=True)
class Ticked:
    """Time has passed; live, a quarter of a second or more."""


@dataclass(frozen=True, slots=True)
class Settled:
    """No more events are at hand, so jobs may be placed."""


@dataclass(frozen=True, slots=True)
class Reply:
    """Answer a request, with its encoded value or an error."""

    id: bytes
    answer: bytes | MaxrmError


@dataclass(frozen=True, slots=True)
class Log:
    """A sentence for the admin about what was done, and why."""

    text: str
