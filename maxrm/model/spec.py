"""What a user asks for: one job, or an array of them."""

from typing import Literal

from msgspec import Struct

MAX_TASKS = 250_000
MAX_SCRIPT_BYTES = 512 * 1024
MAX_TEXT_BYTES = 1024 * 1024
MAX_LINES_BYTES = 24 * 1024 * 1024

Session = Literal["terminal", "pipes", "desktop", "jupyter"]  # the kinds of interactive job
SignalTarget = Literal["job", "script", "steps"]


class Interactive(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How the streams of an interactive job are set up. They are pipes unless `pty` is set."""

    pty: bool = False
    rows: int = 24
    columns: int = 80
    modes: bytes = b""  # the client's terminal settings
    pipes: tuple[int, ...] = ()  # with a pty, those of fds 0 to 2 that are pipes all the same
    x11: bool = False
    merged: bool = False  # stdout and stderr are one pipe, so they keep their order
    inside: str | None = None  # the job that runs the client, which must not be preempted for it
    detached: bool = False  # it needs no client, and goes on without one
    serves: Literal["", "desktop", "jupyter"] = ""  # what `attach` shows besides its output

    @property
    def session(self) -> Session:
        return self.serves or ("terminal" if self.pty else "pipes")


class Alternative(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One way in which a host can suit a job. The fields mean what those of JobSpec do."""

    host: str | None = None
    exclude: tuple[str, ...] = ()
    os: str | None = None
    arch: str | None = None
    cpus: int = 1
    memory_mib: int | None = None
    gpus: int = 0


class TimeNotice(Struct, frozen=True):
    """A signal that tells a job of its time limit."""

    signal: int
    before_s: float
    to_steps: bool = False  # it goes to the job's steps, and not to its first process


class JobSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A job. Fields left as None are taken from the submitter, or chosen by the pool.

    Text may hold surrogate escapes, as `os.fsdecode` makes them. Moments are Unix times.
    """

    command: tuple[str, ...]
    script: bytes | None = None  # run instead of command[0], which then only names it
    dialect: Literal["slurm", "pbs", "condor"] | None = None  # whose variables the job expects
    name: str | None = None
    interactive: Interactive | None = None

    cpus: int = 1
    memory_mib: int | None = None
    gpus: int = 0
    gpu_memory_mib: int | None = None
    time_limit_s: float | None = None
    estimate_s: float | None = None

    os: str | None = None  # a name, a name and release, or "any"
    arch: str | None = None  # or "any"
    tags: tuple[str, ...] = ()
    min_speed: float | None = None
    host: str | None = None
    exclude: tuple[str, ...] = ()
    cluster: str | None = None
    overflow: bool = False  # may go to a cluster after waiting too long
    reservation: str | None = None

    environment: dict[str, str] | None = None  # the whole environment
    env: dict[str, str] = {}  # set on top of it
    folder: str | None = None
    umask: int | None = None
    input: str | None = None
    output: str | None = None
    error: str | None = None
    append: bool = False  # keep what the output files already hold
    stage_in: tuple[str, ...] = ()
    stage_out: tuple[str, ...] = ()
    spool: str | None = None  # names the staged inputs; set by the client

    tasks: tuple[int, ...] = ()  # an array's task numbers; 1 to N if only `lines` is given
    lines: tuple[str, ...] = ()  # one for each task
    max_running: int | None = None

    after: tuple[str, ...] = ()  # jobs that must complete first
    after_any: tuple[str, ...] = ()  # jobs that must end first
    after_failure: tuple[str, ...] = ()  # jobs that must fail first
    start_at: float | None = None
    at_night: bool = False
    deadline: float | None = None
    priority: int = 0
    queue: str | None = None
    account: str | None = None
    hold: bool = False

    retries: int = 0
    restart: bool = True
    movable: bool | None = None
    checkpoint_every_s: float | None = None  # 0 means never
    checkpoint_signal: int | None = None
    checkpoint_exit_code: int | None = None  # means "I saved my state; start me again"

    all_cpus: bool = False  # it may use every CPU of its host, though it reserves only `cpus`
    ulimits: dict[str, int] | None = None  # soft limits by name (see ULIMIT_NAMES); -1 is none
    script_path: str | None = None  # the submitted file, if the script should run from its folder
    # The size and the modification time in nanoseconds that logs had at submission, by path. A log
    # that tasks share is emptied only by a task that finds it so. Set by the client.
    old_logs: dict[str, tuple[int, int]] = {}
    cpu_baseline: str | None = None  # such as "x86-64-v2", or "native"; None leaves it to the pool
    parameters: tuple[str, ...] = ()  # the names of the values in `lines`; see `client.sweep`

    on_end: str | None = None  # a shell line to run once the job or the whole array has ended
    mail: tuple[str, ...] = ()  # the addresses to tell then
    mail_only_failure: bool = False  # send none if it completed

    nodes: int | None = None  # hosts at once; `cpus`, `memory_mib` and `gpus` are then for each
    exclusive: bool = False  # no other job shares its hosts
    uses: dict[str, int] = {}  # how many it holds of each of the pool's counted resources
    alternatives: tuple[Alternative, ...] = ()  # if there are any, a host must meet one of them
    after_start: tuple[str, ...] = ()  # jobs that must start first
    after_each: tuple[str, ...] = ()  # arrays whose task of the same number must complete first
    after_namesakes: bool = False  # its user's earlier jobs of the same name must end first
    after_either: bool = False  # one of its dependencies is enough
    time_notice: TimeNotice | None = None
    log_mode: int | None = None  # the permissions of logs that it makes, if not private ones
    renames: dict[str, str] = {}  # where staged results go when they are fetched, by their names
    labels: dict[str, str] = {}  # notes that are only shown, such as Slurm's comment

    @property
    def host_count(self) -> int:
        return self.nodes or 1

    @property
    def total_cpus(self) -> int:
        return self.cpus * self.host_count
