"""Requests from clients to the scheduler. A request's class name is its name on the wire."""

from typing import Any, Literal

from msgspec import Struct

from maxrm.model.jobs import JobInfo
from maxrm.model.spec import JobSpec

PROTOCOL = 1


class Question(Struct, frozen=True, array_like=True):
    """The envelope of a request."""

    protocol: int
    id: bytes  # random; a retry with the same id takes effect once
    name: str
    body: bytes


class Answer(Struct, frozen=True, array_like=True):
    """`status` is "ok", an error's class name, or one of three that mean "not yet".

    "pending": the answer will follow, if the question is repeated now and then. "busy": ask again
    in a moment. "spare": ask another scheduler. The body of the last two says why.
    """

    id: bytes
    status: str
    body: bytes = b""  # for an error, see `wire/error_encoding.py`


class Request(Struct, frozen=True, omit_defaults=True):
    """Base of all requests. Jobs are named by selectors: `17`, `17.3`, `3-9` or `last`."""


class SubmitJob(Request, frozen=True):
    spec: JobSpec


class PreviewJob(Request, frozen=True):
    spec: JobSpec


class ChangeJobs(Request, frozen=True):
    action: Literal["cancel", "hold", "release", "requeue"]
    jobs: tuple[str, ...]


class EditJob(Request, frozen=True):
    job: str
    changes: dict[str, Any]


class RerunJob(Request, frozen=True):
    job: str
    failed_only: bool = False
    tasks: tuple[int, ...] = ()  # of an array, only these


class MoveJob(Request, frozen=True):
    """Checkpoint a job, and with `migrate` move it too."""

    job: str
    migrate: bool
    host: str | None = None


class AwaitJobs(Request, frozen=True):
    """Answered, with one row for each job or array, once all are as `until` says or have ended."""

    jobs: tuple[str, ...]
    until: Literal["ended", "started", "settled"] = "ended"
    after_attempt: int = 0  # "started" counts only later attempts


class ListJobs(Request, frozen=True):
    jobs: tuple[str, ...] = ()  # empty means all
    user: str | None = None
    ended: bool = False
    fold: bool = False
    after: tuple[int, int] = (0, -1)  # from the page before
    host: str | None = None  # only the jobs and tasks that are there now
    placed: bool = False  # only those that are on some host now
    ended_since: float | None = None  # with `ended`, older jobs may be left out


class JobPage(Struct, frozen=True):
    jobs: tuple[JobInfo, ...]
    next: tuple[int, int] | None


class ExplainJob(Request, frozen=True):
    job: str


class ReadSpec(Request, frozen=True):
    job: str


class ListHosts(Request, frozen=True):
    pass


class ForecastHost(Request, frozen=True):
    host: str


class GetStatus(Request, frozen=True):
    pass


class Watch(Request, frozen=True):
    """Have Changes pushed, as answers with this id, for as long as the question is repeated."""
