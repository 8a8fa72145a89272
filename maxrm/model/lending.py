"""The terms on which an owner lends a host, and the host as its owner sees it."""

from typing import Literal

from msgspec import Struct

OwnerState = Literal["absent", "present", "claimed", "unknown", "asleep"]

OPT_OUT_FILE = "/var/tmp/maxrm-opt-out"
SYSTEM_OPT_OUT_FILE = "/etc/maxrm-opt-out"
HOME_OPT_OUT_FILE = ".maxrm-opt-out"  # in the home of a host's named owner


class Lending(Struct, frozen=True, kw_only=True):
    """None sets no limit."""

    keep_hours: tuple[str, ...] = ()  # such as "mon-fri 09:00-18:00"; nothing is lent in them
    cpus: int | None = None
    memory_mib: int | None = None


class Guest(Struct, frozen=True, kw_only=True):
    job: str
    name: str
    user: str
    state: Literal["running", "frozen", "yielding", "leaving"]
    cpu_percent: float  # of the whole host
    memory_mib: int
    started_at: float


class OwnerStatus(Struct, frozen=True, kw_only=True):
    """One pool's view of this host."""

    pool: str
    account: str  # who runs the pool
    host: str
    dedicated: bool
    owner: str | None  # the named one
    state: OwnerState
    reason: str
    sensor: str
    idle_s: float | None
    claimed_by: str | None
    claim_ends_at: float | None
    lending: Lending
    guests: tuple[Guest, ...]
