"""The settings of a pool, as its pool file gives them."""

from msgspec import Struct

MAX_HOSTS = 10_000
EMBEDDED_NAME = "local"  # the pool of this machine alone, which needs no pool file
NAME_PATTERN = r"\w[\w .+-]{0,63}"  # of a pool


class HostConfig(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One host. A value that is not None overrides the measured one."""

    name: str
    ip: str | None = None
    os: str | None = None
    release: str | None = None
    arch: str | None = None
    cpus: int | None = None
    memory_mib: int | None = None
    speed: float | None = None
    gpus: int | None = None
    mac: str | None = None
    tags: tuple[str, ...] = ()  # in lower case
    dedicated: bool = False
    owner: str | None = None
    department: str | None = None  # who lends it
    rate: float | None = None  # overrides the pool's price of a CPU hour


class OwnerConfig(Struct, frozen=True, kw_only=True, omit_defaults=True):
    idle_s: float = 600.0
    grace_s: float = 120.0
    cpu_percent: float | None = 30.0  # None ignores load
    open_patterns: bool = False  # everyone may see when owners are there


class QueueConfig(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    policy: str | None = None
    hosts: tuple[str, ...] = ()  # names or tags; empty means all
    users: tuple[str, ...] = ()  # users or groups; empty means all
    priority: int = 0
    best_effort: bool = False  # its jobs give way to all others
    urgent: bool = False  # its jobs preempt other batch jobs
    max_time_s: float | None = None
    max_cpus: int | None = None  # in use by the whole queue
    max_user_cpus: int | None = None


class GroupConfig(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A group or department. It is also the account that its users' jobs are charged to."""

    name: str
    users: tuple[str, ...] = ()
    share: float = 1.0
    budget: float | None = None  # per calendar month, in the pool's currency
    rate: float | None = None  # what it pays for a CPU hour, whatever the host


class UserLimits(Struct, frozen=True, kw_only=True, omit_defaults=True):
    user: str | None = None  # None holds for all who have no entry of their own
    share: float = 1.0
    soft_cpus: int | None = None  # may be passed only while nobody else waits
    hard_cpus: int | None = None
    max_jobs: int | None = None  # unfinished ones
    max_reservations: int = 5
    max_reserved_hours: float = 200.0  # hosts times hours, over all coming reservations
    max_environments_mib: int = 256  # of unfinished jobs, with their scripts and other text


class ClusterConfig(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    kind: str
    login: str
    partition: str | None = None
    overflow_after_s: float | None = None
    rate: float | None = None


_NO_LIMITS = UserLimits()


class PoolConfig(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    hosts: tuple[HostConfig, ...]
    schedulers: tuple[str, ...]  # the master first
    port: int = 7410  # the scheduler's; the other services follow it
    state_dir: str | None = None
    image_cap_mib: int = 20_480
    owner: OwnerConfig = OwnerConfig()
    lease_s: float = 600.0
    policy: str = "default"
    weights: dict[str, float] = {}  # of objective terms, by name
    priority_weights: dict[str, float] = {}
    half_life_s: float = 7 * 86_400.0  # of past use, for fair share
    monitor_by: tuple[str, ...] = ()  # "release" and "cpus" make OS classes finer
    etcd_endpoints: tuple[str, ...] = ()
    etcd_ca: str | None = None  # these three are files on the scheduler hosts
    etcd_cert: str | None = None
    etcd_key: str | None = None
    admins: tuple[str, ...] = ()
    groups: tuple[GroupConfig, ...] = ()
    queues: tuple[QueueConfig, ...] = ()  # the first is the default
    limits: tuple[UserLimits, ...] = ()
    clusters: tuple[ClusterConfig, ...] = ()
    rate: float = 0.0  # of a CPU hour at speed 1
    currency: str = ""
    reboot_command: tuple[str, ...] = ("systemctl", "reboot")
    wake_on_lan: bool = False
    confine_cpus: bool = True  # if not, every job may use all the CPUs of its host
    etcd_quota_mib: int = 2048  # of each member's file, in an etcd that the pool runs
    cpu_baseline: str = "native"  # of the movable jobs that name none
    detached_idle_s: float = 86_400.0  # how long a detached job may stay idle; 0 is for ever
    resources: dict[str, int] = {}  # the count of each counted resource, by its name in lower case

    def limits_of(self, user: str) -> UserLimits:
        if not self.limits:
            return _NO_LIMITS
        by_user = {limits.user: limits for limits in self.limits}
        return by_user.get(user) or by_user.get(None) or _NO_LIMITS

    def groups_of(self, user: str) -> list[GroupConfig]:
        return [group for group in self.groups if user in group.users]
