"""Messages between the scheduler and the runner of one user on one host.

A link is ordered while it lasts, but may break anywhere. The runner opens each link with a
Roster, and sends another every quarter lease (30 s at most). The answer, Renew, says what should
be true, so a lost message does no harm. All orders may repeat. A runner ignores orders of a
lower epoch than one that it has seen.
"""

from typing import Literal

from msgspec import Struct

from maxrm.model.cpus import CpuNeeds
from maxrm.model.failures import FailureKind
from maxrm.model.jobs import Outcome
from maxrm.model.spec import Interactive, TimeNotice

AttemptKey = tuple[str, int]  # job id, attempt number
Presence = Literal["", "attached", "detached", "idle"]


class Image(Struct, frozen=True, kw_only=True):
    """A checkpoint. Its id is unique in the pool, and safe as a file name."""

    id: str
    job: str
    size_mib: float
    made_at: float
    ran_s: float  # of the job in all, up to this image
    holds_locks: bool = False  # it cannot be restored while the attempt that made it lives
    connections: tuple[str, ...] = ()  # its peers outside the job, which a restore cuts off
    cpu: CpuNeeds | None = None  # release 0.1.0 does not tell


class Mobility(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """What a supervisor found when it last examined its running job."""

    blockers: tuple[str, ...] = ()  # why it cannot be saved now, each with what its user can do
    connections: tuple[str, ...] = ()  # its peers outside the job, which a move would cut off


class Load(Struct, frozen=True, array_like=True, gc=False):
    """What a job is using now. It is reported anew only when that has changed noticeably."""

    cpu_percent: float  # of one CPU
    memory_mib: int


class ClusterAsk(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """What a cluster must also be told, since it chooses the machine itself."""

    named: bool = False  # the user chose the cluster, so it reads the script's directives itself
    gpus: int = 0
    features: tuple[str, ...] = ()
    account: str | None = None


class Launch(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """All that a host needs to run one attempt. Paths are absolute."""

    command: tuple[str, ...]
    script: bytes | None = None
    dialect: str | None = None
    defaults: dict[str, str] = {}  # under `environment`
    environment: bytes = b""  # KEY=value, separated by NULs
    variables: dict[str, str] = {}  # over `environment`
    folder: str = "/"
    umask: int = 0o022
    input: str | None = None
    output: str | None = None
    error: str | None = None  # may be the same as `output`
    append: bool = False
    interactive: Interactive | None = None
    name: str = ""
    cpus: int = 1
    memory_mib: int | None = None
    gpus: tuple[int, ...] | None = None  # device numbers; None on a host that has none
    time_limit_s: float | None = None
    ran_s: float = 0.0  # of the time limit, already used
    guest: bool = False  # it yields to the host's owner
    pool_account: str = ""  # who runs the monitor slave; empty means the job's own user
    movable: bool = False  # it runs in namespaces, and can be checkpointed
    restart: bool = True  # if not, its record is made durable before it starts
    leased: bool = True  # if not, it could never start elsewhere, and has no lease to expire
    checkpoint_every_s: float | None = None
    checkpoint_signal: int | None = None
    checkpoint_exit_code: int | None = None
    image_cap_mib: int = 20_480
    spool: str | None = None
    stage_in: tuple[str, ...] = ()
    stage_out: tuple[str, ...] = ()
    cluster: ClusterAsk | None = None
    serial: int = 0  # counts the pool's placements, so that no two jobs get the same process ids
    all_cpus: bool = False  # it is not confined to `cpus` of the host's CPUs
    ulimits: dict[str, int] = {}  # as in JobSpec
    script_path: str | None = None  # as in JobSpec
    shared_logs: tuple[str, ...] = ()  # those of `output` and `error` that other tasks write too
    old_logs: dict[str, tuple[int, int]] = {}  # as in JobSpec
    cpu_baseline: str = ""  # the job is trusted to keep to this; its variables are in `defaults`
    idle_limit_s: float | None = None  # how long it may stay while it is detached and idle
    hosts: tuple[str, ...] = ()  # all of the job's, if it asked for a number of them
    slots: tuple[int, ...] = ()  # how many ranks MPI is to start on each of those
    time_notice: TimeNotice | None = None
    log_mode: int | None = None


class _AttemptMessage(Struct, frozen=True, tag=True, omit_defaults=True, gc=False):
    pass


class StartAttempt(_AttemptMessage, frozen=True):
    job: str
    attempt: int
    launch: Launch
    clock: float  # from this link's newest Roster; the lease counts from it
    lease_s: float
    closed: tuple[tuple[float, float], ...] = ()  # as in Renew
    image: Image | None = None  # restore this, which is on the host, instead of starting afresh
    # The target of a move: it stays stopped once restored, until a Renew or SetPaused thaws it.
    paused: bool = False


class StopAttempt(_AttemptMessage, frozen=True):
    """End the attempt, and report `outcome`. An unknown attempt is reported as lost.

    cancelled: TERM, then KILL. migrated, lost: KILL, without letting it run again or touching its
    files. evicted: as for an owner's claim, so checkpointed first if that can be done.
    """

    job: str
    attempt: int
    outcome: Literal["cancelled", "migrated", "lost", "evicted"]


class SetPaused(_AttemptMessage, frozen=True):
    """Freeze for the scheduler's sake, or lift that. The host's own reasons stay in force."""

    job: str
    attempt: int
    paused: bool


class CheckpointAttempt(_AttemptMessage, frozen=True):
    """Answered by Checkpointed or CheckpointFailed. With `pause`, as if SetPaused came first."""

    job: str
    attempt: int
    pause: bool
    in_transit: bool = False  # it is to be copied at once, so the job need not wait for this disk
    # If the job would rewrite most of its memory within this time, the image is not wanted, and
    # the answer is a failure of the kind "rewritten".
    useful_for_s: float = 0.0


class ForgetAttempt(_AttemptMessage, frozen=True):
    """Acknowledges AttemptEnded."""

    job: str
    attempt: int


class DropImages(_AttemptMessage, frozen=True):
    ids: tuple[str, ...]


class RunHook(_AttemptMessage, frozen=True):
    """Run a job's --on-end line and send its mail, once. It is repeated until HookEnded comes."""

    job: str
    key: str  # tells it from every other hook that the pool has had; safe as a file name
    line: str | None
    mail: tuple[str, ...]
    subject: str
    text: str
    state: str
    folder: str
    environment: bytes  # as in Launch
    umask: int


class HookEnded(_AttemptMessage, frozen=True):
    job: str
    problem: str = ""


class Renew(_AttemptMessage, frozen=True):
    """Leases the attempts listed until `clock + lease_s`, and says which must be paused."""

    clock: float
    lease_s: float
    attempts: tuple[tuple[str, int, bool], ...]  # job, attempt, paused
    closed: tuple[tuple[float, float], ...] = ()  # Unix times between which no job may be here
    time_limits_s: tuple[float | None, ...] = ()  # one for each attempt, since they can be edited
    serial: tuple[int, int] = (0, 0)  # the leader's epoch, and how many renewals it has sent


class AttemptStarted(_AttemptMessage, frozen=True):
    """The program was executed, or its image restored."""

    job: str
    attempt: int
    remarks: tuple[str, ...] = ()  # as in AttemptChanged


class AttemptChanged(_AttemptMessage, frozen=True):
    """The host's own view of a live attempt. Sent when the reasons change, and in each Roster."""

    job: str
    attempt: int
    started: bool = True
    frozen: Literal["", "owner", "lease", "slave_silent"] = ""  # the host's reason, not SetPaused
    wanted_away: bool = False  # an interactive guest whose owner is back
    ran_s: float = 0.0
    cpu_s: float = 0.0
    memory_mib: int = 0
    image: Image | None = None  # the newest that this attempt made
    note: str = ""  # what holds it up, or what a cluster says of it
    mobility: Mobility | None = None  # None until it has been examined, and if it is not movable
    remarks: tuple[str, ...] = ()  # what its restore did that its user should know
    load: Load | None = None  # None until it has been measured
    # Of an interactive job that can do without a client: "attached", "detached", or "idle" if it
    # is detached and has done nothing for a while.
    presence: Presence = ""
    leaving: bool = False  # its host has begun to evict it

    def news(self) -> tuple[object, ...]:
        """The fields whose change is passed on at once. The others can wait for a Roster."""
        reasons = self.started, self.frozen, self.wanted_away, self.note
        return *reasons, self.mobility, self.load, self.presence, self.leaving


class Checkpointed(_AttemptMessage, frozen=True):
    """A good image is on the host; also sent unasked, for periodic ones."""

    job: str
    attempt: int
    image: Image
    paused: bool  # the job has not run since, and will not until the scheduler says so


class CheckpointFailed(_AttemptMessage, frozen=True):
    job: str
    attempt: int
    reason: str
    kind: FailureKind = "unknown"


class AttemptEnded(_AttemptMessage, frozen=True):
    """No process of the attempt is left. Repeated on each link until ForgetAttempt."""

    job: str
    attempt: int
    outcome: Outcome
    exit_code: int | None = None  # 126 or 127, with not_started, for a bad or missing program
    signal: int | None = None
    detail: str = ""
    ran_s: float = 0.0
    cpu_s: float = 0.0
    peak_memory_mib: int = 0
    ended_at: float | None = None  # by the host's clock
    image: Image | None = None  # the newest that this attempt made
    remarks: tuple[str, ...] = ()  # as in AttemptChanged
    # With restore_failed, what kind of failure `detail` describes. An attempt that was evicted as
    # host_unfit used an instruction beyond its CPU baseline.
    kind: FailureKind = "unknown"
    idled: bool = False  # it left because it had been detached and idle for too long


class Roster(_AttemptMessage, frozen=True):
    """Every attempt that the runner has a record of, and every image that it holds."""

    clock: float  # the host's CLOCK_BOOTTIME
    live: tuple[AttemptChanged, ...] = ()
    ended: tuple[AttemptEnded, ...] = ()
    images: tuple[tuple[str, str], ...] = ()  # job, image id
    # The serial of the last Renew that the runner obeyed, which shows how old this Roster is.
    # Runners of release 0.1.0 and the adapters of clusters do not tell.
    renewal: tuple[int, int] | None = None


Order = (
    StartAttempt
    | StopAttempt
    | SetPaused
    | CheckpointAttempt
    | ForgetAttempt
    | DropImages
    | Renew
    | RunHook
)
AttemptReport = AttemptStarted | AttemptChanged | Checkpointed | CheckpointFailed | AttemptEnded
Report = AttemptReport | Roster | HookEnded
