"""Brings a backup's unfinished jobs into a pool, without undoing anything that happened since."""

from collections import Counter
from collections.abc import Callable

from msgspec.structs import replace

from maxrm.model.errors import NotAllowed
from maxrm.scheduler.core.cron.table import CronTable
from maxrm.scheduler.core.events import Asked
from maxrm.scheduler.core.reconciliation.lost_journal import LossRestored, LostJournal
from maxrm.scheduler.core.state.durable import State
from maxrm.scheduler.core.state.jobs import OVER, PLACED, Job, Phase, Submission
from maxrm.scheduler.core.state.leader import LeaderState
from maxrm.scheduler.core.state.records import (
    BlobStored,
    HostDrained,
    Record,
    StraysNoted,
    UserJoined,
    WaitingJobsChanged,
)
from maxrm.wire.rpc.requests import Request
from maxrm.wire.transport.codec import decode, encode

HELD = "held by a restore; release it once you know that it has not run since the backup"
_ID_GAP = 100_000
_SERIAL_GAP = 100_000_000  # far more than _ID_GAP, since each task of an array takes a serial

# How a job, a task or a whole array ended, or None if it is not known to have.
Ending = Callable[[str], Phase | None]


class IdsSkipped(Record, frozen=True):
    next_number: int
    last_serial: int = 0

    def apply(self, state: State) -> None:
        state.ledger.next_number = max(state.ledger.next_number, self.next_number)
        state.ledger.last_serial = max(state.ledger.last_serial, self.last_serial)


class SubmissionRestored(Record, frozen=True):
    submission: bytes

    def apply(self, state: State) -> None:
        state.admit(decode(self.submission, Submission))


class PartRestored(Record, frozen=True):
    kind: str
    part: bytes

    def apply(self, state: State) -> None:
        kind = {each.__name__: each for each in state.parts}[self.kind]
        state.parts[kind] = decode(self.part, kind)


class SkipIds(Request, frozen=True):
    """What the API turns a BeginRestore into, once it has read the backup."""

    record: IdsSkipped


def record_skipped_ids(core: LeaderState, asked: Asked[SkipIds]) -> None:
    # A client can send any request that has a handler, so the account is checked here too.
    if asked.user != core.account:
        raise NotAllowed(f"only {core.account}, who runs the pool, may do this")
    core.record(asked.request.record)


def skip_ids(state: State, backup: State) -> IdsSkipped:
    """Skip far ahead if the pool is behind its backup, since later ids may have been given out."""
    own, saved = state.ledger.next_number, backup.ledger.next_number
    serial, saved_serial = state.ledger.last_serial, backup.ledger.last_serial
    is_behind = own < saved or own == 1
    return IdsSkipped(
        (saved // _ID_GAP + 2) * _ID_GAP if is_behind else own,
        saved_serial + _SERIAL_GAP if is_behind or serial < saved_serial else serial,
    )


def restore(state: State, backup: State, ending: Ending, now: float) -> list[Record]:
    """The records of a restore. Jobs that run in this pool go on; all that wait are held."""
    records: list[Record] = [
        WaitingJobsChanged(number, ("queued",), "held", HELD, now)
        for number, submission in state.submissions.items()
        if "queued" in submission.counts and not submission.spec.interactive
    ]
    coming = {
        number: held
        for number, submission in backup.submissions.items()
        if number not in state.submissions and (held := _held(submission, ending, now))
    }
    for submission in coming.values():
        _settle_dependencies(submission, ending, coming.keys() | state.submissions.keys())
    blobs = {h for each in coming.values() for h in (each.environment, each.script) if h}
    records += [BlobStored(hash, backup.ledger.blobs[hash]) for hash in sorted(blobs)]
    records += [SubmissionRestored(encode(submission)) for submission in coming.values()]
    records += [
        StraysNoted(backup.submissions[job.number].user, job.attempts[-1].host, True)
        for job in backup.placed.values()
        if job.number in coming
    ]
    for number in sorted(backup.submissions.keys() - coming.keys() - state.submissions.keys()):
        ended = replace(backup.submissions[number], counts={ending(str(number)) or "cancelled": 1})
        backup.part(CronTable).submission_ended(ended)  # or its entry would wait for it for ever
    parts = [part for part in backup.parts.values() if part.restorable]
    records += [PartRestored(type(part).__name__, encode(part)) for part in parts]
    after_a_loss = state.part(LostJournal).awaits_restore(now)
    records += [LossRestored()] if after_a_loss else []
    if after_a_loss or not state.ledger.keys:  # or a user who has left since would be let back in
        records += [UserJoined(user, key) for key, user in backup.ledger.keys.items()]
    return records + [HostDrained(host, why) for host, why in backup.ledger.drained.items()]


def _held(submission: Submission, ending: Ending, now: float) -> Submission | None:
    """The submission with its unfinished jobs held, or None. Interactive jobs are not restored."""
    counts = Counter({phase: n for phase, n in submission.counts.items() if phase in OVER})
    jobs = {}
    for task, job in submission.jobs.items():
        ended = ending(job.id) or ("cancelled" if job.cancelling else None)
        counts[ended or "held"] += 1
        if ended is None:
            jobs[task] = _held_job(job, now)
    if not jobs or submission.spec.interactive:
        return None
    return replace(submission, jobs=jobs, counts=dict(counts), waits_for=dict(submission.waits_for))


def _held_job(job: Job, now: float) -> Job:
    attempts = job.attempts
    if job.phase in PLACED:
        detail = "it was running when the backup was made"
        attempts = (
            *attempts[:-1],
            replace(attempts[-1], ended_at=now, outcome="lost", detail=detail),
        )
    reason = job.reason if job.phase == "held" else HELD
    return replace(job, phase="held", reason=reason, attempts=attempts, gpus=(), preempted=False)


def _settle_dependencies(submission: Submission, ending: Ending, unfinished: set[int]) -> None:
    for id in list(submission.waits_for):
        ended = ending(id)
        if ended or int(id.partition(".")[0]) not in unfinished:
            submission.resolve_dependency(id, ended == "completed")
