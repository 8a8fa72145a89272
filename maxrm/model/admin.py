"""A host's processes and the audit log, as admins see them. Moments are Unix times."""

from msgspec import Struct


class AdminAct(Struct, frozen=True, omit_defaults=True, gc=False):
    """A line of the audit log."""

    done_at: float
    user: str
    action: str
    target: str = ""
    detail: str = ""


class HostProcess(Struct, frozen=True, kw_only=True, gc=False):
    pid: int
    parent: int
    user: str
    job: str | None  # the job of this pool that the process belongs to
    state: str
    cpu_percent: float  # of one CPU
    memory_mib: float
    started_at: float
    command: tuple[str, ...]


class Killed(Struct, frozen=True):
    """What became of a process: it got the signal, or else `job` was cancelled."""

    pid: int
    job: str | None = None
