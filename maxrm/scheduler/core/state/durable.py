"""The durable state. Only records change it, so replaying the journal rebuilds it exactly."""

from collections import Counter, OrderedDict
from collections.abc import Iterable, Sequence
from typing import ClassVar, TypeVar

from msgspec import Struct

from maxrm.model.hosts import HostFacts
from maxrm.model.jobs import Attempt, split_id
from maxrm.scheduler.core.state.jobs import OVER, PLACED, Job, Phase, Submission, not_completed
from maxrm.scheduler.core.state.lanes import WaitingJobs
from maxrm.scheduler.core.state.quota import StoredBytes

P = TypeVar("P", bound="StatePart")

MOST_REMEMBERED_REQUESTS = 20_000


class StatePart(Struct):
    """The durable state of one feature. Every subclass is listed in `wiring.PARTS`.

    It is stored under its class name, and its fields need defaults.
    """

    restorable: ClassVar[bool] = True  # whether a restore replaces it with the backup's

    def attempt_closed(self, submission: Submission, job: Job, attempt: Attempt) -> None:
        """Called, in replay too, when an attempt has got its outcome."""

    def usage_corrected(self, submission: Submission, attempt: Attempt, more_cpu_s: float) -> None:
        """Called, in replay too, when a closed attempt turns out to have used more."""

    def submission_ended(self, submission: Submission) -> None:
        """Called, in replay too, when the last job of a submission has ended."""


class PendingHook(Struct, array_like=True):
    """A submission that has ended, and whose --on-end line or mail is still to be seen to."""

    submission: Submission
    environment: bytes
    last_job: Job  # the one that ended last
    host: str = ""  # once a host has been asked, no other may be


class Ledger(Struct):
    """The stored state that all features share."""

    epoch: int = 0
    master: str = ""
    next_number: int = 1
    longest_lease_s: float = 0.0  # the longest lease that a host may still hold
    submissions: dict[int, Submission] = {}
    blobs: dict[str, bytes] = {}
    facts: dict[str, HostFacts] = {}
    drained: dict[str, str] = {}  # host to reason
    failures: dict[str, int] = {}  # by host
    # The users and hosts that may have orphans: attempts or images that the journal does not know.
    # The field keeps this name because it is stored.
    strays: set[tuple[str, str]] = set()
    keys: dict[str, str] = {}  # public key to user
    served: list[tuple[bytes, bytes]] = []  # the answers to recent requests; see State.served
    last_serial: int = 0  # counts the attempts that were placed to start afresh
    hooks: dict[int, PendingHook] = {}  # by submission
    hook_problems: dict[int, str] = {}  # the latest failures, by submission


