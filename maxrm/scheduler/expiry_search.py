"""The master's background search for jobs that are older than the retention period."""

import time
from collections.abc import Iterator

from maxrm.model.options.cron_syntax import find_zone
from maxrm.scheduler.api.context import RequestContext
from maxrm.scheduler.core.admin.retention import JobsExpired, Retention
from maxrm.scheduler.store import expiry
from maxrm.scheduler.store.drops import Drop
from maxrm.wire.transport.codec import encode

_STEP_S = 0.025
_LONGEST_PAUSE_S = 86_400.0


class ExpirySearch:
    """Goes through the history once a day, or ten times within a shorter retention period."""

    def __init__(self, context: RequestContext) -> None:
        self._context = context
        self._inputs: object = None
        self._steps: Iterator[tuple[Drop, int] | None] | None = None
        self._next_at = 0.0

    def step(self) -> JobsExpired | None:
        """Search for a moment. The event that it returns must be committed before the next step."""
        context, history, now = self._context, self._context.replica.history, time.monotonic()
        retention = context.core.state.part(Retention)
        inputs = (retention.keep_s, retention.zone, context.core, history.pages_added)
        if inputs != self._inputs:
            self._inputs, self._steps, self._next_at = inputs, None, 0.0
        if retention.keep_s is None or context.problem or history.has_unwritten_drops:
            return None
        if now < context.summing_until:
            return None  # a drop would make that sum of usage start again
        if self._steps is None:
            if now < self._next_at:
                return None
            self._next_at = now + min(retention.keep_s / 10, _LONGEST_PAUSE_S)
            before = context.core.now.wall - retention.keep_s
            self._steps = expiry.find_drops(history, before, find_zone(retention.zone))
        for found in self._steps:
            if found:
                return JobsExpired(encode(found[0]), found[1])
            if time.monotonic() > now + _STEP_S:
                return None
        self._steps = None
        return None
