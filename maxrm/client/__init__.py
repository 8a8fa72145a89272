"""The public Python API: the names listed here, and nothing in the modules beneath."""

from importlib import import_module
from typing import TYPE_CHECKING

from maxrm.client.api import Client
from maxrm.model.errors import (
    InvalidInput,
    MaxrmError,
    NewerFormat,
    NotAllowed,
    NotFound,
    Refused,
    TimedOut,
    Unavailable,
)
from maxrm.model.forecast import HostForecast
from maxrm.model.hosts import HostInfo
from maxrm.model.jobs import Attempt, Explanation, JobInfo, Submitted
from maxrm.model.spec import JobSpec
from maxrm.model.staging import Fetched
from maxrm.model.status import Changes, PoolStatus

if TYPE_CHECKING:
    from maxrm.client.admin import Admin, AdminAct, HostProcess, Killed
    from maxrm.client.cron import Cron, CronEntry, CronRun, CronSpec
    from maxrm.client.crontabs import CrontabFile, read_crontab
    from maxrm.client.executor import Executor, JobFailed, JobFuture
    from maxrm.client.job_files import JobFile, fit_to_pool, read_job_file
    from maxrm.client.reservations import HostNeeds, Reservation, Reservations, ReservationSpec
    from maxrm.client.usage import Budget, Statistics, StatisticsRow, Usage, UsageRow, as_csv
else:
    # Short commands need none of these, and would pay for their imports.
    _LAZY = dict.fromkeys(("Executor", "JobFailed", "JobFuture"), "executor")
    _LAZY |= dict.fromkeys(("JobFile", "fit_to_pool", "read_job_file"), "job_files")
    _LAZY |= dict.fromkeys(("Cron", "CronEntry", "CronRun", "CronSpec"), "cron")
    _LAZY |= dict.fromkeys(("CrontabFile", "read_crontab"), "crontabs")
    _LAZY |= dict.fromkeys(
        ("HostNeeds", "Reservation", "Reservations", "ReservationSpec"), "reservations"
    )
    _LAZY |= dict.fromkeys(("Admin", "AdminAct", "HostProcess", "Killed"), "admin")
    _LAZY |= dict.fromkeys(
        ("Budget", "Statistics", "StatisticsRow", "Usage", "UsageRow", "as_csv"), "usage"
    )

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)


__all__ = [
    "Admin",
    "AdminAct",
    "Attempt",
    "Budget",
    "Changes",
    "Client",
    "Cron",
    "CronEntry",
    "CronRun",
    "CronSpec",
    "CrontabFile",
    "Executor",
    "Explanation",
    "Fetched",
    "HostForecast",
    "HostInfo",
    "HostNeeds",
    "HostProcess",
    "InvalidInput",
    "JobFailed",
    "JobFile",
    "JobFuture",
    "JobInfo",
    "JobSpec",
    "Killed",
    "MaxrmError",
    "NewerFormat",
    "NotAllowed",
    "NotFound",
    "PoolStatus",
    "Refused",
    "Reservation",
    "ReservationSpec",
    "Reservations",
    "Statistics",
    "StatisticsRow",
    "Submitted",
    "TimedOut",
    "Unavailable",
    "Usage",
    "UsageRow",
    "as_csv",
    "fit_to_pool",
    "read_crontab",
    "read_job_file",
]
