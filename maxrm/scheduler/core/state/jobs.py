"""Jobs as the scheduler keeps them. These are stored, so new fields go at the end."""

import re
from typing import Literal

from msgspec import Struct

from maxrm.model.jobs import Attempt, job_id
from maxrm.model.spec import JobSpec
from maxrm.model.tasks.expansion import TaskIdentity
from maxrm.scheduler.core.state.transitions import ImageState
from maxrm.wire.messages.orders import Image

# Clients see "starting" as queued, and a waiting job of a gated submission as deferred.
Phase = Literal[
    "held", "queued", "starting", "running", "suspended", "completed", "failed", "cancelled"
]
WAITING: tuple[Phase, ...] = ("held", "queued")
PLACED: frozenset[Phase] = frozenset({"starting", "running", "suspended"})
OVER: frozenset[Phase] = frozenset({"completed", "failed", "cancelled"})
# "corresponds" is for one task alone: that of the same number must have completed.
Need = Literal["completed", "ended", "failed", "started", "corresponds"]
_NUMBER = re.compile(r"\d+")


class KeptImage(Struct, frozen=True, array_like=True):
    """A checkpoint image of a job, and where its copies are."""

    image: Image
    made_on: str
    hosts: tuple[str, ...]  # those that have a copy
    state: ImageState = "durable"
    differs_on: str = ""  # a host that found one of the job's files changed since this image


class Job(Struct, array_like=True, gc=False):
    """A single job, or one task of an array."""

    number: int
    task: int | None
    line: str | None
    phase: Phase
    reason: str = ""
    attempts: tuple[Attempt, ...] = ()
    last_attempt: int = 0  # also counts the numbers that failed moves used up
    exit_code: int | None = None
    signal: int | None = None
    ended_at: float | None = None
    failures: int = 0  # retries used
    saved_s: float = 0.0  # run time before this attempt that was not lost
    images: tuple[KeptImage, ...] = ()  # oldest first
    checkpoint_problem: str = ""
    avoid: tuple[str, ...] = ()  # hosts that could not start or restore it
    gpus: tuple[int, ...] = ()
    leased: bool = False
    preempted: bool = False
    cancelling: bool = False
    serial: int = 0  # numbers its last fresh start; hosts derive its process ids from this
    saving: bool = False  # a checkpoint or a move of its present attempt is under way
    discarded_attempt: int = 0  # its user gave up the work of the attempts up to this one
    cpu_baseline: str = ""  # of its last fresh start, unless it has been found to go beyond that
    detachable: bool = False  # it is interactive, but goes on without a client, and may queue
    other_gpus: tuple[tuple[int, ...], ...] = ()  # on each of its attempt's other hosts
    requeuing: bool = False  # its attempt is being stopped, so that it starts afresh

    @property
    def id(self) -> str:
        return job_id(self.number, self.task)


class Submission(Struct, array_like=True):
    """One `submit`: a single job or an array.

    Its environment and script are stored as blobs, and its tasks and lines are in `jobs`, so `spec`
    has none of them.
    """

    number: int
    user: str
    spec: JobSpec
    environment: str  # a blob's hash
    script: str | None
    submitted_at: float
    is_array: bool
    jobs: dict[int | None, Job]  # the unfinished ones, by task
    counts: dict[Phase, int]  # of all its jobs, ended ones too
    gated: bool = False  # it is deferred until its start time or its dependencies allow
    waits_for: dict[str, Need] = {}
    doomed: str = ""  # why a dependency can no longer be met
    started_at: float | None = None
    ended_at: float | None = None

    def identity(self, job: Job) -> TaskIdentity:
        return TaskIdentity(job.number, job.task, job.line, self.user)

    def placed(self) -> int:
        return sum(self.counts.get(phase, 0) for phase in PLACED)

    def has_started(self) -> bool:
        """Whether none of its jobs is waiting to start."""
        return self.counts.keys().isdisjoint((*WAITING, "starting"))

    def all_completed(self) -> bool:
        return self.counts.keys() == {"completed"}

    def resolve_dependency(self, dependency: str, completed: bool) -> None:
        """Note that a job which this one depends on has ended, or has started as it needed."""
        need, failure = self.waits_for.pop(dependency, None), ""
        if need == "completed" and not completed:
            failure = not_completed(dependency)
        elif need == "failed" and completed:
            failure = f"it was to run only if job {dependency} failed"
        if need and self.spec.after_either and not failure:
            self.waits_for.clear()
        elif failure and not (self.spec.after_either and self.waits_for):
            self.doomed = failure

    def awaited(self) -> list[str]:
        """The jobs that the whole submission waits for."""
        return [id for id, need in self.waits_for.items() if need != "corresponds"]

    def awaited_by(self, task: int | None) -> list[str]:
        """The corresponding tasks that one task waits for."""
        ids = (f"{array}.{task}" for array in self.spec.after_each)
        return [id for id in ids if id in self.waits_for]


def not_completed(dependency: str) -> str:
    return f"job {dependency}, which it waited for, did not complete"


def kind_of(spec: JobSpec) -> str:
    """A key that similar jobs share: their name and first words, without numbers and folders."""
    words = [word[-200:].rpartition("/")[2] for word in (spec.name or "", *spec.command[:3])]
    return _NUMBER.sub("#", " ".join(words))[:100]
