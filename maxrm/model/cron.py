"""Recurring jobs, as they are asked for and as they are listed."""

from typing import Literal

from msgspec import Struct

from maxrm.model.errors import InvalidInput
from maxrm.model.spec import JobSpec
from maxrm.model.spec_checks import check_spec

# Runs that fell due while no scheduler was up: make up for the last, for none, or for each.
Missed = Literal["once", "skip", "all"]
# A run that falls due before the last has ended: leave it out, have it wait, cancel the older one,
# or run both.
Overlap = Literal["skip", "queue", "replace", "allow"]
RunOutcome = Literal[
    "unfinished", "completed", "failed", "cancelled", "skipped", "missed", "refused"
]

_NOT_RECURRING = (
    "interactive", "after", "after_any", "after_failure", "start_at", "at_night", "deadline",
    "hold", "stage_in", "stage_out", "spool",
)  # fmt: skip


class CronSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A job, and when to submit it. `zone` is an IANA name; None means the submitter's."""

    expression: str
    job: JobSpec
    zone: str | None = None
    missed: Missed = "once"
    overlap: Overlap = "skip"


class CronRun(Struct, frozen=True, omit_defaults=True):
    """What became of one moment of an entry. Only a run that was submitted has a job."""

    due_at: float
    outcome: RunOutcome
    job: str | None = None
    detail: str = ""
    ended_at: float | None = None


class CronEntry(Struct, frozen=True, kw_only=True):
    """A recurring job as it is listed. The listing never includes its environment."""

    id: str
    name: str
    user: str
    expression: str
    description: str
    zone: str
    command: tuple[str, ...]
    missed: Missed
    overlap: Overlap
    added_at: float
    next_at: float | None
    runs: tuple[CronRun, ...]  # oldest first


def check_recurring(job: JobSpec) -> None:
    """Raise InvalidInput if the job makes no sense, or makes sense only once."""
    for field in _NOT_RECURRING:
        if getattr(job, field):
            raise InvalidInput(f"a recurring job takes no {field}; use submit", field)
    check_spec(job)
