"""The leader's working memory: links to runners, attempts on hosts, and moves under way."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from maxrm.model.jobs import Attempt
from maxrm.model.pools.config import PoolConfig, QueueConfig
from maxrm.scheduler.core.events import Log, Now, Reply
from maxrm.scheduler.core.hosts import HostTable
from maxrm.scheduler.core.policy import Policy
from maxrm.scheduler.core.state.cpu_use import PresentUse
from maxrm.scheduler.core.state.durable import State
from maxrm.scheduler.core.state.jobs import Job, KeptImage, Submission
from maxrm.scheduler.core.state.records import Record
from maxrm.scheduler.core.state.transitions import MoveEvent, Stage
from maxrm.wire.messages.launcher import ToLauncher
from maxrm.wire.messages.orders import AttemptEnded, AttemptKey, Load, Mobility, Presence

M = TypeVar("M")

# A Record is to be committed. Nothing that follows it may be acted on until it is.
Instruction = Record | ToLauncher | Reply | Log

_NO_QUEUE = QueueConfig(name="")
_FROZEN = {
    "": "",
    "owner": "the owner of {} is using it",
    "lease": "its lease on {} lapsed",
    "slave_silent": "the monitor of {} is silent, so its owner cannot be sensed",
}


@dataclass(slots=True, eq=False)
class Link:
    """The connection to one user's runner on one host."""

    user: str
    host: str
    clock: float | None = None  # from its newest Roster; None unless it is open
    connecting: bool = False
    # A Roster that was made before any later renewal than this may be too old to show an orphan.
    orphans_since: tuple[int, int] | None = None
    stopping: set[AttemptKey] = field(default_factory=set)  # orphans that were told to stop
    retry_at: float = 0.0
    failures: int = 0
    failing_since: float = 0.0
    problem: str = ""
    expires_at: float = 0.0  # when every lease that was given over it has expired
    runs: dict[AttemptKey, "Run"] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Run:
    """An attempt that has been given a host, with what that host last reported of it."""

    job: Job
    submission: Submission
    attempt: Attempt
    link: Link
    since: float  # Unix time
    expected_run_s: float  # on this host
    cpus: int  # these are counted against the host
    memory_mib: int
    gpus: tuple[int, ...] = ()
    image: KeptImage | None = None  # the image that it resumes from
    sent: bool = False  # the host may know of it
    ordered: bool = False  # this leader has sent the order to start it
    failed_sources: list[str] = field(default_factory=list)  # hosts that could not send its image
    evicting: bool = False
    must_leave: bool = False  # once evicted, it is to go on at another host
    dump_failed: bool = False
    predumped: bool = False  # a move may have asked it for an image without a pause
    newest_image: str = ""
    frozen: str = ""  # why its host has frozen it; a key of _FROZEN
    wanted_away: bool = False
    note: str = ""  # what a cluster says of it
    unwelcome_since: float = 0.0
    next_review_at: float = 0.0  # when moving it may next be considered
    ran_s: float = 0.0
    cpu_s: float = 0.0
    peak_memory_mib: int = 0
    mobility: Mobility | None = None  # None until its host has told this leader
    blocked_s: float = 0.0  # how much of `ran_s` it had a blocker for
    cleared_its_kind: bool = False  # it has shown that jobs of its kind can move
    next_speed_move_at: float = 0.0
    load: Load | None = None
    presence: Presence = ""
    # A job with several hosts has a Run on each, and these are all of them. The first is the one in
    # `core.runs`, and has the job's command. See `execution/members.py`.
    members: Sequence["Run"] = ()
    has_begun: bool = False
    paused: bool = False  # for another member's sake, as it was last told
    ended: AttemptEnded | None = None  # kept until all members have ended

    @property
    def key(self) -> AttemptKey:
        return self.job.id, self.attempt.number

    @property
    def first(self) -> "Run":
        return self.members[0] if self.members else self

    @property
    def on_each_host(self) -> Sequence["Run"]:
        return self.members or (self,)

    @property
    def time_limit_s(self) -> float | None:
        """The first member alone keeps the time."""
        return self.submission.spec.time_limit_s if self.first is self else None

    @property
    def is_blocked(self) -> bool:
        """Whether its host has found something in it that an image cannot hold."""
        return bool(self.mobility and self.mobility.blockers)

    @property
    def can_be_dumped(self) -> bool:
        """Whether an image of it can be made, as far as is known."""
        return self.attempt.movable and not self.is_blocked

    @property
    def saves_itself(self) -> bool:
        """Whether it keeps its work by its checkpoint signal when it leaves, not by an image."""
        spec = self.submission.spec
        return bool(spec.checkpoint_signal) and not (spec.interactive or self.can_be_dumped)

    @property
    def may_queue(self) -> bool:
        """Whether it can wait in the queue with its image."""
        return self.job.detachable or not self.submission.spec.interactive

    def frozen_because(self) -> str:
        return _FROZEN[self.frozen].format(self.link.host)


