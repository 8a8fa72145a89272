"""The ways in which a handler asks its client to retry, since it may never block the master."""

import time
from dataclasses import dataclass

from maxrm.model.errors import Unavailable
from maxrm.scheduler.api.context import RequestContext

PAGE_S = 0.05  # how long a handler may work on one page of a long answer
_JOBS_PER_WRITE = 4_000


class Busy(Exception):
    """The client is to ask again in a moment. An argument, if there is one, says why."""


@dataclass(slots=True)
class TimeBudget:
    """Limits the blocks under `with` to half of the scheduler's time, by raising Busy."""

    _free_at: float = 0.0
    _began_at: float = 0.0

    def __enter__(self) -> None:
        self._began_at = time.monotonic()
        if self._began_at < self._free_at:
            raise Busy

    def __exit__(self, *_: object) -> None:
        self._free_at = 2 * time.monotonic() - self._began_at


costly_queries = TimeBudget()


def await_hosts(context: RequestContext) -> None:
    """Raise Busy just after a start, until hosts have reported, so that none is shown as down."""
    age_s, up = time.monotonic() - context.led_since, context.core.hosts.up
    if (age_s < 1.5 and not up.all()) or (age_s < 15 and not up.any()):
        raise Busy


def write_history(context: RequestContext) -> None:
    """Write a batch of ended jobs to the history, and raise Busy if more are left."""
    history = context.replica.history
    if context.problem and history.is_behind:
        raise Unavailable(context.problem)
    history.write(_JOBS_PER_WRITE)
    if history.is_behind:
        raise Busy("it is writing its history")
