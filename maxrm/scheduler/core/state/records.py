"""The journal's records. Each is a decision that was taken, so applying it runs no policy.

A record is stored under its class name, so names and fields never change, and new fields need
defaults. Features define further records in their own modules.
"""

from msgspec import Struct
from msgspec.structs import replace

from maxrm.model.hosts import HostFacts
from maxrm.model.jobs import Attempt, Outcome
from maxrm.model.spec import JobSpec
from maxrm.scheduler.core.state.durable import MOST_REMEMBERED_REQUESTS, State
from maxrm.scheduler.core.state.jobs import Job, KeptImage, Need, Phase, Submission


class Record(Struct, frozen=True, omit_defaults=True):
    """One change of the durable state. Every subclass is listed in `wiring.RECORDS`."""

    def apply(self, state: State) -> None:
        raise NotImplementedError


class EpochBegan(Record, frozen=True):
    epoch: int
    master: str = ""

    def apply(self, state: State) -> None:
        state.ledger.epoch, state.ledger.master = self.epoch, self.master


class LeaseChanged(Record, frozen=True):
    longest_lease_s: float

    def apply(self, state: State) -> None:
        state.ledger.longest_lease_s = self.longest_lease_s


class RequestServed(Record, frozen=True):
    id: bytes
    answer: bytes

    def apply(self, state: State) -> None:
        state.served[self.id] = self.answer
        if len(state.served) > MOST_REMEMBERED_REQUESTS:
            state.served.popitem(last=False)


class UserJoined(Record, frozen=True):
    user: str
    key: str

    def apply(self, state: State) -> None:
        state.ledger.keys[self.key] = self.user


class UserLeft(Record, frozen=True):
    user: str

    def apply(self, state: State) -> None:
        ledger = state.ledger
        ledger.keys = {key: user for key, user in ledger.keys.items() if user != self.user}
        ledger.strays = {pair for pair in ledger.strays if pair[0] != self.user}


class HostMeasured(Record, frozen=True):
    facts: HostFacts

    def apply(self, state: State) -> None:
        state.ledger.facts[self.facts.name] = self.facts


class HostDrained(Record, frozen=True):
    host: str
    reason: str | None  # None resumes it

    def apply(self, state: State) -> None:
        if self.reason is None:
            state.ledger.drained.pop(self.host, None)
        else:
            state.ledger.drained[self.host] = self.reason


class HostFailed(Record, frozen=True):
    host: str

    def apply(self, state: State) -> None:
        state.ledger.failures[self.host] = state.ledger.failures.get(self.host, 0) + 1


class StraysNoted(Record, frozen=True):
    """A host may, or no longer may, hold orphaned attempts or images of a user."""

    user: str
    host: str
    suspected: bool

    def apply(self, state: State) -> None:
        strays = state.ledger.strays
        (strays.add if self.suspected else strays.discard)((self.user, self.host))


class BlobStored(Record, frozen=True):
    hash: str
    data: bytes

    def apply(self, state: State) -> None:
        state.ledger.blobs[self.hash] = self.data


class JobSubmitted(Record, frozen=True):
    number: int
    user: str
    spec: JobSpec  # without its environment and script
    environment: str
    script: str | None
    at: float
    gated: bool = False
    waits_for: dict[str, Need] = {}

    def apply(self, state: State) -> None:
        spec, number = self.spec, self.number
        phase: Phase = "held" if spec.hold else "queued"
        tasks: tuple[int | None, ...] = spec.tasks or (None,)
        lines = spec.lines or (None,) * len(tasks)
        jobs = {
            task: Job(number, task, line, phase) for task, line in zip(tasks, lines, strict=True)
        }
        state.ledger.next_number = max(state.ledger.next_number, number + 1)
        state.admit(
            Submission(
                number,
                self.user,
                replace(spec, tasks=(), lines=()) if spec.tasks else spec,
                self.environment,
                self.script,
                self.at,
                is_array=bool(spec.tasks),
                jobs=jobs,
                counts={phase: len(jobs)},
                gated=self.gated,
                waits_for=dict(self.waits_for),
            )
        )
        submission = state.submissions[number]
        for job in jobs.values() if spec.after_each else ():
            if awaited := submission.awaited_by(job.task):
                state.set_phase(job, "held", f"it waits for job {awaited[0]}")


