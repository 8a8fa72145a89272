"""How long a job will run and how much memory it will take, from its user's similar jobs."""

from msgspec import Struct

from maxrm.model.jobs import Attempt
from maxrm.model.spec import JobSpec
from maxrm.scheduler.core.jobs import Job, Submission, kind_of
from maxrm.scheduler.core.state import Part

UNKNOWN_RUN_S = 1800.0
_RUNS_KEPT = 2
_KINDS_KEPT = 20_000


class Recent(Struct, array_like=True):
    runs_s: list[float]  # at speed 1
    memory_mib: int


class Experience(Part):
    """The last few completed jobs of each user and kind."""

    recent: dict[str, Recent] = {}

    def attempt_closed(self, submission: Submission, job: Job, attempt: Attempt) -> None:
        if attempt.outcome != "completed":
            return
        key = f"{submission.user} {kind_of(submission.spec)}"
        earlier = self.recent.pop(key, None) or Recent([], 0)
        runs_s = [*earlier.runs_s, (job.saved_s + attempt.ran_s) * attempt.speed][-_RUNS_KEPT:]
        memory_mib = max(attempt.peak_memory_mib, earlier.memory_mib * 3 // 4)
        self.recent[key] = Recent(runs_s, memory_mib)
        if len(self.recent) > _KINDS_KEPT:
            del self.recent[next(iter(self.recent))]

    def run_s(self, user: str, kind: str, spec: JobSpec, learns: bool) -> float | None:
        """The whole job's expected run time at speed 1, or None if nothing tells."""
        recent = self.recent.get(f"{user} {kind}") if learns else None
        if spec.estimate_s or not recent:
            return spec.estimate_s or spec.time_limit_s
        learned_s = sum(recent.runs_s) / len(recent.runs_s)
        return min(learned_s, spec.time_limit_s or learned_s)

    def memory_mib(self, user: str, kind: str, spec: JobSpec) -> int:
        recent = self.recent.get(f"{user} {kind}")
        return spec.memory_mib or (recent.memory_mib if recent else 0)


def remaining_s(expected_s: float, ran_s: float, limit_s: float | None) -> float:
    """What is left of a job. One that has outlived its estimate may well run as long again."""
    left_s = expected_s - ran_s if ran_s < expected_s else ran_s
    return max(min(left_s, limit_s - ran_s) if limit_s else left_s, 0.001)
