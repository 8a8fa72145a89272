"""What a policy is, and what it is shown of a job. Plug-ins import these from `maxrm.policy`."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from maxrm.model.cpus import CpuNeeds
from maxrm.model.hosts import HostFacts
from maxrm.model.spec import JobSpec
from maxrm.scheduler.core.hosts import BoolArray, FloatArray, HostTable


@dataclass(slots=True)
class Demand:
    """A job that wants a host, as constraints, terms and priorities see it."""

    spec: JobSpec
    user: str
    number: int
    now: float  # Unix time
    waited_s: float  # since it could first have started
    queued_s: float  # since then, or since its last attempt
    expected_run_s: float  # the remaining run time on a host of speed 1
    run_time_known: bool  # if not, `expected_run_s` is a mere guess
    expected_memory_mib: int
    movable: bool  # on a host that can checkpoint
    queue_hosts: tuple[str, ...] = ()
    avoid: Collection[str] = ()
    image_from: HostFacts | None = None  # the host that made the image that it resumes from
    fair_share: float = 1.0  # from 0, for a user or account far over their share, to 1
    unserved_s: float = 0.0  # how long it has been the first of its user's similar jobs
    aged_s: float = 0.0  # as `waited_s`; for a user with many jobs, since their last start
    crowds_others: bool = False  # its user has many jobs, and one with few has none running
    likely_unmovable: bool = False  # though it is `movable`, a similar job could not be saved
    cpu_needs: CpuNeeds | None = None  # of that image


# A constraint gives the hosts that it lets through, or None if it does not apply to the job.
Constraint = Callable[[Demand, HostTable], BoolArray | None]
# A term gives each host's cost, on a scale of about 0 to 1, or None if it does not apply.
Term = Callable[[Demand, HostTable], FloatArray | None]
# A priority scores a waiting job. The job with the greatest weighted sum goes first.
Priority = Callable[[Demand], float]


@dataclass(frozen=True, kw_only=True)
class Policy:
    """Which job goes next, and where. Functions are known by their names, in `why` and weights.

    Ties between jobs go to the older. When the first job must wait for room, room is held for it
    and, with `backfill`, others may pass if they do not delay it: the one with the greatest
    `backfill_priority` first, or without that in the usual order.
    """

    priorities: Mapping[Priority, float]
    terms: Mapping[Term, float]
    constraints: tuple[Constraint, ...] = ()  # in addition to those that apply to every job
    backfill: bool = True
    backfill_priority: Priority | None = None
    learns: bool = True  # if not, a job's time limit or estimate is taken as its run time
    steady: bool = False  # if so, a job's rank is computed only once, which is quicker
