"""Jobs as clients see them."""

from collections import Counter

from maxrm.model import expansion
from maxrm.model.jobs import JobInfo, JobState
from maxrm.scheduler.core.context import Core
from maxrm.scheduler.core.explaining import gate_reason, queue_reason
from maxrm.scheduler.core.jobs import OVER, PLACED, Job, Phase, Submission
from maxrm.scheduler.core.waiting import Lane

_MOST_LANES_EXPLAINED = 100
_ARRAY_STATES: tuple[JobState, ...] = (
    "running", "migrating", "suspended", "queued", "deferred", "held", "failed", "cancelled",
    "completed",
)  # fmt: skip


class JobViews:
    """Makes the rows of one answer to one reader."""

    def __init__(self, core: Core, reader: str) -> None:
        self._core, self._reader = core, reader
        self._reasons: dict[Lane, str] = {}

    def row(self, submission: Submission, job: Job | None) -> JobInfo:
        return self.of_job(submission, job) if job else self.of_array(submission)

    def of_job(self, submission: Submission, job: Job) -> JobInfo:
        spec, who = submission.spec, submission.identity(job)
        own = submission.user == self._reader
        paths = expansion.paths_of(spec, who)
        state, reason = self._standing(submission, job)
        started = [attempt for attempt in job.attempts if attempt.started_at is not None]
        has_host = job.attempts and (job.phase in PLACED or job.phase in OVER)
        return JobInfo(
            id=job.id,
            name=spec.name or "",
            user=submission.user,
            command=expansion.command_of(spec, who),
            cpus=spec.cpus,
            memory_mib=spec.memory_mib,
            time_limit_s=spec.time_limit_s,
            state=state,
            submitted_at=submission.submitted_at,
            reason=reason,
            host=job.attempts[-1].host if has_host else None,
            exit_code=job.exit_code,
            signal=job.signal,
            started_at=started[0].started_at if started else None,
            ended_at=job.ended_at,
            attempts=job.attempts,
            gpus=spec.gpus,
            interactive=spec.interactive is not None,
            folder=expansion.folder_of(spec, who) if own else "",
            output=paths.output if own else None,
            error=paths.error if own else None,
            spool=spec.spool if own else None,
            queue=spec.queue,
            account=spec.account,
            priority=spec.priority,
            checkpoint_at=job.images[-1].image.made_at if job.images else None,
            checkpoint_problem=job.checkpoint_problem,
        )

    def of_array(self, submission: Submission) -> JobInfo:
        spec, own = submission.spec, submission.user == self._reader
        counts: Counter[JobState] = Counter()
        for phase, count in submission.counts.items():
            counts[state_of(submission, phase)] += count
        state = next(state for state in _ARRAY_STATES if counts[state])
        reason = ""
        if state in ("queued", "deferred", "held"):
            alike = (j for j in submission.jobs.values() if state_of(submission, j.phase) == state)
            reason = self._standing(submission, next(alike))[1]
        elif state == "failed":
            reason = f"{counts[state]} of {counts.total()} tasks failed"
        return JobInfo(
            id=str(submission.number),
            name=spec.name or "",
            user=submission.user,
            command=spec.command,
            cpus=spec.cpus,
            memory_mib=spec.memory_mib,
            time_limit_s=spec.time_limit_s,
            state=state,
            submitted_at=submission.submitted_at,
            reason=reason or submission.doomed,
            started_at=submission.started_at,
            ended_at=submission.ended_at,
            gpus=spec.gpus,
            folder=(spec.folder or "") if own else "",
            spool=spec.spool if own else None,
            queue=spec.queue,
            account=spec.account,
            priority=spec.priority,
            tasks=dict(counts),
        )

    def _standing(self, submission: Submission, job: Job) -> tuple[JobState, str]:
        state = state_of(submission, job.phase)
        if state == "deferred":
            return state, gate_reason(submission, self._core.now.wall)
        if job.phase == "queued":
            return state, job.reason or self._queue_reason(submission, job)
        if job.phase not in PLACED:
            return state, job.reason
        link, move = self._core.runs[job.id].link, self._core.moves.get(job.id)
        if link.problem:
            return state, f"{link.host} is out of reach, and it may still be running there"
        if move and move.goal != "keep":
            return "migrating", move.why
        starting = f"starting on {link.host}" if job.phase == "starting" else ""
        return state, self._core.runs[job.id].note or job.reason or starting

    def _queue_reason(self, submission: Submission, job: Job) -> str:
        lane = self._core.state.waiting.lane_of(submission, job)
        if lane not in self._reasons:
            if len(self._reasons) >= _MOST_LANES_EXPLAINED:
                return "waits for its turn"
            self._reasons[lane] = queue_reason(self._core, submission, job)
        return self._reasons[lane]


def state_of(submission: Submission, phase: Phase) -> JobState:
    if phase == "starting":
        return "queued"
    return "deferred" if phase == "queued" and submission.gated else phase
