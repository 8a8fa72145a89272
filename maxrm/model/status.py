"""The health of a pool, and its changes as they happen."""

from msgspec import Struct

from maxrm.model.hosts import HostInfo, HostState
from maxrm.model.jobs import JobInfo, JobState


class HostHealth(Struct, frozen=True):
    name: str
    state: HostState
    reason: str
    uptime_s: float | None
    failures: int


class MonitorHealth(Struct, frozen=True):
    """One monitor master, and whether the scheduler receives its reports."""

    host: str
    os_class: str
    alive: bool


class PoolStatus(Struct, frozen=True, kw_only=True):
    pool: str
    master: str
    spares: tuple[str, ...]  # those ready to take over
    monitors: tuple[MonitorHealth, ...]
    hosts: tuple[HostHealth, ...]
    jobs: dict[JobState, int]  # unfinished ones
    queues: tuple[str, ...]
    embedded: bool
    version: str
    user: str  # who asked
    admin: bool
    problem: str  # why nothing can be stored now, if so
    generation: int  # of the settings in force; each `up` raises it
    schedulers: dict[str, str]  # each one's host, with the name or IP to connect to
    clusters: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()  # those that the user may charge
    resources: dict[str, tuple[int, int]] = {}  # how many of each are in use, and its count
    alarms: tuple[str, ...] = ()  # that etcd has raised, each as a sentence with its remedy
    journal_lost_at: float | None = None  # until a backup is restored, or for 30 days
    queue_hosts: dict[str, tuple[str, ...]] = {}  # for the queues that may not use every host
    queue_time_limits_s: dict[str, float] = {}  # for those that have one


class Changes(Struct, frozen=True, kw_only=True):
    """What changed since the last message. Arrays come as one row each."""

    reset: bool = False  # forget all that came before; the whole state follows
    problem: str = ""  # the pool cannot be reached, and why; it is being tried again
    hosts: tuple[HostInfo, ...] = ()
    jobs: tuple[JobInfo, ...] = ()
    removed_hosts: tuple[str, ...] = ()  # the names of those that have left the pool
