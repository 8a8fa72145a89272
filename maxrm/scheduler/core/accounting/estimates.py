"""Predicts a job's run time, its memory and whether it can move, from its user's similar jobs."""

import math

from msgspec import Struct

from maxrm.model.jobs import Attempt
from maxrm.model.spec import JobSpec
from maxrm.scheduler.core.state.durable import State, StatePart
from maxrm.scheduler.core.state.jobs import Job, Submission, kind_of
from maxrm.scheduler.core.state.records import Record

UNKNOWN_RUN_S = 1800.0
_RUNS_KEPT = 2
_KINDS_KEPT = 50_000


class Recent(Struct, array_like=True):
    runs_s: list[float]  # at speed 1
    memory_mib: int


def _keys(user: str, kind: str, spec: JobSpec) -> tuple[tuple[str, str, float, int], ...]:
    """The keys of a job's history, from the most specific to the least."""
    limit_s = spec.time_limit_s or 0.0
    return (user, kind, limit_s, spec.cpus), (user, kind, limit_s, 0), (user, kind, -1.0, 0)


class Experience(StatePart):
    """The last few jobs of each user and kind that ran to their end, and which cannot move."""

    recent: dict[tuple[str, str, float, int], Recent] = {}
    # By user and kind, how long an attempt had run when its host found that it cannot be saved.
    unmovable: dict[tuple[str, str], float] = {}

    def attempt_closed(self, submission: Submission, job: Job, attempt: Attempt) -> None:
        if attempt.outcome != "completed":
            return
        run_s = (job.saved_s + attempt.ran_s) * attempt.speed
        for key in _keys(submission.user, kind_of(submission.spec), submission.spec):
            earlier = self.recent.pop(key, None) or Recent([], 0)
            memory_mib = max(attempt.peak_memory_mib, earlier.memory_mib * 3 // 4)
            self.recent[key] = Recent([*earlier.runs_s, run_s][-_RUNS_KEPT:], memory_mib)
        if len(self.recent) > _KINDS_KEPT:
            self.recent = dict(list(self.recent.items())[_KINDS_KEPT // 10 :])

    def expect(self, user: str, kind: str, spec: JobSpec, learns: bool) -> tuple[float | None, int]:
        """The expected run time at speed 1, or None if it is unknown, and the expected memory."""
        run_s, memory_mib = spec.estimate_s or spec.time_limit_s, spec.memory_mib or 0
        for key in _keys(user, kind, spec):
            if recent := self.recent.get(key):
                if learns and not spec.estimate_s:
                    run_s = min(sum(recent.runs_s) / len(recent.runs_s), run_s or math.inf)
                return run_s, memory_mib or recent.memory_mib
        return run_s, memory_mib


class KindFoundUnmovable(Record, frozen=True):
    user: str
    kind: str
    after_s: float

    def apply(self, state: State) -> None:
        unmovable = state.part(Experience).unmovable
        unmovable[self.user, self.kind] = self.after_s
        if len(unmovable) > _KINDS_KEPT:
            del unmovable[next(iter(unmovable))]


class KindFoundMovable(Record, frozen=True):
    user: str
    kind: str

    def apply(self, state: State) -> None:
        state.part(Experience).unmovable.pop((self.user, self.kind), None)


def remaining_s(expected_s: float, ran_s: float, limit_s: float | None) -> float:
    """The expected remaining run time. A job that has outlived its estimate gets as long again."""
    left_s = expected_s - ran_s if ran_s < expected_s else ran_s
    if limit_s and limit_s - ran_s < left_s:
        left_s = limit_s - ran_s
    return left_s if left_s > 0.001 else 0.001
