"""Short queries to a pool's schedulers, for callers that must go on even if none answers."""

from typing import TypeVar

from maxrm.model.pools.deployment import Membership
from maxrm.model.status import PoolStatus
from maxrm.wire.rpc.client import ask_all_once
from maxrm.wire.rpc.requests import GetStatus, JobPage, ListJobs, Request
from maxrm.wire.transport.codec import decode

T = TypeVar("T")

_ACTIVE = ("running", "suspended", "migrating")


def ask_status(membership: Membership, timeout_s: float) -> PoolStatus | None:
    """The master's answer, or None if none came in time."""
    return _ask(membership, GetStatus(), PoolStatus, timeout_s)


def why_nobody_leads(membership: Membership) -> str:
    """The reason that a scheduler gives for not being the master. It is empty if none answers."""
    answers = ask_all_once(membership, GetStatus(), 2.0)
    return next((a.body.decode(errors="replace") for a in answers if a.status == "spare"), "")


def running_jobs(membership: Membership) -> list[tuple[str, str]]:
    """The user and host of each running job. The list ends where the master stops answering."""
    found: list[tuple[str, str]] = []
    after: tuple[int, int] | None = (0, -1)
    while after and (page := _ask(membership, ListJobs(after=after), JobPage, 3.0)):
        found += [(job.user, job.host) for job in page.jobs if job.host and job.state in _ACTIVE]
        after = page.next
    return found


def _ask(membership: Membership, request: Request, reply: type[T], timeout_s: float) -> T | None:
    answers = ask_all_once(membership, request, timeout_s)
    return next((decode(a.body, reply) for a in answers if a.status == "ok"), None)