class SubmissionChanged(Record, frozen=True):
    """A submission was edited, or is no longer deferred."""

    number: int
    gated: bool
    spec: JobSpec | None = None

    def apply(self, state: State) -> None:
        submission = state.touched[self.number] = state.submissions[self.number]
        queued = [job for job in submission.jobs.values() if job.phase == "queued"]
        if not submission.gated:
            state.waiting.remove(submission, queued)
        state.waiting.forget(submission)
        for job in submission.jobs.values() if self.spec else ():
            job.avoid = ()  # after the edit, the job may no longer need what those hosts lacked
        submission.spec, submission.gated = self.spec or submission.spec, self.gated
        if self.gated:
            state.to_recheck.add(self.number)
        else:
            state.waiting.add(submission, queued)


class WaitingJobsChanged(Record, frozen=True):
    """Those of a submission's jobs that are in a phase of `was` were held, released or ended."""

    number: int
    was: tuple[Phase, ...]
    phase: Phase
    reason: str
    at: float
    task: int | None = None  # None means all

    def apply(self, state: State) -> None:
        submission, was = state.submissions[self.number], self.was
        named = submission.jobs.values() if self.task is None else [submission.jobs[self.task]]
        if jobs := [job for job in named if job.phase in was]:
            state.set_phases(submission, jobs, self.phase, self.reason, self.at)


class CancelAsked(Record, frozen=True):
    job: str

    def apply(self, state: State) -> None:
        job = state.job(self.job)
        job.cancelling = True
        state.set_phase(job, job.phase, "being cancelled")


class RequeueAsked(Record, frozen=True):
    job: str

    def apply(self, state: State) -> None:
        state.job(self.job).requeuing = True


class AttemptPlaced(Record, frozen=True):
    job: str
    attempt: Attempt
    leased: bool
    gpus: tuple[int, ...] = ()
    saved_s: float = 0.0
    other_gpus: tuple[tuple[int, ...], ...] = ()

    def apply(self, state: State) -> None:
        job = state.job(self.job)
        state.leave_phase(job)
        job.other_gpus = self.other_gpus
        job.attempts += (replace(self.attempt),)
        job.last_attempt = self.attempt.number
        if not self.attempt.restored:
            job.serial = state.ledger.last_serial = state.ledger.last_serial + 1
            job.cpu_baseline = self.attempt.cpu_baseline
        job.leased, job.gpus, job.saved_s = self.leased, self.gpus, self.saved_s
        state.enter_phase(job, "starting")


class AttemptBegan(Record, frozen=True):
    job: str
    at: float

    def apply(self, state: State) -> None:
        job = state.job(self.job)
        submission = state.submissions[job.number]
        job.attempts[-1].started_at, job.avoid = self.at, ()
        submission.started_at = submission.started_at or self.at
        state.set_phase(job, "running")
        state.note_start(job)


class SuspensionChanged(Record, frozen=True):
    job: str
    reason: str  # empty if it runs
    preempted: bool = False

    def apply(self, state: State) -> None:
        job = state.job(self.job)
        job.preempted = self.preempted
        state.set_phase(job, "suspended" if self.reason else "running", self.reason)


