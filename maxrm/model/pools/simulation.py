"""The workloads that the simulator takes, and its results."""

from typing import Literal

from msgspec import Struct

# What becomes of a job when the owner is back: it is checkpointed and goes on elsewhere; it stays
# frozen; or, like a GPU job, it is killed and starts again.
GuestMode = Literal["movable", "unmovable", "killed"]


class LoggedJob(Struct, frozen=True, gc=False):
    submitted_s: float
    run_s: float
    cpus: int
    time_limit_s: float | None
    user: str
    command: tuple[str, ...]


class Workload(Struct, frozen=True):
    jobs: list[LoggedJob]  # in the order of their submission
    cpus: int | None  # of the machine that ran them
    skipped: int = 0  # entries that never ran


class OwnerEffects(Struct, frozen=True, kw_only=True):
    """Work is in CPU hours. Useful work is that of completed jobs; lost work had to be redone."""

    useful_work_h: float
    lost_work_h: float
    frozen_h: float
    disturbed_owners: int  # returns that found a guest running
    owner_returns: int
    moves: int


class SimulationResult(Struct, frozen=True, kw_only=True):
    """A job's wait is all the time from its submission to its end in which it made no progress."""

    policy: str
    cpus: int  # of each host
    jobs: int  # that completed
    skipped: int  # that never ran in the log, or are wider than a host
    unfinished: int  # when the presence trace ended
    mean_wait_s: float
    max_wait_s: float
    mean_bounded_slowdown: float  # of max(1, (wait + run) / max(run, 10 s))
    utilisation: float
    owners: OwnerEffects | None = None
