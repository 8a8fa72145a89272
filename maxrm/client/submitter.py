"""What a job inherits from the process that submits it."""

import os
import re
from collections.abc import Mapping

import msgspec
from msgspec.structs import asdict, replace

from maxrm.model.errors import InvalidInput
from maxrm.model.spec import MOST_TASKS, JobSpec, check_spec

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


def complete(spec: JobSpec) -> JobSpec:
    """The checked job, with what it leaves open taken from this process. Needs no pool."""
    spec = _conformed(spec)
    check_spec(spec)
    system = os.uname()
    environment = spec.environment
    if environment is None:
        environment = {
            key: value
            for key, value in os.environ.items()
            if key and key not in _SESSION_NAMES and not key.startswith("XDG_SESSION_")
        }
    # Naming a host or an OS is being told otherwise.
    elsewhere = spec.host or spec.cluster
    return replace(
        spec,
        name=spec.name or os.path.basename(spec.command[0]),
        environment=environment,
        folder=absolute(spec.folder or ""),
        umask=_umask() if spec.umask is None else spec.umask,
        os=spec.os or ("any" if elsewhere else system.sysname),
        arch=spec.arch or ("any" if elsewhere or _foreign(spec.os) else system.machine),
        tasks=spec.tasks or tuple(range(1, len(spec.lines) + 1)),
    )


def _conformed(spec: JobSpec) -> JobSpec:
    """With the types that its fields declare, which making a JobSpec does not check."""
    fields = asdict(spec)
    for field in ("folder", "input", "output", "error"):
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


def absolute(path: str) -> str:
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
        with open("/proc/self/status", "rb") as status:
            return next(int(line.split()[1], 8) for line in status if line.startswith(b"Umask:"))
    except (OSError, StopIteration):
        # Reading it this way changes it for a moment, under the feet of other threads.
        mask = os.umask(0o077)
        os.umask(mask)
        return mask