class AttemptClosed(Record, frozen=True):
    """The job's present attempt is over, and the job goes on to `phase`."""

    job: str
    at: float
    outcome: Outcome
    phase: Phase
    reason: str = ""
    detail: str = ""
    exit_code: int | None = None
    signal: int | None = None
    ran_s: float = 0.0
    cpu_s: float = 0.0
    peak_memory_mib: int = 0
    saved_s: float = 0.0
    retry: bool = False
    avoid_host: bool = False
    host_at_fault: str = ""  # the one to avoid, if it is one of the attempt's other hosts

    def apply(self, state: State) -> None:
        job = state.job(self.job)
        submission = state.leave_phase(job)
        attempt = job.attempts[-1]
        attempt.ended_at, attempt.outcome, attempt.detail = self.at, self.outcome, self.detail
        attempt.ran_s, attempt.cpu_s = self.ran_s, self.cpu_s
        attempt.peak_memory_mib = self.peak_memory_mib
        job.exit_code, job.signal, job.saved_s = self.exit_code, self.signal, self.saved_s
        job.failures += self.retry
        job.gpus, job.preempted, job.saving, job.requeuing = (), False, False, False
        if self.avoid_host:
            job.avoid += (self.host_at_fault or attempt.host,)
        for part in state.parts.values():
            part.attempt_closed(submission, job, attempt)
        state.enter_phase(job, self.phase, self.reason, self.at)


class UsageCorrected(Record, frozen=True):
    """The source of a move gave its last figures after the job had gone on."""

    job: str
    attempt: int
    cpu_s: float
    peak_memory_mib: int

    def apply(self, state: State) -> None:
        job = state.job(self.job)
        for attempt in job.attempts:
            if attempt.number == self.attempt:
                submission, more_cpu_s = state.submissions[job.number], self.cpu_s - attempt.cpu_s
                for part in state.parts.values():
                    part.usage_corrected(submission, attempt, more_cpu_s)
                attempt.cpu_s, attempt.peak_memory_mib = self.cpu_s, self.peak_memory_mib


class RemarksNoted(Record, frozen=True):
    """The host said what the restore of the job's present attempt did."""

    job: str
    remarks: tuple[str, ...]

    def apply(self, state: State) -> None:
        job = state.job(self.job)
        state.touched[job.number] = state.submissions[job.number]
        job.attempts[-1].remarks = self.remarks


class AttemptNumberUsed(Record, frozen=True):
    """A move's destination got a number, which no other attempt may have even if it fails."""

    job: str
    number: int

    def apply(self, state: State) -> None:
        state.job(self.job).last_attempt = self.number


class ImagesChanged(Record, frozen=True):
    job: str
    images: tuple[KeptImage, ...]

    def apply(self, state: State) -> None:
        job = state.job(self.job)
        state.touched[job.number] = state.submissions[job.number]
        job.images, job.avoid = self.images, job.avoid if self.images else ()
        if self.images:
            state.imaged[self.job] = job
        else:
            state.imaged.pop(self.job, None)


class WorkLost(Record, frozen=True):
    """A waiting job has no image left, so it starts from the beginning."""

    job: str
    reason: str
    phase: Phase | None = None  # None leaves it as it is
    discarded: bool = False  # its user chose this, so no image that turns up later is used

    def apply(self, state: State) -> None:
        job = state.job(self.job)
        job.saved_s = 0.0
        if self.discarded:
            job.discarded_attempt = job.last_attempt
        state.set_phase(job, self.phase or job.phase, self.reason)


class HostsForgiven(Record, frozen=True):
    """The hosts that could not restore a job may be tried again."""

    job: str

    def apply(self, state: State) -> None:
        state.job(self.job).avoid = ()


class CpuBaselineExceeded(Record, frozen=True):
    """The job used an instruction that an older CPU lacks, so it may go to none again."""

    job: str

    def apply(self, state: State) -> None:
        state.job(self.job).cpu_baseline = ""


class JobDetached(Record, frozen=True):
    """An interactive job was left by its client for the first time."""

    job: str

    def apply(self, state: State) -> None:
        state.job(self.job).detachable = True


class SavingChanged(Record, frozen=True):
    """A checkpoint or a move began or ended."""

    job: str
    saving: bool

    def apply(self, state: State) -> None:
        job = state.job(self.job)
        state.touched[job.number] = state.submissions[job.number]
        job.saving = self.saving


class CheckpointProblemNoted(Record, frozen=True):
    job: str
    problem: str

    def apply(self, state: State) -> None:
        job = state.job(self.job)
        state.touched[job.number] = state.submissions[job.number]
        job.checkpoint_problem = self.problem
