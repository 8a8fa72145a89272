"""What a job inherits from the process that submits it."""

import os
import re
import stat
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

import msgspec
from msgspec.structs import asdict, replace

from maxrm.model.errors import InvalidInput
from maxrm.model.spec import MOST_TASKS, JobSpec, check_spec
from maxrm.model.tasks import expansion
from maxrm.model.tasks.inheritance import without_enclosing_job
from maxrm.model.tasks.ulimits import soft_limits

# These name things of one login session or one host, which mean nothing where the job runs.
_SESSION_NAMES = frozenset(
    {
        "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "WINDOWID", "DBUS_SESSION_BUS_ADDRESS",
        "SESSION_MANAGER", "DESKTOP_SESSION", "XDG_RUNTIME_DIR", "XDG_SEAT", "XDG_VTNR",
        "GPG_AGENT_INFO", "GPG_TTY", "KRB5CCNAME", "TMUX", "TMUX_PANE", "STY", "HOSTNAME",
        "SSH_AUTH_SOCK", "SSH_AGENT_PID", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY",
        "MAXRM_JOB_ID", "MAXRM_TASK_ID", "MAXRM_CPUS", "MAXRM_HOST", "CUDA_VISIBLE_DEVICES",
        "OLDPWD", "PWD", "_",
    }
)  # fmt: skip


def complete_spec(spec: JobSpec) -> JobSpec:
    """The checked job, with what it leaves open taken from this process. Needs no pool."""
    spec = _conformed(spec)
    check_spec(spec)
    system = os.uname()
    environment = spec.environment
    if environment is None:
        environment = {
            key: value
            for key, value in without_enclosing_job(os.environ).items()
            if key and key not in _SESSION_NAMES and not key.startswith("XDG_SESSION_")
        }
    elif "MAXRM_JOB_ID" in environment:  # a copy of the environment of a job
        environment = dict(without_enclosing_job(environment))
    # Naming a host or an OS is being told otherwise.
    elsewhere = spec.host or spec.cluster
    spec = replace(
        spec,
        name=spec.name or os.path.basename(spec.command[0]),
        environment=environment,
        folder=absolute_job_path(spec.folder or ""),
        umask=_umask() if spec.umask is None else spec.umask,
        os=spec.os or ("any" if elsewhere else system.sysname),
        arch=spec.arch or ("any" if elsewhere or _foreign(spec.os) else system.machine),
        tasks=spec.tasks or tuple(range(1, len(spec.lines) + 1)),
        ulimits=soft_limits() if spec.ulimits is None else spec.ulimits,
    )
    return _with_shared_logs(spec) if len(spec.tasks) > 1 else spec


def _with_shared_logs(spec: JobSpec) -> JobSpec:
    """The array, prepared so that no task wipes out what another wrote to the same log."""
    lines = spec.lines or (None,) * len(spec.tasks)
    user = os.environ.get("USER", "")
    tasks = (expansion.TaskIdentity(0, *task, user) for task in zip(spec.tasks, lines, strict=True))
    shared = expansion.shared_logs(spec, expansion.TaskIdentity(0, spec.tasks[0], lines[0], user))
    if shared and (spec.stage_in or spec.stage_out):
        return replace(spec, append=True)  # their logs are written when they are fetched
    if _may_repeat_names(spec):
        streams = (expansion.paths_of(spec, who) for who in tasks)
        logs = Counter(path for paths in streams for path in {paths.output, paths.error})
        if any(n > 1 and path not in (None, os.devnull, *shared) for path, n in logs.items()):
            return replace(spec, append=True)
    old_logs = {}
    for path in shared:
        with suppress(OSError):
            if stat.S_ISREG((status := os.stat(path)).st_mode):
                old_logs[path] = status.st_size, status.st_mtime_ns
    return replace(spec, old_logs=old_logs)


def _may_repeat_names(spec: JobSpec) -> bool:
    """Whether a log's name may be the same for some tasks, although it depends on the task."""
    names = f"{spec.output} {spec.error}"
    if spec.dialect == "condor":
        return bool(spec.lines)
    repeated_line = "{line}" in names and len(set(spec.lines)) < len(spec.lines)
    return repeated_line or (spec.dialect == "slurm" and bool(re.search(r"%\d*b", names)))


def _conformed(spec: JobSpec) -> JobSpec:
    """With the types that its fields declare, which making a JobSpec does not check."""
    fields = asdict(spec)
    for field in ("folder", "input", "output", "error", "script_path"):
        fields[field] = _text(fields[field])
    for field in ("command", "stage_in", "stage_out"):
        if isinstance(fields[field], list | tuple):
            fields[field] = [_text(word) for word in fields[field]]
    if isinstance(fields["tasks"], range):
        fields["tasks"] = tuple(fields["tasks"][: MOST_TASKS + 1])
    if isinstance(fields["environment"], Mapping):
        fields["environment"] = dict(fields["environment"])
    try:
        return msgspec.convert(fields, JobSpec, builtin_types=(bytes,))
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$.")
        field = re.split(r"\W", path)[0]
        raise InvalidInput(f"the job's {field} has the wrong type: {problem}", field) from None


def _text(value: object) -> object:
    return os.fsdecode(value) if isinstance(value, os.PathLike) else value


def absolute_job_path(path: str) -> str:
    """The path as other hosts should know it."""
    return os.path.normpath(path if os.path.isabs(path) else f"{_folder()}/{path}")


def _foreign(wanted_os: str | None) -> bool:
    return wanted_os is not None and not wanted_os.lower().startswith(os.uname().sysname.lower())


def _folder() -> str:
    """The working folder as the shell names it, for a link may lead elsewhere on other hosts."""
    logical = os.environ.get("PWD", "")
    try:
        if os.path.isabs(logical) and os.path.samefile(logical, "."):
            return logical
    except OSError:
        pass
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise InvalidInput("the current folder no longer exists; cd to one", "folder") from None


def _umask() -> int:
    try:
        with open("/proc/self/status", "rb", buffering=0) as status:
            return int(status.read(256).partition(b"Umask:")[2][:6], 8)
    except (OSError, ValueError):
        # Reading it this way changes it for a moment, under the feet of other threads.
        mask = os.umask(0o077)
        os.umask(mask)
        return mask