@dataclass(slots=True, eq=False)
class Move:
    """A checkpoint or a move under way. After the dump the job stays, queues or changes host."""

    source: Run
    goal: Literal["keep", "park", "move"]
    why: str
    deadline: float = 0.0
    target: Run | None = None
    stage: Stage = "new"
    last_event: MoveEvent | None = None  # the one that led to the stage
    problem: str = ""  # the last thing that went wrong
    image: KeptImage | None = None
    precopied: str = ""  # the id of the predump, once it is synced on a target
    wanted_host: str | None = None
    tried: list[str] = field(default_factory=list)
    for_speed: bool = False  # nobody needs the job gone, so the move may cut no connection
    dump_began_at: float = 0.0  # on the steady clock, as is the next
    dump_ended_at: float = 0.0


@dataclass(frozen=True, slots=True)
class CopySpeed:
    """The seconds for each MiB that a dump took, and that the copy then took beyond the dump."""

    dump_s: float
    copy_s: float


@dataclass(frozen=True, slots=True)
class PendingCopy:
    """An image that is on its way to a host."""

    user: str
    sync: bool
    failed: tuple[str, ...]  # the hosts with which earlier tries failed


@dataclass(frozen=True, slots=True)
class QueuedMove:
    """A move that goes through the queue. After `until` the job accepts any host."""

    left: str
    wanted_host: str | None
    until: float


@dataclass(slots=True)
class RunnerState:
    """How the runners can be reached. `execution/links.py` and `reconciliation/` change it."""

    links: dict[tuple[str, str], Link] = field(default_factory=dict)  # by user and host
    unreachable: dict[str, set[str]] = field(default_factory=dict)  # by user, hosts that failed
    old_leases_end_at: float = 0.0  # of those that were given before the lease was shortened
    renewals: int = 0  # how many this leader has sent


@dataclass(slots=True)
class MigrationState:
    """The moves and the copies of images that are under way."""

    moves: dict[str, Move] = field(default_factory=dict)  # by job id
    queued_moves: dict[str, QueuedMove] = field(default_factory=dict)  # by job id
    copies: dict[tuple[str, str], PendingCopy] = field(default_factory=dict)  # by image and target
    # The moved jobs that stay stopped until their source has ended, or until this time.
    thaws_due_at: dict[str, float] = field(default_factory=dict)
    backups_due: dict[str, str] = field(default_factory=dict)  # by job, the image that it left in
    speeds: dict[str, CopySpeed] = field(default_factory=dict)  # of each host's last large move


@dataclass(slots=True)
class BackoffState:
    """The hosts that jobs avoid for a while after failures. `placement/demands.py` applies it."""

    # By job id and host, when the job may try that host again.
    paused_hosts: dict[str, dict[str, float]] = field(default_factory=dict)
    # By array and host, how many tasks failed to start there since one last started.
    start_failures: dict[int, dict[str, int]] = field(default_factory=dict)


Handler = Callable[["LeaderState", Any], None]


class LeaderState:
    """The first argument of every handler, where it is called `core`.

    `state` is durable. The rest is lost with the leader, and a new leader rebuilds it from the
    journal and the runners' reports. A module keeps what only it needs in `memory`.
    """

    def __init__(
        self,
        state: State,
        config: PoolConfig,
        policies: Mapping[str, Policy],
        account: str,
        handlers: Mapping[type, Sequence[Handler]],
    ) -> None:
        self.state, self.config, self.policies, self.account = state, config, policies, account
        self.now = Now(0.0, 0.0)
        self.hosts = HostTable((), {})
        self.runs: dict[str, Run] = {}  # the present attempt of each placed job, by job id
        self.runs_on: dict[str, dict[AttemptKey, Run]] = {}  # by host; includes moves' targets
        self.use = PresentUse()

        self.runners = RunnerState()
        self.migration = MigrationState()
        self.backoff = BackoffState()
        self._memory: dict[type, Any] = {}

        self.instructions: list[Instruction] = []  # the outcome of the present event
        self.dirty = False  # something has changed, so a scheduling pass might start a job
        self.changed_hosts: set[str] = set()  # for the clients that watch; the API empties it
        self._handlers = handlers
        self._next_at: dict[str, float] = {}

    def handle(self, event: object) -> None:
        """Call the event's handlers, in the order that `wiring.py` gives."""
        for handler in self._handlers[type(event)]:
            handler(self, event)

    def memory(self, kind: type[M]) -> M:
        """This leader's one instance of a feature's own class, which is made on first use."""
        found: M | None = self._memory.get(kind)
        if found is None:
            found = self._memory[kind] = kind()
        return found

    def record(self, record: Record) -> None:
        """Apply a record to the state, and add it to what is to be committed."""
        record.apply(self.state)
        self.instructions.append(record)

    def log(self, text: str) -> None:
        self.instructions.append(Log(text))

    def due(self, task: str, every_s: float) -> bool:
        """Whether a periodic task should run now. It is true at most once in `every_s`."""
        if self.now.steady < self._next_at.get(task, self.now.steady):
            return False
        self._next_at[task] = self.now.steady + every_s
        return True

    def is_admin(self, user: str) -> bool:
        admins = self.config.admins
        return user == self.account or (bool(admins) and self.is_among(user, admins))

    def is_among(self, user: str, names: tuple[str, ...]) -> bool:
        """Whether a list of users and groups includes this user."""
        return user in names or any(group.name in names for group in self.config.groups_of(user))

    def queue(self, name: str | None) -> QueueConfig:
        for queue in self.config.queues:
            if queue.name == name:
                return queue
        return _NO_QUEUE

    def policy(self, queue: QueueConfig) -> Policy:
        return self.policies[queue.policy or self.config.policy]
