"""Which waiting job goes first. `why` and the pool file use these names."""

from maxrm.scheduler.core.policy import Demand, Priority

_DAY_S = 86_400


def fair_share(job: Demand) -> float:
    return job.fair_share


def waiting(job: Demand) -> float:
    return min(job.waited_s / _DAY_S, 1.0)


def expansion(job: Demand) -> float:
    """Grows with the expansion factor, (wait + run) / run, and is a half when that is 2."""
    return job.waited_s / (job.waited_s + job.expected_run_s)


def deadline(job: Demand) -> float:
    """1 once the job must start to meet its deadline; a half with its own length to spare."""
    if job.spec.deadline is None:
        return 0.0
    spare_s = max(job.spec.deadline - job.now - job.expected_run_s, 0)
    scale_s = max(job.expected_run_s, 3600)
    return scale_s / (scale_s + spare_s)


def first_in_line(job: Demand) -> float:
    """However many jobs others have queued, a user with none running gets the next slot."""
    return float(job.first_in_line)


def turn(job: Demand) -> float:
    """Has no bound, so that every user comes first in the end."""
    return job.unserved_s / _DAY_S


def arrival(job: Demand) -> float:
    return -job.number


def shortness(job: Demand) -> float:
    return -job.expected_run_s


def first_or_short(job: Demand) -> float:
    return _DAY_S * 365 * first_in_line(job) + shortness(job)


def length(job: Demand) -> float:
    return job.expected_run_s


SHARING: dict[Priority, float] = {
    fair_share: 1.0,
    waiting: 1.0,
    expansion: 0.5,
    deadline: 1.0,
    first_in_line: 4.0,
    turn: 2.0,
}
