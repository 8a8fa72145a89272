"""Jobs as clients see them."""

from collections import Counter, defaultdict
from functools import cached_property, partial

from msgspec.structs import replace

from maxrm.model.jobs import Attempt, JobInfo, JobState, Placement
from maxrm.model.spec import JobSpec
from maxrm.model.tasks import expansion, sweeps
from maxrm.model.tasks.substitution import TooLarge
from maxrm.scheduler.core.migration.movability import Movability, movability, movability_of_array
from maxrm.scheduler.core.permissions import may_see_pattern
from maxrm.scheduler.core.queue.explanations import deferral_reason, queue_reason
from maxrm.scheduler.core.state.jobs import OVER, PLACED, Job, Phase, Submission
from maxrm.scheduler.core.state.lanes import Lane
from maxrm.scheduler.core.state.leader import LeaderState, Run
from maxrm.wire.messages.orders import Load

_MAX_LANES_EXPLAINED = 100
_ARRAY_STATES: tuple[JobState, ...] = (
    "running", "migrating", "suspended", "queued", "deferred", "held", "failed", "cancelled",
    "completed",
)  # fmt: skip
_UNKNOWN = Movability()
_HIDDEN_PROBLEM = "its last checkpoint or move failed; its user can see why"


def _last_saved_at(job: Job) -> float | None:
    """An image that an absent host should have made does not count, as nobody has seen it."""
    return next((k.image.made_at for k in job.images[::-1] if k.state != "expected"), None)


def _load_of(run: Run) -> Load | None:
    if not (run.members and run.load):
        return run.load
    loads = [member.load for member in run.members if member.load]
    return Load(sum(each.cpu_percent for each in loads), sum(each.memory_mib for each in loads))


class ArrayTasks:
    """Summarises the placed tasks of arrays, without going through those that wait.

    It caches its results, so it is valid only until the state changes.
    """

    def __init__(self, core: LeaderState) -> None:
        self._core = core
        self._known: dict[tuple[int, bool], tuple[Movability, float | None]] = {}

    @cached_property
    def _runs(self) -> dict[int, list[Run]]:
        by_number = defaultdict(list)
        for run in self._core.runs.values():
            by_number[run.job.number].append(run)
        return by_number

    def loads(self, array: Submission) -> list[Load]:
        return list(filter(None, map(_load_of, self._runs[array.number]))) if array.placed() else []

    def summary(self, array: Submission, private: bool) -> tuple[Movability, float | None]:
        """Whether they can move, and when the oldest of their last images was made."""
        if not array.placed():
            return _UNKNOWN, None
        if (key := (array.number, private)) not in self._known:
            runs = self._runs[array.number]
            made = (at for run in runs if (at := _last_saved_at(run.job)) is not None)
            moving = movability_of_array(self._core, runs, private=private)
            self._known[key] = moving, min(made, default=None)
        return self._known[key]


