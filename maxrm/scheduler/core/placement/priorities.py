"""Priorities: the functions that decide which waiting job goes first.

`why` and the pool file use the functions' names, so released names never change.
"""

from maxrm.scheduler.core.policy import Demand, Priority

_DAY_S = 86_400


def fair_share(job: Demand) -> float:
    return job.fair_share


def waiting(job: Demand) -> float:
    """The job's age. It matters little during the first day, and is 1 from the third day on."""
    return min(job.aged_s / (3 * _DAY_S), 1.0) ** 2


def expansion(job: Demand) -> float:
    """Grows with the expansion factor, (wait + run) / run, and is 0.5 when that is 2."""
    return job.aged_s / (job.aged_s + max(job.expected_run_s, 120))


def deadline(job: Demand) -> float:
    """It is 1 once the job must start to meet its deadline, and 0.5 with its length to spare."""
    if job.spec.deadline is None:
        return 0.0
    spare_s = max(job.spec.deadline - job.now - job.expected_run_s, 0)
    scale_s = max(job.expected_run_s, 3600)
    return scale_s / (scale_s + spare_s)


def crowding(job: Demand) -> float:
    """Puts a user with many queued jobs behind one who has few and none running."""
    return -1.0 if job.crowds_others else 0.0


def turn(job: Demand) -> float:
    """Grows without bound, so that every job comes first in the end."""
    return (job.unserved_s / _DAY_S) ** 2


def arrival(job: Demand) -> float:
    return -job.number


def shortness(job: Demand) -> float:
    return -job.expected_run_s


def short_and_modest(job: Demand) -> float:
    return _DAY_S * 365 * crowding(job) + shortness(job)


def length(job: Demand) -> float:
    return job.expected_run_s


SHARING: dict[Priority, float] = {
    fair_share: 1.0,
    waiting: 3.0,
    expansion: 3.0,
    deadline: 3.0,
    crowding: 10.0,
    turn: 2.0,
}
