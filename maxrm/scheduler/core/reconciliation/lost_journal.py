"""Keeps the saved work of jobs that were lost with a journal, until a restore brings them back.

The new journal does not know those jobs, but that says nothing against their images.
"""

from typing import ClassVar

from msgspec import Struct

from maxrm.model.jobs import Attempt
from maxrm.model.pools.deployment import Deployment
from maxrm.scheduler.core.events import Configured, MembershipChanged
from maxrm.scheduler.core.reconciliation.report_validation import sanitise
from maxrm.scheduler.core.state.durable import State, StatePart
from maxrm.scheduler.core.state.jobs import Job, KeptImage, Submission
from maxrm.scheduler.core.state.leader import LeaderState
from maxrm.scheduler.core.state.records import AttemptNumberUsed, ImagesChanged, Record, StraysNoted
from maxrm.wire.messages.launcher import Reported
from maxrm.wire.messages.orders import AttemptChanged, AttemptEnded, Checkpointed, Roster

KEPT_S = 30 * 86_400.0
_SERIALS_PER_ID = 100


class FoundImage(Struct, frozen=True):
    """The newest image that a host has reported of a lost job."""

    user: str
    attempt: int
    kept: KeptImage


class LostJournal(StatePart):
    restorable: ClassVar[bool] = False

    first_number: int = 1  # the jobs below it were in the lost journal
    lost_at: float = 0.0
    restored: bool = False
    found: dict[str, dict[str, FoundImage]] = {}  # by job, then by the user who reported it
    settled: set[str] = set()  # the lost jobs and arrays that have since run again, or ended

    def attempt_closed(self, submission: Submission, job: Job, attempt: Attempt) -> None:
        if job.number < self.first_number:
            self.settled.add(job.id)

    def submission_ended(self, submission: Submission) -> None:
        if submission.number < self.first_number:
            self.settled.add(str(submission.number))

    def is_recent(self, now: float) -> bool:
        return self.first_number > 1 and now < self.lost_at + KEPT_S

    def awaits_restore(self, now: float) -> bool:
        return self.is_recent(now) and not self.restored


class JournalReplaced(Record, frozen=True):
    first_number: int
    epoch: int
    at: float

    def apply(self, state: State) -> None:
        ledger, lost = state.ledger, state.part(LostJournal)
        ledger.next_number = max(ledger.next_number, self.first_number)
        ledger.last_serial = max(ledger.last_serial, self.first_number * _SERIALS_PER_ID)
        ledger.epoch = max(ledger.epoch, self.epoch)
        lost.first_number, lost.lost_at, lost.restored = self.first_number, self.at, False


class LostImageFound(Record, frozen=True):
    found: FoundImage

    def apply(self, state: State) -> None:
        by_user = state.part(LostJournal).found.setdefault(self.found.kept.image.job, {})
        by_user[self.found.user] = self.found


class LostImageReturned(Record, frozen=True):
    job: str

    def apply(self, state: State) -> None:
        del state.part(LostJournal).found[self.job]


class LossRestored(Record, frozen=True):
    def apply(self, state: State) -> None:
        state.part(LostJournal).restored = True


def apply_origin(state: State, deployment: Deployment) -> list[Record]:
    """Move a state beyond the ids and epochs of a lost journal. Returns the records applied."""
    origin = deployment.origin
    if origin is None or origin.first_number <= state.part(LostJournal).first_number:
        return []
    records: list[Record] = [JournalReplaced(origin.first_number, origin.epoch, origin.begun_at)]
    records += [StraysNoted(deployment.account, h.name, True) for h in deployment.config.hosts]
    for record in records:
        record.apply(state)
    return records


def may_be_restored(core: LeaderState, id: str) -> bool:
    """Whether this is a job of the lost journal that has not run again, so its work is kept."""
    lost, number = core.state.part(LostJournal), id.partition(".")[0]
    if not lost.is_recent(core.now.wall) or not (number.isdecimal() and len(number) < 20):
        return False
    if int(number) >= lost.first_number or id in lost.settled or number in lost.settled:
        return False
    job = core.state.find(id)
    return job is None or job.phase == "held"


def look_for_lost_jobs(core: LeaderState, event: MembershipChanged) -> None:
    """Visit every host for a user who rejoins. Their runners could not be reached before."""
    if event.key is not None and core.state.part(LostJournal).awaits_restore(core.now.wall):
        for host in core.config.hosts:
            if (event.user, host.name) not in core.state.ledger.strays:
                core.record(StraysNoted(event.user, host.name, True))


def note_images(core: LeaderState, event: Reported) -> None:
    lost = core.state.part(LostJournal)
    if not lost.is_recent(core.now.wall):
        return
    report = sanitise(event.report)
    for each in (*report.live, *report.ended) if isinstance(report, Roster) else (report,):
        if not isinstance(each, AttemptChanged | AttemptEnded | Checkpointed):
            continue
        if each.image and each.image.job == each.job and may_be_restored(core, each.job):
            known = lost.found.get(each.job, {}).get(event.user)
            if known is None or each.image.ran_s > known.kept.image.ran_s:
                kept = KeptImage(each.image, event.host, (event.host,))
                core.record(LostImageFound(FoundImage(event.user, each.attempt, kept)))
                _return_image(core, each.job)


def return_images(core: LeaderState, _: Configured) -> None:
    """Give the restored jobs the images that were found. A restore ends with a new master."""
    for id in list(core.state.part(LostJournal).found):
        _return_image(core, id)


def _return_image(core: LeaderState, id: str) -> None:
    job = core.state.find(id)
    if job is None:
        return
    user = core.state.user_of(job)
    found = core.state.part(LostJournal).found[id].get(user)
    if found and may_be_restored(core, id):
        if found.attempt > job.last_attempt:
            core.record(AttemptNumberUsed(id, found.attempt))
        if all(found.kept.image.ran_s > kept.image.ran_s for kept in job.images):
            core.record(ImagesChanged(id, (*job.images, found.kept)))
    core.record(LostImageReturned(id))
