"""The audit log: admins' own commands, and what they do to other users' jobs and bookings."""

from collections.abc import Callable, Iterable
from hashlib import blake2b
from typing import ClassVar, TypeVar

from maxrm.model.admin import AdminAct
from maxrm.model.jobs import split_id
from maxrm.scheduler.core.cron.table import CronTable
from maxrm.scheduler.core.events import Asked, Configured
from maxrm.scheduler.core.permissions import check_admin
from maxrm.scheduler.core.reservations.book import ReservationBook
from maxrm.scheduler.core.state.durable import State, StatePart
from maxrm.scheduler.core.state.leader import LeaderState
from maxrm.scheduler.core.state.records import Record
from maxrm.wire.rpc.admin import NoteBackup
from maxrm.wire.rpc.calendar import AddReservation, RemoveCronEntries, RemoveReservations
from maxrm.wire.rpc.requests import ChangeJobs, EditJob, MoveJob
from maxrm.wire.transport.codec import encode

R = TypeVar("R")
Act = tuple[str, str, str]  # action, target and detail
RequestHandler = Callable[[LeaderState, Asked[R]], object]
Describer = Callable[[LeaderState, Asked[R]], Iterable[Act]]

MOST_ACTS = 10_000
_MOST_CHARACTERS = 300


class AuditLog(StatePart):
    restorable: ClassVar[bool] = False

    acts: list[AdminAct] = []
    settings: str = ""  # a digest of the pool file that was applied last


class ActAudited(Record, frozen=True):
    act: AdminAct

    def apply(self, state: State) -> None:
        acts = state.part(AuditLog).acts
        acts.append(self.act)
        del acts[:-MOST_ACTS]


class SettingsNoted(Record, frozen=True):
    digest: str

    def apply(self, state: State) -> None:
        state.part(AuditLog).settings = self.digest


def audit(core: LeaderState, user: str, action: str, target: str = "", detail: str = "") -> None:
    target, detail = (
        text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}..."
        for text in (target, detail)
    )
    core.record(ActAudited(AdminAct(core.now.wall, user, action, target, detail)))
    core.log(f"admin {user}: {action} {target!r} {detail!r}")


def note_backup(core: LeaderState, asked: Asked[NoteBackup]) -> None:
    check_admin(core, asked.user)
    audit(core, asked.user, "backup", asked.request.file)


def note_settings(core: LeaderState, event: Configured) -> None:
    config, before = event.config, core.state.part(AuditLog).settings
    digest = blake2b(encode(config), digest_size=16).hexdigest()
    if digest != before:
        core.record(SettingsNoted(digest))
        admins = ", ".join((core.account, *config.admins))
        audit(
            core, core.account, "up", config.name, f"hosts: {len(config.hosts)}; admins: {admins}"
        )


def audited(handle: RequestHandler[R], describe: Describer[R]) -> RequestHandler[R]:
    """Wrap a request's handler, so that what an admin does with it is audited.

    The acts are described first, while their targets still exist, and recorded on success.
    """

    def handle_and_audit(core: LeaderState, asked: Asked[R]) -> object:
        acts = list(describe(core, asked)) if core.is_admin(asked.user) else []
        answer = handle(core, asked)
        for act in acts:
            audit(core, asked.user, *act)
        return answer

    return handle_and_audit


def _on_others(
    user: str, action: str, what: str, owners: dict[str, str], more: str = ""
) -> Iterable[Act]:
    """One act for each other user who owns some of the named things."""
    by_owner: dict[str, list[str]] = {}
    for name, owner in owners.items():
        if owner != user:
            by_owner.setdefault(owner, []).append(name)
    for owner, names in by_owner.items():
        yield action, f"{what} {' '.join(names)}", "; ".join(filter(None, (f"of {owner}", more)))


def _job_owners(core: LeaderState, *ids: str) -> dict[str, str]:
    live = {id: core.state.submissions.get(split_id(id)[0]) for id in ids}
    return {id: submission.user for id, submission in live.items() if submission}


def _entry_owners(core: LeaderState, user: str, *words: str) -> dict[str, str]:
    entries = (core.state.part(CronTable).find(user, word) for word in words)
    return {entry.id: entry.user for entry in entries}


def describe_job_changes(core: LeaderState, asked: Asked[ChangeJobs]) -> Iterable[Act]:
    live = (id for id in asked.request.jobs if id not in asked.ended)
    return _on_others(asked.user, asked.request.action, "job", _job_owners(core, *live))


def describe_edit(core: LeaderState, asked: Asked[EditJob]) -> Iterable[Act]:
    values = ", ".join(f"{field}={value}" for field, value in asked.request.changes.items())
    return _on_others(asked.user, "edit", "job", _job_owners(core, asked.request.job), values)


def describe_move(core: LeaderState, asked: Asked[MoveJob]) -> Iterable[Act]:
    action = "migrate" if asked.request.migrate else "checkpoint"
    return _on_others(asked.user, action, "job", _job_owners(core, asked.request.job))


def describe_cron_removal(core: LeaderState, asked: Asked[RemoveCronEntries]) -> Iterable[Act]:
    owners = _entry_owners(core, asked.user, *asked.request.entries)
    return _on_others(asked.user, "remove", "cron entry", owners)


def describe_maintenance(core: LeaderState, asked: Asked[AddReservation]) -> Iterable[Act]:
    if (spec := asked.request.spec).maintenance:
        yield "reserve", "maintenance", " ".join(spec.hosts)


def describe_reservation_removal(
    core: LeaderState, asked: Asked[RemoveReservations]
) -> Iterable[Act]:
    named = map(core.state.part(ReservationBook).find, asked.request.names)
    owners = {each.name: "the pool" if each.maintenance else each.user for each in named}
    return _on_others(asked.user, "remove", "reservation", owners)
