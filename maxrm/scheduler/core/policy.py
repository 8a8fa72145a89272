"""What a policy is, and what it is shown of a job. Plug-ins import these from `maxrm.policy`."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from maxrm.model.hosts import HostFacts
from maxrm.model.spec import JobSpec
from maxrm.scheduler.core.hosts import BoolArray, FloatArray, HostTable


@dataclass(slots=True)
class Demand:
    """A job that wants a host."""

    spec: JobSpec
    user: str
    number: int
    now: float  # Unix time
    waited_s: float  # since it could first have started
    queued_s: float  # since then, or since its last attempt
    expected_run_s: float  # what is left of it, at speed 1
    run_time_known: bool  # if not, `expected_run_s` is a mere guess
    expected_memory_mib: int
    movable: bool  # on a host that can checkpoint
    queue_hosts: tuple[str, ...] = ()
    avoid: Collection[str] = ()
    image_from: HostFacts | None = None  # where the image that it goes on from was made
    fair_share: float = 1.0  # from 0, for a user or account far over their share, to 1
    unserved_s: float = 0.0  # how long it has been the next of its kind, for its user
    aged_s: float = 0.0  # as `waited_s`; for a user with many jobs, since their last start
    crowds_others: bool = False  # its user has many jobs, and one with few has none running
    likely_unmovable: bool = False  # though it is `movable`, a similar job could not be saved


# A constraint gives the hosts that it lets through, or None if it does not apply to the job.
Constraint = Callable[[Demand, HostTable], BoolArray | None]
# A term gives each host's cost, on a scale of about 0 to 1, or None if it does not apply.
Term = Callable[[Demand, HostTable], FloatArray | None]
# A priority gives a job's claim to go first; the greatest weighted sum wins.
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
    constraints: tuple[Constraint, ...] = ()  # beside the job's own
    backfill: bool = True
    backfill_priority: Priority | None = None
    learns: bool = True  # if not, a job's time limit or estimate is taken as its run time
    steady: bool = False  # a job is ranked once, when it is the next of its kind; this is quicker
