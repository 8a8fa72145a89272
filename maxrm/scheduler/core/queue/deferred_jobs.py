"""Lets deferred submissions into the queue when their moment and their dependencies have come."""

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
    """The oldest first. Those that must wait for the next call stay in `stirred`."""
    state, now, times = core.state, core.now.wall, core.memory(_StartTimes).heap
    while times and times[0][0] <= now:
        state.stirred.add(heapq.heappop(times)[1])
    left = _MOST_AT_ONCE
    while state.stirred and left:
        for number in sorted(state.stirred)[:left]:
            state.stirred.remove(number)
            left -= 1
            if (submission := state.submissions.get(number)) and submission.gated:
                _recheck(core, submission)


def _recheck(core: LeaderState, submission: Submission) -> None:
    number, start_at, now = submission.number, submission.spec.start_at, core.now.wall
    if submission.doomed:
        cancel(core, str(number), submission.doomed)
    elif start_at is not None and start_at > now:
        heapq.heappush(core.memory(_StartTimes).heap, (start_at, number))
    elif not submission.waits_for:
        core.record(SubmissionChanged(number, gated=False))
        core.dirty = True
