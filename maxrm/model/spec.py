"""What a user asks for: one job, or an array of them."""

import os
import signal
from typing import Any, Literal

from msgspec import Struct

from maxrm.model.errors import InvalidInput
from maxrm.model.tasks.ulimits import ULIMITS

MOST_TASKS = 250_000
MOST_SCRIPT_BYTES = 512 * 1024
MOST_TEXT_BYTES = 1024 * 1024
MOST_LINES_BYTES = 24 * 1024 * 1024


class Interactive(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How the streams of a job that a client attends are wired; pipes unless `pty`."""

    pty: bool = False
    rows: int = 24
    columns: int = 80
    modes: bytes = b""  # the client's terminal settings
    pipes: tuple[int, ...] = ()  # with a pty, those of fds 0 to 2 that are pipes all the same
    x11: bool = False
    merged: bool = False  # stdout and stderr are one pipe, so they keep their order
    inside: str | None = None  # the job that runs the client, which must not be preempted for it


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
    ulimits: dict[str, int] | None = None  # soft limits by their names in ULIMITS; -1 is unlimited
    script_path: str | None = None  # the submitted file, if the script should run from its folder
    # The size and the modification time in nanoseconds that logs had at submission, by path. A log
    # that tasks share is emptied only by a task that finds it so. Set by the client.
    old_logs: dict[str, tuple[int, int]] = {}


_RANGES: dict[str, tuple[float, float]] = {
    "cpus": (1, 1_000_000),
    "memory_mib": (1, 2**40),
    "gpus": (0, 1024),
    "gpu_memory_mib": (1, 2**40),
    "time_limit_s": (0.001, 4e9),
    "estimate_s": (0.001, 4e9),
    "min_speed": (0, 1e6),
    "umask": (0, 0o777),
    "max_running": (1, 2**31),
    "start_at": (0, 2.5e11),
    "deadline": (0, 2.5e11),
    "priority": (-1000, 1000),
    "retries": (0, 1000),
    "checkpoint_every_s": (0, 4e9),
    "checkpoint_signal": (1, 64),
    "checkpoint_exit_code": (0, 255),
}
_LABELS = ("os", "arch", "host", "cluster", "reservation", "queue", "account", "spool")
_NOT_INTERACTIVE = (
    "tasks", "lines", "after", "after_any", "after_failure", "start_at", "at_night", "hold",
    "retries", "cluster",
)  # fmt: skip


def check_spec(spec: JobSpec) -> None:
    """Raise InvalidInput, naming the field, if no pool could make sense of the job."""
    if not spec.command or not spec.command[0]:
        raise InvalidInput("the job has no command", "command")
    for field in _RANGES:
        check_range(field, getattr(spec, field))
    if spec.interactive:
        for field in _NOT_INTERACTIVE:
            if getattr(spec, field):
                raise InvalidInput(
                    f"an interactive job starts now and once, so it takes no {field}; use submit",
                    field,
                )
    if spec.script and len(spec.script) > MOST_SCRIPT_BYTES:
        raise InvalidInput(f"the script is over the limit of {MOST_SCRIPT_BYTES} bytes", "script")
    _check_ulimits(spec.ulimits or {})
    if spec.script_path is not None and not os.path.isabs(spec.script_path):
        raise InvalidInput("the script's path must be absolute", "script_path")
    _check_text(spec)
    _check_streams(spec)
    _check_array(spec)

    from maxrm.model.tasks.expansion import check_largest_task

    check_largest_task(spec, spec.tasks, spec.lines)


def check_range(field: str, value: Any) -> None:
    """Raise InvalidInput if the field is a number that has a range, and this is outside it."""
    if value is None or field not in _RANGES:
        return
    least, most = _RANGES[field]
    if not least <= value <= most:
        raise InvalidInput(_beyond(field, value, least, most), field)
    if field == "checkpoint_signal" and value in (signal.SIGKILL, signal.SIGSTOP):
        raise InvalidInput("no program can catch that signal; use one such as USR1", field)


def _beyond(field: str, value: float, least: float, most: float) -> str:
    if field in ("start_at", "deadline"):
        return "the moment must lie between the years 1970 and 9800"
    name = field.removesuffix("_mib").removesuffix("_s").replace("_", " ")
    if name.count(" ") < field.count("_") and value < least:
        return f"{name} must be more than zero"
    return f"{name} is {value}, but must be from {least} to {most:.0f}"


def _check_ulimits(ulimits: dict[str, int]) -> None:
    for name, value in ulimits.items():
        if name not in ULIMITS:
            raise InvalidInput(f"there is no limit {name!r}; use {', '.join(ULIMITS)}", "ulimits")
        if not -1 <= value < 2**63:
            raise InvalidInput(f"the limit {name} is {value}; use -1 for no limit", "ulimits")


def _check_text(spec: JobSpec) -> None:
    variables = {**(spec.environment or {}), **spec.env}
    for key in variables:
        if not key or "=" in key:
            raise InvalidInput(f"{key!r} cannot be the name of an environment variable", "env")
    texts = {
        "command": spec.command,
        "env": (*variables, *variables.values()),
        "folder": (spec.folder or "",),
        "output": (spec.input or "", spec.output or "", spec.error or ""),
        "name": (spec.name or "",),
        "script_path": (spec.script_path or "",),
        "lines": spec.lines,
        "tags": spec.tags,
        **{field: (getattr(spec, field) or "",) for field in _LABELS},
    }
    for field, words in texts.items():
        text = " ".join(words)
        limit = MOST_LINES_BYTES if field == "lines" else MOST_TEXT_BYTES
        if "\0" in text:
            raise InvalidInput(f"{field} holds a NUL byte, which no program can be given", field)
        if len(text) > limit:
            raise InvalidInput(f"{field} is over the limit of {limit} bytes", field)


def _check_streams(spec: JobSpec) -> None:
    if not spec.input or spec.input.startswith("/dev/"):
        return
    source, *logs = (
        os.path.normpath(os.path.join(spec.folder or "", path))
        for path in (spec.input, spec.output, spec.error)
        if path
    )
    if source in logs:
        raise InvalidInput(
            f"{spec.input} is the input, and writing output there would destroy it; "
            "name another file",
            "output",
        )


def _check_array(spec: JobSpec) -> None:
    count = max(len(spec.tasks), len(spec.lines))
    if count > MOST_TASKS:
        raise InvalidInput(
            f"the array has {count} tasks, over the limit of {MOST_TASKS}; split it", "tasks"
        )
    if spec.tasks and spec.lines and len(spec.tasks) != len(spec.lines):
        raise InvalidInput(
            f"there are {len(spec.tasks)} tasks but {len(spec.lines)} lines", "lines"
        )
    if spec.dialect == "condor":
        from maxrm.model.tasks.dialects import condor_task

        for line in spec.lines:
            condor_task(line)
    if len(set(spec.tasks)) != len(spec.tasks):
        raise InvalidInput("the array names a task twice", "tasks")
    if spec.tasks and not 0 <= min(spec.tasks) <= max(spec.tasks) < 2**31:
        raise InvalidInput("task numbers must be from 0 to 2147483647", "tasks")
