"""A job and its attempts, as the pool reports them. Moments are Unix times."""

from collections.abc import Callable
from itertools import pairwise
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from maxrm.model.spec import Session

JobState = Literal[
    "deferred", "held", "queued", "running", "suspended", "migrating",
    "completed", "failed", "cancelled",
]  # fmt: skip
ENDED: frozenset[JobState] = frozenset({"completed", "failed", "cancelled"})

Outcome = Literal[
    "completed",  # exit status 0
    "failed",  # another exit status, or a signal
    "cancelled",
    "time_limit",
    "memory_limit",
    "abandoned",  # the client of an interactive job is gone for good
    "evicted",  # stopped for the owner or for maintenance, losing its work since the last image
    "checkpointed",  # stopped with its work saved, in an image or by the program itself
    "migrated",
    "lost",  # its host or its supervisor died
    "not_started",  # this host could not start it; another might
    "bad_output",  # its output file could not be made, and no other host would do better
    "output_full",  # the disk or quota at its output path is full
    "restore_failed",
]


class Score(Struct, frozen=True, array_like=True):
    """One host's objective value, and the weighted terms that it is the sum of."""

    host: str
    total: float
    terms: dict[str, float]


class Placement(Struct, frozen=True, array_like=True):
    """The record of one placement decision."""

    hosts: int
    removed: dict[str, int]  # by constraint, in the order applied
    best: tuple[Score, ...]  # smallest first; empty if no host was left
    likely_unmovable: bool = False  # its risk counted in full, as a similar job could not move

    @property
    def hides_a_cost(self) -> bool:
        """Whether the totals that are shown do not explain the order of the hosts."""
        return any(a.total > b.total + 1e-9 for a, b in pairwise(self.best))

    def without_presence(self, is_open: Callable[[str], bool]) -> "Placement":
        """Leave out the chance of an owner's return, except for the hosts that `is_open` allows."""

        def hidden(score: Score) -> Score:
            if "eviction_risk" not in score.terms or is_open(score.host):
                return score
            terms = {name: cost for name, cost in score.terms.items() if name != "eviction_risk"}
            return Score(score.host, sum(terms.values()), terms)

        return replace(self, best=tuple(map(hidden, self.best)))


class Attempt(Struct, kw_only=True, omit_defaults=True, gc=False):
    """One run of a job on one host. A move or a restart begins a new attempt."""

    number: int
    host: str
    started_at: float | None = None
    ended_at: float | None = None
    outcome: Outcome | None = None
    detail: str = ""
    movable: bool = False
    restored: bool = False  # it went on from a checkpoint
    speed: float = 1.0  # the host's speed index then
    ran_s: float = 0.0  # wall time less frozen time, of this attempt alone
    cpu_s: float = 0.0  # of this attempt alone
    peak_memory_mib: int = 0
    placement: Placement | None = None
    cpus: int = 1  # the CPUs that it held; an edit changes only later attempts
    remarks: tuple[str, ...] = ()  # what its restore did, such as cut a connection; for its user
    cpu_baseline: str = ""  # to which it was started, such as "x86-64-v2"; empty if it was restored
    other_hosts: tuple[str, ...] = ()  # of a job with several; `cpu_s` is the sum over all of them

    @property
    def hosts(self) -> tuple[str, ...]:
        return self.host, *self.other_hosts

    def by_host(self) -> list["Attempt"]:
        """It as one attempt on each of its hosts, which have equal shares of its CPU time."""
        if not self.other_hosts:
            return [self]
        cpu_s = self.cpu_s / len(self.hosts)
        return [replace(self, host=host, cpu_s=cpu_s, other_hosts=()) for host in self.hosts]


class JobInfo(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """A job, a task of an array, or, if `tasks` is not None, a whole array in one row."""

    id: str
    name: str
    user: str
    command: tuple[str, ...]
    cpus: int
    memory_mib: int | None
    time_limit_s: float | None
    state: JobState
    submitted_at: float
    reason: str = ""
    host: str | None = None
    exit_code: int | None = None
    signal: int | None = None
    started_at: float | None = None
    ended_at: float | None = None
    attempts: tuple[Attempt, ...] = ()
    gpus: int = 0
    interactive: bool = False
    folder: str = ""
    output: str | None = None  # absolute, as the job's host sees it
    error: str | None = None
    spool: str | None = None  # set if it stages files; this and the paths are for its user alone
    queue: str | None = None
    account: str | None = None
    priority: int = 0
    checkpoint_at: float | None = None  # when its newest image was made; for an array, the oldest
    checkpoint_problem: str = ""  # why the last checkpoint or move failed, if it did
    tasks: dict[JobState, int] | None = None  # how many are in each state
    last_checkpoint_at: float | None = None  # the same as `checkpoint_at`
    can_move: bool | None = None  # None unless it has a host, and until that has examined it
    cannot_move_because: tuple[str, ...] = ()  # each reason says what its user can do
    move_caveats: tuple[str, ...] = ()  # if it can move: what limits that, or what a move costs
    cpu_percent: float | None = None  # while it runs, where 100 is one CPU; of an array, the sum
    memory_used_mib: int | None = None  # likewise
    values: dict[str, str] = {}  # a task's values, or its "line"; for its user alone
    session: Session | None = None  # which kind of interactive job it is
    detached: bool = False  # it is an interactive job that no client is attached to
    hook_problem: str = ""  # why its --on-end line or its mail failed; for its user alone
    nodes: int = 1  # the hosts that it needs at once; an attempt names those that it got
    uses: dict[str, int] = {}  # of counted resources
    labels: dict[str, str] = {}  # as in JobSpec; these and `renames` are for its user alone
    renames: dict[str, str] = {}

    @property
    def ended(self) -> bool:
        return self.state in ENDED


class Explanation(Struct, frozen=True, kw_only=True):
    """Why a job waits, or why it got its host."""

    job: str
    state: JobState
    summary: str
    placement: Placement | None = None
    priority: dict[str, float] = {}  # the weighted terms of its place in the queue
    expected_run_s: float | None = None
    expected_start_at: float | None = None


class Submitted(Struct, frozen=True):
    """A job that is now durable."""

    id: str
    warnings: tuple[str, ...] = ()


def run_time_s(job: JobInfo, now: float) -> float | None:
    """How long a job has had a host. For an array, it is the time since its first task started."""
    if job.started_at is None:
        return None
    if job.tasks is not None:
        is_waiting = job.state in ("queued", "held", "deferred")
        return None if is_waiting else max((job.ended_at or now) - job.started_at, 0)
    return sum(max((a.ended_at or now) - a.started_at, 0) for a in job.attempts if a.started_at)


def values_text(job: JobInfo) -> str:
    """What tells a task from the others of its array."""
    if "line" in job.values:
        return job.values["line"]
    return " ".join(f"{name}={value}" for name, value in job.values.items() if name != "stem")


def job_id(number: int, task: int | None) -> str:
    return str(number) if task is None else f"{number}.{task}"


def split_id(text: str) -> tuple[int, int | None]:
    """The inverse of `job_id`."""
    number, _, task = text.partition(".")
    return int(number), int(task) if task else None