class JobViews:
    """Makes the rows of one answer to one reader."""

    def __init__(self, core: LeaderState, reader: str, tasks: ArrayTasks | None = None) -> None:
        self._core, self._reader, self._tasks = core, reader, tasks or ArrayTasks(core)
        self._reasons: dict[Lane, str] = {}
        self._unplaced: dict[tuple[int, Phase, str, float | None], JobInfo] = {}
        self._sees_all_patterns = may_see_pattern(core, reader, host="")

    def row(self, submission: Submission, job: Job | None) -> JobInfo:
        if job is None:
            return self.of_array(submission)
        if job.task is None or job.attempts or job.checkpoint_problem or job.phase in PLACED:
            return self.of_job(submission, job)
        # The tasks that have never had a host differ only in what is filled into them.
        key = job.number, job.phase, job.reason, job.ended_at
        if (alike := self._unplaced.get(key)) is None:
            self._unplaced[key] = self.of_job(submission, job)
            return self._unplaced[key]
        spec, who = submission.spec, submission.identity(job)
        command, folder, paths = _expanded(spec, who)
        if submission.user != self._reader:
            return replace(alike, id=job.id, command=command)
        return replace(
            alike,
            id=job.id,
            command=command,
            folder=folder,
            output=paths.output,
            error=paths.error,
            values=sweeps.values_of(spec, job.line),
            renames=expansion.renames_of(spec, who) if spec.spool else {},
        )

    def of_job(self, submission: Submission, job: Job) -> JobInfo:
        spec, who = submission.spec, submission.identity(job)
        own = submission.user == self._reader
        command, folder, paths = _expanded(spec, who)
        state, reason = self._state_and_reason(submission, job)
        started = [attempt for attempt in job.attempts if attempt.started_at is not None]
        has_host = job.attempts and (job.phase in PLACED or job.phase in OVER)
        run = self._core.runs[job.id] if job.phase in PLACED else None
        moving = movability(self._core, run, private=own) if run else _UNKNOWN
        checkpoint_at = _last_saved_at(job)
        load = _load_of(run) if run and not run.link.problem else None
        output = expansion.default_log(folder, job.id) if job.detachable else paths.output
        problem = job.checkpoint_problem
        if problem and not (own or self._core.is_admin(self._reader)):
            problem = _HIDDEN_PROBLEM
        return JobInfo(
            id=job.id,
            name=spec.name or "",
            user=submission.user,
            command=command,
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
            attempts=self._attempts(job, own),
            gpus=spec.gpus,
            interactive=spec.interactive is not None,
            folder=folder if own else "",
            output=output if own else None,
            error=paths.error if own else None,
            spool=spec.spool if own else None,
            queue=spec.queue,
            account=spec.account,
            priority=spec.priority,
            checkpoint_at=checkpoint_at,
            checkpoint_problem=problem,
            last_checkpoint_at=checkpoint_at,
            can_move=moving.can_move,
            cannot_move_because=moving.reasons,
            move_caveats=moving.caveats,
            cpu_percent=load.cpu_percent if load else None,
            memory_used_mib=load.memory_mib if load else None,
            values=sweeps.values_of(spec, job.line) if own else {},
            session=spec.interactive.session if spec.interactive else None,
            detached=job.detachable
            and job.phase not in OVER
            and not (run and run.presence == "attached"),
            hook_problem=self._hook_problem(submission),
            nodes=spec.host_count,
            uses=spec.uses,
            labels=spec.labels if own else {},
            renames=expansion.renames_of(spec, who) if own and spec.spool else {},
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
            reason = self._state_and_reason(submission, next(alike))[1]
        elif state == "failed":
            reason = f"{counts[state]} of {counts.total()} tasks failed"
        moving, checkpoint_at = self._tasks.summary(submission, own)
        loads = self._tasks.loads(submission)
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
            checkpoint_at=checkpoint_at,
            tasks=dict(counts),
            last_checkpoint_at=checkpoint_at,
            can_move=moving.can_move,
            cannot_move_because=moving.reasons,
            move_caveats=moving.caveats,
            cpu_percent=round(sum(load.cpu_percent for load in loads), 1) if loads else None,
            memory_used_mib=sum(load.memory_mib for load in loads) if loads else None,
            nodes=spec.host_count,
            uses=spec.uses,
            labels=spec.labels if own else {},
            hook_problem=self._hook_problem(submission),
        )

    def placement(self, placement: Placement | None) -> Placement | None:
        if placement is None or self._sees_all_patterns:
            return placement
        return placement.without_presence(partial(may_see_pattern, self._core, self._reader))

    def _attempts(self, job: Job, own: bool) -> tuple[Attempt, ...]:
        """Remarks name the user's files and peers, so other readers do not get them."""
        if own and self._sees_all_patterns:
            return job.attempts
        return tuple(
            replace(a, remarks=a.remarks if own else (), placement=self.placement(a.placement))
            for a in job.attempts
        )

    def _hook_problem(self, submission: Submission) -> str:
        problems = self._core.state.ledger.hook_problems
        return problems.get(submission.number, "") if submission.user == self._reader else ""

    def _state_and_reason(self, submission: Submission, job: Job) -> tuple[JobState, str]:
        state = state_of(submission, job.phase)
        if state == "deferred":
            return state, deferral_reason(submission, self._core.now.wall)
        if job.phase == "queued":
            return state, job.reason or self._queue_reason(submission, job)
        if job.phase not in PLACED:
            return state, job.reason
        links = [each.link for each in self._core.runs[job.id].on_each_host]
        link = next((each for each in links if each.problem), links[0])
        move = self._core.migration.moves.get(job.id)
        if link.problem:
            return state, f"{link.host} is out of reach, and it may still be running there"
        if move and move.goal != "keep":
            return "migrating", move.why
        starting = f"starting on {link.host}" if job.phase == "starting" else ""
        return state, self._core.runs[job.id].note or job.reason or starting

    def _queue_reason(self, submission: Submission, job: Job) -> str:
        lane = self._core.state.waiting.lane_of(submission, job)
        if lane not in self._reasons:
            if len(self._reasons) >= _MAX_LANES_EXPLAINED:
                return "waits for its turn"
            self._reasons[lane] = queue_reason(self._core, submission, job)
        return self._reasons[lane]


def _expanded(
    spec: JobSpec, who: expansion.TaskIdentity
) -> tuple[tuple[str, ...], str, expansion.StreamPaths]:
    """A job's command, folder and paths. An earlier release accepted jobs too large to expand."""
    try:
        paths = expansion.paths_of(spec, who)
        return expansion.command_of(spec, who), expansion.folder_of(spec, who), paths
    except TooLarge:
        return spec.command, spec.folder or "/", expansion.StreamPaths(None, None, None)


def state_of(submission: Submission, phase: Phase) -> JobState:
    if phase == "starting":
        return "queued"
    return "deferred" if phase == "queued" and submission.gated else phase
