"""Lets deferred submissions into the queue when their moment and their dependencies have come."""

import heapq

from maxrm.scheduler.core.context import Core
from maxrm.scheduler.core.jobs import WAITING
from maxrm.scheduler.core.records import SubmissionChanged, WaitingJobsChanged


def open_gates(core: Core) -> None:
    state, now = core.state, core.now.wall
    while core.alarms and core.alarms[0][0] <= now:
        state.stirred.add(heapq.heappop(core.alarms)[1])
    while state.stirred:
        submission = state.submissions.get(state.stirred.pop())
        if submission is None or not submission.gated:
            continue
        number, start_at = submission.number, submission.spec.start_at
        if submission.doomed:
            core.record(WaitingJobsChanged(number, WAITING, "cancelled", submission.doomed, now))
        elif start_at is not None and start_at > now:
            heapq.heappush(core.alarms, (start_at, number))
        elif not submission.waits_for:
            core.record(SubmissionChanged(number, gated=False))
            core.dirty = True
