"""The public Python API: the names listed here, and nothing in the modules beneath."""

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

__all__ = [
    "Attempt",
    "Changes",
    "Client",
    "Explanation",
    "Fetched",
    "HostForecast",
    "HostInfo",
    "InvalidInput",
    "JobInfo",
    "JobSpec",
    "MaxrmError",
    "NewerFormat",
    "NotAllowed",
    "NotFound",
    "PoolStatus",
    "Refused",
    "Submitted",
    "TimedOut",
    "Unavailable",
]
