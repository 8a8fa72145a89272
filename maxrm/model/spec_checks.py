"""Checks that a JobSpec makes sense. The client and the scheduler both run them."""

import posixpath
import re
from typing import Any

from maxrm.model.cpus import BASELINES, NATIVE
from maxrm.model.errors import InvalidInput
from maxrm.model.platforms import LINUX_SIGNALS
from maxrm.model.spec import (
    MAX_LINES_BYTES,
    MAX_SCRIPT_BYTES,
    MAX_TASKS,
    MAX_TEXT_BYTES,
    JobSpec,
)
from maxrm.model.tasks import sweeps
from maxrm.model.tasks.dialects import condor_task
from maxrm.model.tasks.expansion import check_largest_task
from maxrm.model.tasks.ulimits import ULIMIT_NAMES

_RANGES: dict[str, tuple[float, float]] = {
    "cpus": (1, 1_000_000),
    "nodes": (1, 10_000),
    "memory_mib": (1, 2**40),
    "gpus": (0, 1024),
    "gpu_memory_mib": (1, 2**40),
    "time_limit_s": (0.001, 4e9),
    "estimate_s": (0.001, 4e9),
    "min_speed": (0, 1e6),
    "umask": (0, 0o777),
    "log_mode": (0, 0o777),
    "max_running": (1, 2**31),
    "start_at": (0, 2.5e11),
    "deadline": (0, 2.5e11),
    "priority": (-1000, 1000),
    "retries": (0, 1000),
    "checkpoint_every_s": (0, 4e9),
    "checkpoint_signal": (1, 64),
    "checkpoint_exit_code": (0, 255),
}
_ADDRESS = re.compile(r"\w[\w.+='-]{0,63}(@[\w.-]{1,253})?", re.ASCII)
_MOST_ADDRESSES = 20
MOST_ALTERNATIVES = 256
_LABELS = ("os", "arch", "host", "cluster", "reservation", "queue", "account", "spool")
_NOT_INTERACTIVE = (
    "tasks", "lines", "after", "after_any", "after_failure", "start_at", "at_night", "hold",
    "retries", "cluster", "after_start", "after_each", "after_namesakes",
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
    if spec.script and len(spec.script) > MAX_SCRIPT_BYTES:
        raise InvalidInput(f"the script is over the limit of {MAX_SCRIPT_BYTES} bytes", "script")
    if spec.cpu_baseline not in (None, NATIVE, *BASELINES):
        known = f"{', '.join(BASELINES)} or {NATIVE}"
        raise InvalidInput(f"the CPU baseline must be {known}", "cpu_baseline")
    _check_ulimits(spec.ulimits or {})
    if spec.script_path is not None and not posixpath.isabs(spec.script_path):
        raise InvalidInput("the script's path must be absolute", "script_path")
    for address in spec.mail:
        check_address(address)
    if len(spec.mail) > _MOST_ADDRESSES:
        raise InvalidInput(f"mail can go to at most {_MOST_ADDRESSES} addresses", "mail")
    _check_hosts(spec)
    _check_text(spec)
    _check_streams(spec)
    _check_array(spec)

    check_largest_task(spec, spec.tasks, spec.lines)


def check_range(field: str, value: Any) -> None:
    """Raise InvalidInput if the field is a number that has a range, and this is outside it."""
    if value is None or field not in _RANGES:
        return
    least, most = _RANGES[field]
    if not least <= value <= most:
        raise InvalidInput(_range_message(field, value, least, most), field)
    if field == "checkpoint_signal" and value in (LINUX_SIGNALS["KILL"], LINUX_SIGNALS["STOP"]):
        raise InvalidInput("no program can catch that signal; use one such as USR1", field)


def check_address(address: str) -> None:
    """sendmail would take some other texts for options, files or programs."""
    if not _ADDRESS.fullmatch(address):
        raise InvalidInput(f"{address!r} is not a mail address; write it like me@lab.org", "mail")


def _range_message(field: str, value: float, least: float, most: float) -> str:
    if field in ("start_at", "deadline"):
        return "the moment must lie between the years 1970 and 9800"
    name = field.removesuffix("_mib").removesuffix("_s").replace("_", " ")
    if name.count(" ") < field.count("_") and value < least:
        return f"{name} must be more than zero"
    return f"{name} is {value}, but must be from {least} to {most:.0f}"


def _check_hosts(spec: JobSpec) -> None:
    for name, count in spec.uses.items():
        if not 1 <= count <= 10**9:
            raise InvalidInput(f"it must use at least 1 of {name[:50]}, not {count}", "uses")
    if len(spec.alternatives) > MOST_ALTERNATIVES:
        raise InvalidInput(f"a job may have {MOST_ALTERNATIVES} alternatives", "alternatives")
    if (notice := spec.time_notice) and not (1 <= notice.signal <= 64 and notice.before_s >= 0):
        raise InvalidInput("a notice needs a signal from 1 to 64, and a time", "time_notice")
    conflicts = {
        "host": "--host names one host; choose several with --tag or --exclude",
        "movable": "it cannot be --movable; it can save itself with --checkpoint-signal",
        "stage_in": "it cannot stage files, so its hosts must share its folder",
        "stage_out": "it cannot stage files, so its hosts must share its folder",
    }
    for field, advice in conflicts.items() if spec.host_count > 1 else ():
        if getattr(spec, field):
            raise InvalidInput(f"the job needs {spec.nodes} hosts at once, and {advice}", field)


def _check_ulimits(ulimits: dict[str, int]) -> None:
    for name, value in ulimits.items():
        if name not in ULIMIT_NAMES:
            raise InvalidInput(
                f"there is no limit {name!r}; use {', '.join(ULIMIT_NAMES)}", "ulimits"
            )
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
        "on_end": (spec.on_end or "",),
        "lines": spec.lines,
        "tags": spec.tags,
        "uses": tuple(spec.uses),
        "labels": (*spec.labels, *spec.labels.values()),
        "renames": (*spec.renames, *spec.renames.values()),
        "alternatives": tuple(map(repr, spec.alternatives)),
        **{field: (getattr(spec, field) or "",) for field in _LABELS},
    }
    for field, words in texts.items():
        text = " ".join(words)
        limit = MAX_LINES_BYTES if field == "lines" else MAX_TEXT_BYTES
        if "\0" in text:
            raise InvalidInput(f"{field} holds a NUL byte, which no program can be given", field)
        if len(text) > limit:
            raise InvalidInput(f"{field} is over the limit of {limit} bytes", field)


def _check_streams(spec: JobSpec) -> None:
    if not spec.input or spec.input.startswith("/dev/"):
        return
    source, *logs = (
        posixpath.normpath(posixpath.join(spec.folder or "", path))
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
    if count > MAX_TASKS:
        raise InvalidInput(
            f"the array has {count} tasks, over the limit of {MAX_TASKS}; split it", "tasks"
        )
    if spec.tasks and spec.lines and len(spec.tasks) != len(spec.lines):
        raise InvalidInput(
            f"there are {len(spec.tasks)} tasks but {len(spec.lines)} lines", "lines"
        )
    if spec.dialect == "condor":
        for line in spec.lines:
            condor_task(line)
    if spec.parameters:
        sweeps.check_names(spec.parameters)
        if spec.dialect == "condor" or not spec.lines:
            raise InvalidInput("a sweep needs its own lines, and no HTCondor file", "parameters")
        for line in spec.lines:
            sweeps.values_of(spec, line)
    if len(set(spec.tasks)) != len(spec.tasks):
        raise InvalidInput("the array names a task twice", "tasks")
    if spec.tasks and not 0 <= min(spec.tasks) <= max(spec.tasks) < 2**31:
        raise InvalidInput("task numbers must be from 0 to 2147483647", "tasks")
