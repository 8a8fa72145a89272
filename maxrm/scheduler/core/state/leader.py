"""What a leading scheduler knows beyond the journal, and the tables that route its events."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from maxrm.model.jobs import Attempt
from maxrm.model.pools.config import PoolConfig, QueueConfig
from maxrm.scheduler.core.accounting.fair_share import PresentUse
from maxrm.scheduler.core.events import Asked, Log, Now, Reply
from maxrm.scheduler.core.hosts import HostTable
from maxrm.scheduler.core.policy import Policy
from maxrm.scheduler.core.state.durable import State
from maxrm.scheduler.core.state.jobs import Job, KeptImage, Submission
from maxrm.scheduler.core.state.records import Record
from maxrm.scheduler.core.state.transitions import MoveEvent, Stage
from maxrm.wire.messages.launcher import ToLauncher
from maxrm.wire.messages.orders import AttemptKey, Mobility

E = TypeVar("E")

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
    """The way to one user's runner on one host."""

    user: str
    host: str
    clock: float | None = None  # from its newest Roster; None unless it is open
    connecting: bool = False
    doubted: bool = False  # its next Roster may be older than a stray
    stopping: set[AttemptKey] = field(default_factory=set)  # strays whose end it has yet to report
    retry_at: float = 0.0
    failures: int = 0
    failing_since: float = 0.0
    problem: str = ""
    lapses_at: float = 0.0  # when no lease that was given over it can still hold
    runs: dict[AttemptKey, "Run"] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Run:
    """An attempt that has a host."""

    job: Job
    submission: Submission
    attempt: Attempt
    link: Link
    since: float  # Unix time
    expected_run_s: float  # on this host
    cpus: int  # these are counted against the host
    memory_mib: int
    gpus: tuple[int, ...] = ()
    image: KeptImage | None = None  # to go on from
    sent: bool = False  # the host may know of it
    ordered: bool = False  # this leader has sent the order to start it
    failed_sources: list[str] = field(default_factory=list)  # they could not send its image
    evicting: bool = False
    must_leave: bool = False  # once evicted, it is to go on at another host
    dump_failed: bool = False
    predumped: bool = False  # a move may have asked it for an image without a pause
    newest_image: str = ""
    frozen: str = ""  # the host's reason
    wanted_away: bool = False
    note: str = ""  # what a cluster says of it
    unwelcome_since: float = 0.0
    next_look_at: float = 0.0  # when moving it may be thought of again
    ran_s: float = 0.0
    cpu_s: float = 0.0
    peak_memory_mib: int = 0
    mobility: Mobility | None = None  # None until its host has told this leader
    blocked_s: float = 0.0  # how much of `ran_s` it had a blocker for
    cleared_its_kind: bool = False  # it has shown that jobs of its kind can move
    next_speed_move_at: float = 0.0

    @property
    def key(self) -> AttemptKey:
        return self.job.id, self.attempt.number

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

    def frozen_because(self) -> str:
        return _FROZEN[self.frozen].format(self.link.host)


@dataclass(slots=True, eq=False)
class Move:
    """A checkpoint that was asked for, and what is to follow it."""

    source: Run
    goal: Literal["keep", "park", "move"]
    why: str
    deadline: float = 0.0
    target: Run | None = None
    stage: Stage = "new"
    last_event: MoveEvent | None = None  # the one that led to the stage
    problem: str = ""  # the last thing that went wrong
    image: KeptImage | None = None
    precopied: str = ""  # the id of the image that went ahead, and is synced on a target
    wanted_host: str | None = None
    tried: list[str] = field(default_factory=list)
    for_speed: bool = False  # nobody needs the job gone, so the move may cut no connection


@dataclass(frozen=True, slots=True)
class PendingCopy:
    """An image that is on its way to a host."""

    user: str
    sync: bool
    failed: tuple[str, ...]  # the hosts with which earlier tries failed


@dataclass(frozen=True, slots=True)
class QueuedMove:
    """A job that moves by way of the queue. After `until` it takes any host, so that it runs."""

    left: str
    wanted_host: str | None
    until: float


class LeaderState:
    def __init__(
        self, state: State, config: PoolConfig, policies: Mapping[str, Policy], account: str
    ) -> None:
        self.state, self.config, self.policies, self.account = state, config, policies, account
        self.now = Now(0.0, 0.0)
        self.hosts = HostTable((), {})
        self.links: dict[tuple[str, str], Link] = {}
        self.runs: dict[str, Run] = {}  # each placed job's present attempt
        self.runs_on: dict[str, dict[AttemptKey, Run]] = {}  # by host, with moves' targets
        self.moves: dict[str, Move] = {}
        self.departures: dict[str, QueuedMove] = {}  # by job
        self.preempted: set[str] = set()
        self.use = PresentUse()
        self.unreachable: dict[str, set[str]] = {}  # by user, the hosts whose link failed
        self.copies: dict[tuple[str, str], PendingCopy] = {}  # by image id and target
        self.pauses: dict[
            str, dict[str, float]
        ] = {}  # by job and host, when to try a restore again
        self.misfits: dict[int, dict[str, int]] = {}  # by array and host, tasks that did not start
        self.alarms: list[tuple[float, int]] = []  # a heap of deferred submissions' moments
        self.changed_hosts: set[str] = set()  # for watchers, who empty it
        self.warned: set[str] = set()  # users who were told that jobs cannot move
        self.old_leases_end_at = 0.0  # those given before the lease was shortened
        self.dirty = False  # a pass might start something
        self.instructions: list[Instruction] = []
        self._next_at: dict[str, float] = {}

    def record(self, record: Record) -> None:
        record.apply(self.state)
        self.instructions.append(record)

    def log(self, text: str) -> None:
        self.instructions.append(Log(text))

    def due(self, chore: str, every_s: float) -> bool:
        """True at most once in each such span."""
        if self.now.steady < self._next_at.get(chore, self.now.steady):
            return False
        self._next_at[chore] = self.now.steady + every_s
        return True

    def is_admin(self, user: str) -> bool:
        admins = self.config.admins
        return user == self.account or (bool(admins) and self.is_among(user, admins))

    def is_among(self, user: str, names: tuple[str, ...]) -> bool:
        """Whether a list of users and groups takes in this user."""
        return user in names or any(group.name in names for group in self.config.groups_of(user))

    def queue(self, name: str | None) -> QueueConfig:
        for queue in self.config.queues:
            if queue.name == name:
                return queue
        return _NO_QUEUE

    def policy(self, queue: QueueConfig) -> Policy:
        return self.policies[queue.policy or self.config.policy]


HANDLERS: dict[type, list[Callable[[LeaderState, Any], None]]] = {}
SERVERS: dict[type, Callable[[LeaderState, Asked[Any]], object]] = {}
# Each gives the reason why a submission's next job may not start now, or "".
LIMITS: list[Callable[[LeaderState, Submission], str]] = []


def on(
    event: type[E],
) -> Callable[[Callable[[LeaderState, E], None]], Callable[[LeaderState, E], None]]:
    """Have a function called for each event of a type."""

    def register(handler: Callable[[LeaderState, E], None]) -> Callable[[LeaderState, E], None]:
        HANDLERS.setdefault(event, []).append(handler)
        return handler

    return register


def serves(request: type[E]) -> Callable[[Callable[[LeaderState, Asked[E]], object]], Any]:
    """Have a function answer a request. It raises MaxrmError before it records anything.

    If it records, its answer is kept, and a repeat of the request gets that again.
    """

    def register(server: Callable[[LeaderState, Asked[E]], object]) -> Any:
        SERVERS[request] = server
        return server

    return register
