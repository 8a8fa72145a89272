"""The journal's side of history retention: the admin's setting, and each drop of old jobs."""

from dataclasses import dataclass
from typing import ClassVar

from maxrm.model.errors import InvalidInput
from maxrm.model.options.cron_syntax import find_zone
from maxrm.model.units import LONGEST_S, format_duration
from maxrm.scheduler.core.admin.audit import audit
from maxrm.scheduler.core.events import Asked
from maxrm.scheduler.core.permissions import check_admin
from maxrm.scheduler.core.state.durable import State, StatePart
from maxrm.scheduler.core.state.leader import LeaderState
from maxrm.scheduler.core.state.records import Record
from maxrm.wire.rpc.admin import SetRetention


class Retention(StatePart):
    restorable: ClassVar[bool] = False  # a restore must not start to drop jobs unasked

    keep_s: float | None = None  # None keeps every job
    zone: str = "UTC"  # by whose days the use of dropped jobs is summed


class RetentionChanged(Record, frozen=True):
    keep_s: float | None
    zone: str

    def apply(self, state: State) -> None:
        retention = state.part(Retention)
        retention.keep_s, retention.zone = self.keep_s, self.zone


class HistoryDropped(Record, frozen=True):
    """Every scheduler replaces the same jobs of its history with the same totals."""

    drop: bytes  # an encoded store.drops.Drop

    def apply(self, state: State) -> None:
        state.new_drops.append(self.drop)


@dataclass(frozen=True, slots=True)
class JobsExpired:
    """The master has summed up some jobs that are older than the retention period."""

    drop: bytes
    jobs: int


def drop_jobs(core: LeaderState, event: JobsExpired) -> None:
    core.record(HistoryDropped(event.drop))
    core.log(f"dropped {event.jobs} old jobs from the history, and kept their totals")


def check_keep(keep_s: float | None) -> None:
    if keep_s is not None and not 1 <= keep_s <= LONGEST_S:
        raise InvalidInput("jobs can be kept for 1 second to 100 years, or for ever", "keep_s")


def set_retention(core: LeaderState, asked: Asked[SetRetention]) -> None:
    check_admin(core, asked.user)
    keep_s = asked.request.keep_s
    check_keep(keep_s)
    core.record(RetentionChanged(keep_s, find_zone(asked.request.zone).key))
    period = "forever" if keep_s is None else format_duration(keep_s)
    audit(core, asked.user, "history", detail=f"keep {period}")