class State:
    """The ledger, the features' parts and indexes over them. `wiring.new_state` makes one."""

    def __init__(self, ledger: Ledger, parts: Iterable[StatePart]) -> None:
        self.ledger = ledger
        self.submissions = ledger.submissions
        self.parts = {type(part): part for part in parts}
        self.served = OrderedDict(self.ledger.served)

        self.waiting = WaitingJobs()
        self.placed: dict[str, Job] = {}
        self.imaged: dict[str, Job] = {}
        self.unfinished: Counter[str] = Counter()  # by user
        self.stored_bytes = StoredBytes()
        self._blob_users: Counter[str] = Counter()
        self._dependants: dict[str, set[int]] = {}

        # Recent changes. Whoever acts on one of these collections also empties it.
        self.to_recheck: set[int] = set()  # deferred submissions that may be ready
        self.touched: dict[int, Submission] = {}
        self.finished: list[tuple[Submission, Sequence[Job]]] = []
        self.new_blobs: dict[str, bytes] = {}
        self.new_drops: list[bytes] = []  # old jobs that are to be dropped from the history

        for submission in self.submissions.values():
            self.admit(submission)

    def part(self, kind: type[P]) -> P:
        part = self.parts[kind]
        assert isinstance(part, kind)
        return part

    def find(self, id: str) -> Job | None:
        """The unfinished job or task with this id."""
        try:
            number, task = split_id(id)
        except ValueError:
            return None
        submission = self.submissions.get(number)
        return submission.jobs.get(task) if submission else None

    def job(self, id: str) -> Job:
        number, task = split_id(id)
        return self.submissions[number].jobs[task]

    def user_of(self, job: Job) -> str:
        return self.submissions[job.number].user

    def admit(self, submission: Submission) -> None:
        """Add a submission to the state and to its indexes."""
        self.submissions[submission.number] = self.touched[submission.number] = submission
        self.unfinished[submission.user] += len(submission.jobs)
        self.stored_bytes.add(submission, self.ledger.blobs)
        for blob in filter(None, (submission.environment, submission.script)):
            self._blob_users[blob] += 1
            self.new_blobs[blob] = self.ledger.blobs[blob]
        for dependency in submission.waits_for:
            self._dependants.setdefault(dependency, set()).add(submission.number)
        if submission.gated:
            self.to_recheck.add(submission.number)
        for phase in submission.counts:
            self._index(submission, _in_phase(submission.jobs.values(), phase), phase)
        self.imaged.update((job.id, job) for job in submission.jobs.values() if job.images)

    def leave_phase(self, job: Job) -> Submission:
        """Take a job out of the indexes, so that it can be changed. `enter_phase` must follow."""
        submission = self.submissions[job.number]
        self._leave(submission, (job,), job.phase)
        return submission

    def enter_phase(self, job: Job, phase: Phase, reason: str = "", at: float = 0.0) -> None:
        self._enter(self.submissions[job.number], (job,), phase, reason, at)

    def set_phase(self, job: Job, phase: Phase, reason: str = "", at: float = 0.0) -> None:
        self._enter(self.leave_phase(job), (job,), phase, reason, at)

    def set_phases(
        self, submission: Submission, jobs: Sequence[Job], phase: Phase, reason: str, at: float
    ) -> None:
        """Do `set_phase` for many jobs at once, quickly enough for a large array."""
        for was in {job.phase for job in jobs}:
            self._leave(submission, _in_phase(jobs, was), was)
        self._enter(submission, jobs, phase, reason, at)

    def _leave(self, submission: Submission, jobs: Sequence[Job], phase: Phase) -> None:
        if phase in PLACED:
            for job in jobs:
                del self.placed[job.id]
        elif phase == "queued" and not submission.gated:
            self.waiting.remove(submission, jobs)
        submission.counts[phase] -= len(jobs)
        if not submission.counts[phase]:
            del submission.counts[phase]

    def _enter(
        self, submission: Submission, jobs: Sequence[Job], phase: Phase, reason: str, at: float
    ) -> None:
        self.touched[submission.number] = submission
        for job in jobs:
            job.phase, job.reason = phase, reason
        submission.counts[phase] = submission.counts.get(phase, 0) + len(jobs)
        if phase in OVER:
            self._finish(submission, jobs, at)
        else:
            self._index(submission, jobs, phase)

    def _index(self, submission: Submission, jobs: Sequence[Job], phase: Phase) -> None:
        if phase in PLACED:
            for job in jobs:
                self.placed[job.id] = job
        elif phase == "queued" and not submission.gated:
            self.waiting.add(submission, jobs)

    def _finish(self, submission: Submission, jobs: Sequence[Job], at: float) -> None:
        for job in jobs:
            job.ended_at = at
            del submission.jobs[job.task]
            if job.images:
                job.images = ()
                del self.imaged[job.id]
        self.unfinished[submission.user] -= len(jobs)
        if not self.unfinished[submission.user]:
            del self.unfinished[submission.user]
        self.finished.append((submission, jobs))
        for job in jobs if submission.is_array and self._dependants else ():
            self._notify_dependants(job.id, job.phase == "completed", at)
        if not submission.jobs:
            if submission.spec.on_end or submission.spec.mail:
                environment = self.ledger.blobs[submission.environment]
                self.ledger.hooks[submission.number] = PendingHook(
                    submission, environment, jobs[-1]
                )
            self._retire(submission, at)

    def _retire(self, submission: Submission, at: float) -> None:
        submission.ended_at = at
        del self.submissions[submission.number]
        self.waiting.forget(submission)
        self.to_recheck.discard(submission.number)
        for dependency in submission.waits_for:
            self._dependants.get(dependency, set()).discard(submission.number)
        self._notify_dependants(str(submission.number), submission.all_completed(), at)
        self.stored_bytes.remove(submission, self.ledger.blobs)
        for blob in filter(None, (submission.environment, submission.script)):
            self._blob_users[blob] -= 1
            if not self._blob_users[blob]:
                del self._blob_users[blob], self.ledger.blobs[blob]
        for part in self.parts.values():
            part.submission_ended(submission)

    def note_start(self, job: Job) -> None:
        """Tell the jobs that wait for this one, or for all of its array, to start."""
        if not self._dependants:
            return
        submission = self.submissions[job.number]
        whole = [str(job.number)] * (submission.is_array and submission.has_started())
        for id in (job.id, *whole):
            for number in self._dependants.get(id, ()):
                dependant = self.submissions.get(number)
                if dependant and dependant.waits_for.get(id) == "started":
                    self._resolve(dependant, id, False)

    def _notify_dependants(self, id: str, completed: bool, at: float) -> None:
        for number in self._dependants.pop(id, ()):
            if dependant := self.submissions.get(number):
                if dependant.waits_for.get(id) == "corresponds":
                    self._resolve_task(dependant, id, completed, at)
                else:
                    self._resolve(dependant, id, completed)

    def _resolve(self, dependant: Submission, id: str, completed: bool) -> None:
        dependant.resolve_dependency(id, completed)
        self.touched[dependant.number] = dependant
        self.to_recheck.add(dependant.number)

    def _resolve_task(self, dependant: Submission, id: str, completed: bool, at: float) -> None:
        del dependant.waits_for[id]
        job = dependant.jobs.get(split_id(id)[1])
        if job is None or job.phase != "held":
            return
        if not completed:
            self.set_phase(job, "cancelled", not_completed(id), at)
        elif not (dependant.awaited_by(job.task) or dependant.spec.hold):
            self.set_phase(job, "queued")


def _in_phase(jobs: Iterable[Job], phase: Phase) -> list[Job]:
    return [job for job in jobs if job.phase == phase]
