"""Completes a JobSpec with what the job inherits from the process that submits it.

A job runs on Linux. From another system it therefore inherits no OS, architecture or resource
limits, and from Windows no environment, folder or umask either.
"""

import os
import posixpath
import re
import stat
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

import msgspec
from msgspec.structs import asdict, replace

from maxrm.model.errors import InvalidInput
from maxrm.model.platforms import DEV_NULL, is_linux, is_unix
from maxrm.model.spec import MAX_TASKS, JobSpec
from maxrm.model.spec_checks import check_spec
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
_PLAIN_ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/bin:/bin"}
_PLAIN_UMASK = 0o022


def complete_spec(spec: JobSpec) -> JobSpec:
    """Check the job, and fill in the fields that it leaves open. This needs no pool."""
    spec = _with_declared_types(spec)
    check_spec(spec)
    system, arch = _default_platform(spec)
    spec = replace(
        spec,
        name=spec.name or os.path.basename(spec.command[0]),
        environment=_environment(spec.environment),
        folder=absolute_job_path(spec.folder or ""),
        umask=_umask() if spec.umask is None else spec.umask,
        os=spec.os or system,
        arch=spec.arch or arch,
        tasks=spec.tasks or tuple(range(1, len(spec.lines) + 1)),
        ulimits=soft_limits() if spec.ulimits is None else spec.ulimits,
    )
    return _with_shared_logs(spec) if len(spec.tasks) > 1 else spec


def _default_platform(spec: JobSpec) -> tuple[str, str]:
    """The OS and architecture of this machine, unless the job is meant for another kind."""
    if spec.host or spec.cluster or not is_linux():
        return "any", "any"
    is_other_os = spec.os is not None and not spec.os.lower().startswith("linux")
    return "Linux", "any" if is_other_os else os.uname().machine


def _environment(given: dict[str, str] | None) -> dict[str, str]:
    if given is not None:
        is_copy_of_a_job = "MAXRM_JOB_ID" in given
        return dict(without_enclosing_job(given)) if is_copy_of_a_job else given
    if not is_unix():
        return dict(_PLAIN_ENVIRONMENT)
    return {
        key: value
        for key, value in without_enclosing_job(os.environ).items()
        if key and key not in _SESSION_NAMES and not key.startswith("XDG_SESSION_")
    }


def _with_shared_logs(spec: JobSpec) -> JobSpec:
    """Prepare an array so that no task truncates a log that another task has written to."""
    lines = spec.lines or (None,) * len(spec.tasks)
    user = os.environ.get("USER", "")
    tasks = (expansion.TaskIdentity(0, *task, user) for task in zip(spec.tasks, lines, strict=True))
    shared = expansion.shared_logs(spec, expansion.TaskIdentity(0, spec.tasks[0], lines[0], user))
    if shared and (spec.stage_in or spec.stage_out):
        return replace(spec, append=True)  # their logs are written when they are fetched
    if _may_repeat_names(spec):
        streams = (expansion.paths_of(spec, who) for who in tasks)
        logs = Counter(path for paths in streams for path in {paths.output, paths.error})
        if any(n > 1 and path not in (None, DEV_NULL, *shared) for path, n in logs.items()):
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
    if any(f"{{{name}}}" in names for name in spec.parameters):
        return True
    repeated_line = "{line}" in names and len(set(spec.lines)) < len(spec.lines)
    return repeated_line or (spec.dialect == "slurm" and bool(re.search(r"%\d*b", names)))


def _with_declared_types(spec: JobSpec) -> JobSpec:
    """Convert the fields to their declared types, which a JobSpec's constructor does not check."""
    fields = asdict(spec)
    for field in ("folder", "input", "output", "error", "script_path"):
        fields[field] = _text(fields[field])
    for field in ("command", "stage_in", "stage_out"):
        if isinstance(fields[field], list | tuple):
            fields[field] = [_text(word) for word in fields[field]]
    if isinstance(fields["tasks"], range):
        fields["tasks"] = tuple(fields["tasks"][: MAX_TASKS + 1])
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
    """The path as the pool's hosts should know it."""
    if not path.startswith("/"):
        if not is_unix():
            raise InvalidInput(
                "the pool's hosts do not have this machine's folders; name the job's folder on "
                "them, as in --chdir /home/you/project",
                "folder",
            )
        path = f"{_current_folder()}/{path}"
    return posixpath.normpath(path)


def _current_folder() -> str:
    """The working folder as the shell names it, since a link may lead elsewhere on other hosts."""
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
    if not is_unix():
        return _PLAIN_UMASK
    try:
        with open("/proc/self/status", "rb", buffering=0) as status:
            return int(status.read(256).partition(b"Umask:")[2][:6], 8)
    except (OSError, ValueError):
        # Reading it this way changes it for a moment, which other threads could notice.
        mask = os.umask(0o077)
        os.umask(mask)
        return mask
