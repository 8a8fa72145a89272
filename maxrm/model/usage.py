"""Reports of what jobs have used, and of the pool's statistics. Moments are Unix times."""

from typing import Literal

from msgspec import Struct

Dimension = Literal["user", "account", "host", "department", "day", "week", "month", "year"]
PARTIES: tuple[Dimension, ...] = ("user", "account", "host", "department")
PERIODS: tuple[Dimension, ...] = ("day", "week", "month", "year")


class UsageRow(Struct, kw_only=True, omit_defaults=True, gc=False):
    """The sums of one group. A label is None if it was not asked for, or if there is none.

    Normalised times are multiplied by the speed index that the host had then.
    """

    period: str | None = None  # 2027-03-01, 2027-W09, 2027-03 or 2027
    user: str | None = None
    account: str | None = None
    host: str | None = None
    department: str | None = None  # the one that lends the host
    jobs: int = 0
    cpu_s: float = 0.0
    wall_s: float = 0.0  # less the time spent suspended
    normalised_cpu_s: float = 0.0
    normalised_wall_s: float = 0.0
    peak_memory_mib: int = 0  # of any one job
    cost: float = 0.0

    @property
    def labels(self) -> tuple[str | None, ...]:
        return self.period, self.user, self.account, self.host, self.department

    def add(self, other: "UsageRow") -> None:
        self.jobs += other.jobs
        self.cpu_s += other.cpu_s
        self.wall_s += other.wall_s
        self.normalised_cpu_s += other.normalised_cpu_s
        self.normalised_wall_s += other.normalised_wall_s
        self.peak_memory_mib = max(self.peak_memory_mib, other.peak_memory_mib)
        self.cost += other.cost


class Budget(Struct, frozen=True, kw_only=True):
    """An account's budget and spending in the present calendar month, in UTC."""

    account: str
    month: str
    budget: float
    spent: float


class Usage(Struct, frozen=True, kw_only=True):
    by: tuple[Dimension, ...]
    since_at: float | None
    until_at: float
    currency: str
    rows: tuple[UsageRow, ...]  # ordered by their labels
    total: UsageRow  # in which a job counts once, however many rows it is in
    budgets: tuple[Budget, ...]


class StatisticsRow(Struct, frozen=True, kw_only=True, gc=False):
    """One span of time. `cpu_s` means CPUs times seconds."""

    start_at: float
    end_at: float
    online_cpu_s: float  # of the hosts that were up
    lent_cpu_s: float  # that jobs could have had
    busy_cpu_s: float  # that running jobs held
    harvested_cpu_s: float  # the part of those on hosts that are not dedicated
    utilisation: float | None  # busy over lent, from 0 to 1
    mean_waiting_jobs: float | None
    starts: int  # jobs that began their first attempt
    mean_wait_s: float | None  # of those
    longest_wait_s: float | None
    evictions: int  # attempts that had to stop, with their work saved or not
    migrations: int
    saved_s: float  # run time that checkpoints carried over to a later attempt
    lost_s: float  # run time that had to be done again


class Statistics(Struct, frozen=True, kw_only=True):
    step_s: float
    rows: tuple[StatisticsRow, ...]  # the oldest first, with no gaps
    total: StatisticsRow
