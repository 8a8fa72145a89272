"""Queues deferred submissions once their start time has come and their dependencies have ended."""

import heapq
from dataclasses import dataclass, field

from maxrm.scheduler.core.queue.changes import cancel
from maxrm.scheduler.core.state.jobs import Submission
from maxrm.scheduler.core.state.leader import LeaderState
from maxrm.scheduler.core.state.records import SubmissionChanged

_MOST_AT_ONCE = 5_000  # so that requests are served in between


@dataclass(slots=True)
class _StartTimes:
    heap: list[tuple[float, int]] = field(default_factory=list)  # start times and job numbers


def release_due_submissions(core: LeaderState) -> None:
    """Check the submissions in `to_recheck`, oldest first. Any excess waits for the next call."""
    state, now, times = core.state, core.now.wall, core.memory(_StartTimes).heap
    while times and times[0][0] <= now:
        state.to_recheck.add(heapq.heappop(times)[1])
    left = _MOST_AT_ONCE
    while state.to_recheck and left:
        for number in sorted(state.to_recheck)[:left]:
            state.to_recheck.remove(number)
            left -= 1
            if (submission := state.submissions.get(number)) and submission.gated:
                _recheck(core, submission)


def _recheck(core: LeaderState, submission: Submission) -> None:
    number, start_at, now = submission.number, submission.spec.start_at, core.now.wall
    if submission.doomed:
        cancel(core, str(number), submission.doomed)
    elif start_at is not None and start_at > now:
        heapq.heappush(core.memory(_StartTimes).heap, (start_at, number))
    elif not submission.awaited():
        core.record(SubmissionChanged(number, gated=False))
        core.dirty = True
