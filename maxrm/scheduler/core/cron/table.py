"""The durable entries of recurring jobs, and the history of their runs."""

from msgspec import Struct
from msgspec.structs import replace

from maxrm.model.cron import CronRun, CronSpec, RunOutcome
from maxrm.model.errors import NotFound, Refused
from maxrm.scheduler.core.state.durable import State, StatePart
from maxrm.scheduler.core.state.jobs import Submission
from maxrm.scheduler.core.state.records import Record

RUNS_KEPT = 100


class Entry(Struct):
    id: str
    user: str
    spec: CronSpec
    added_at: float
    next_at: float | None  # the first due time that has not been handled
    handled_at: float = 0.0
    runs: list[CronRun] = []
    unfinished: list[int] = []  # submissions, the oldest first

    @property
    def zone(self) -> str:
        return self.spec.zone or "UTC"

    @property
    def name(self) -> str:
        return self.spec.job.name or self.spec.job.command[0]


class CronTable(StatePart):
    entries: dict[str, Entry] = {}
    added: int = 0
    entry_of: dict[int, str] = {}  # by unfinished submission

    def submission_ended(self, submission: Submission) -> None:
        entry = self.entries.get(self.entry_of.pop(submission.number, ""))
        if entry is None:
            return
        entry.unfinished.remove(submission.number)
        outcome: RunOutcome = "failed" if "failed" in submission.counts else "cancelled"
        if submission.all_completed():
            outcome = "completed"
        for index, run in enumerate(entry.runs):
            if run.job == str(submission.number):
                entry.runs[index] = replace(run, outcome=outcome, ended_at=submission.ended_at)

    def of(self, user: str) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.user == user]

    def find(self, user: str, word: str) -> Entry:
        """The entry with this id, or the user's own of this name."""
        if entry := self.entries.get(word) or self.entries.get(f"c{word}"):
            return entry
        named = [entry for entry in self.of(user) if entry.name == word]
        if not named:
            raise NotFound(f"there is no cron entry {word!r}; 'maxrm cron list' shows yours")
        if len(named) > 1:
            ids = ", ".join(entry.id for entry in named)
            raise Refused(f"several of your entries are called {word!r}; name one of {ids}")
        return named[0]


class CronEntryAdded(Record, frozen=True):
    id: str
    user: str
    spec: CronSpec
    at: float
    next_at: float | None

    def apply(self, state: State) -> None:
        table = state.part(CronTable)
        table.added += 1
        table.entries[self.id] = Entry(self.id, self.user, self.spec, self.at, self.next_at)


class CronEntryEdited(Record, frozen=True):
    id: str
    spec: CronSpec
    next_at: float | None

    def apply(self, state: State) -> None:
        entry = state.part(CronTable).entries[self.id]
        entry.spec, entry.next_at = self.spec, self.next_at


class CronEntryRemoved(Record, frozen=True):
    id: str

    def apply(self, state: State) -> None:
        del state.part(CronTable).entries[self.id]


class CronRunNoted(Record, frozen=True):
    id: str
    run: CronRun

    def apply(self, state: State) -> None:
        table = state.part(CronTable)
        entry = table.entries[self.id]
        entry.runs = [*entry.runs, self.run][-RUNS_KEPT:]
        if self.run.job:
            entry.unfinished.append(int(self.run.job))
            table.entry_of[int(self.run.job)] = self.id


class CronEntryAdvanced(Record, frozen=True):
    """An entry's due times were handled. It is committed with their jobs, so none fires twice."""

    id: str
    at: float
    next_at: float | None

    def apply(self, state: State) -> None:
        entry = state.part(CronTable).entries[self.id]
        entry.handled_at, entry.next_at = self.at, self.next_at
