"""The public Python API. Only the names in `__all__` are stable, and not the modules beneath.

Begin with `api.py`, whose Client has one method for each call. The modules beside it define the
other public classes, and must keep their names because users' pickles refer to them. The folders
hold what is private: `jobs/`, `calls/`, `steps/`, `interactive/`, `sessions/`, `management/`,
`desktop/` and `replay/`.

This package also runs on Windows and macOS; `maxrm/model/platforms.py` says how.
"""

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
    from maxrm.client.forward import Forward
    from maxrm.client.job_files import JobFile, fit_to_pool, read_job_file, sweep
    from maxrm.client.reservations import HostNeeds, Reservation, Reservations, ReservationSpec
    from maxrm.client.usage import Budget, Statistics, StatisticsRow, Usage, UsageRow, as_csv
else:
    # These modules are imported on first use, because short commands need none of them.
    _LAZY = {
        "admin": ("Admin", "AdminAct", "HostProcess", "Killed"),
        "cron": ("Cron", "CronEntry", "CronRun", "CronSpec"),
        "crontabs": ("CrontabFile", "read_crontab"),
        "executor": ("Executor", "JobFailed", "JobFuture"),
        "forward": ("Forward",),
        "job_files": ("JobFile", "fit_to_pool", "read_job_file", "sweep"),
        "reservations": ("HostNeeds", "Reservation", "Reservations", "ReservationSpec"),
        "usage": ("Budget", "Statistics", "StatisticsRow", "Usage", "UsageRow", "as_csv"),
    }

    def __getattr__(name: str) -> object:
        for module, names in _LAZY.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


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
    "Forward",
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
    "sweep",
]
