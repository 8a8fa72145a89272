"""What can be done to the selected jobs."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction

from maxrm.client import Client, JobInfo, MaxrmError
from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import Notice, confirm
from maxrm.gui.kit.list_view import action
from maxrm.gui.kit.table import Table
from maxrm.gui.link import PoolLink
from maxrm.model.jobs import JobState

_MAX_EXAMINED = 300
_BATCH = 1000


def _has(*states: JobState) -> Callable[[JobInfo], bool]:
    return lambda job: any(map(job.tasks.get, states)) if job.tasks else job.state in states


def _is_running(job: JobInfo) -> bool:
    return job.tasks is None and job.state in ("running", "suspended")


# Each with its title, its keys, and the jobs that it suits.
_VERBS: dict[str, tuple[str, str, Callable[[JobInfo], bool]]] = {
    "cancel": ("Cancel", "Del", lambda job: not job.ended),
    "hold": ("Hold", "Ctrl+H", _has("queued", "deferred")),
    "release": ("Release", "Ctrl+Shift+H", _has("held")),
    "rerun": ("Run again", "Ctrl+R", lambda job: job.ended and not job.interactive),
    "retry": (
        "Run failed tasks again",
        "",
        lambda job: bool(job.tasks and job.tasks.get("failed")),
    ),
    "checkpoint": ("Checkpoint now", "", _is_running),
    "migrate": ("Move to another host", "", _is_running),
    "fetch": ("Fetch staged results", "", lambda job: job.ended and bool(job.spool)),
}


class JobActions(QObject):
    """A table's context menu. Each action is applied to the selected jobs that it suits."""

    def __init__(self, link: PoolLink, table: Table[JobInfo], notice: Notice) -> None:
        super().__init__(table)
        self._link, self._table, self._notice = link, table, notice
        self.named: dict[str, QAction] = {
            verb: action(table, title, partial(self._act, verb), keys)
            for verb, (title, keys, _) in _VERBS.items()
        }
        table.chosen.connect(self._enable)
        table.rows.refreshed.connect(self._enable)
        self._enable()

    def _mine(self, most: int | None = None) -> list[JobInfo]:
        admin, user = self._link.is_admin, self._link.user
        return [job for job in self._table.selected(most) if admin or job.user == user]

    def _enable(self) -> None:
        jobs, many = self._mine(_MAX_EXAMINED), self._table.selected_count() > _MAX_EXAMINED
        for verb, entry in self.named.items():
            entry.setEnabled(many or any(map(_VERBS[verb][2], jobs)))

    def _act(self, verb: str) -> None:
        title, _, suits = _VERBS[verb]
        jobs = list(filter(suits, self._mine()))
        if not jobs:
            self._notice.display(f"'{title}' suits none of your selected jobs.", "warn")
            return
        which = f"{len(jobs):,} jobs" if jobs[1:] else f"job {jobs[0].id} ({jobs[0].name[:80]})"
        if verb == "cancel":
            others = sorted({job.user for job in jobs} - {self._link.user})
            whose = f" This includes work of {wording.few(others)}." if others else ""
            consequence = f"What is running is stopped, and its work is lost.{whose}"
            if not confirm(
                self._table,
                f"Cancel {which}?",
                consequence,
                f"Cancel {'them' if jobs[1:] else 'it'}",
            ):
                return
        slow = len(jobs) > 10 and verb not in ("cancel", "hold", "release")
        if slow and not confirm(self._table, f"{title}: {which}?", "Each is done in turn.", title):
            return
        self._notice.display(
            f"{title}: {which}…" if verb in ("checkpoint", "migrate") else "", "accent"
        )
        work = partial(_perform, verb, [job.id for job in jobs])
        self._link.call(self, work, lambda told: self._notice.display(*told), self._notice.display)


def _perform(verb: str, ids: list[str], client: Client) -> tuple[str, str]:
    """Apply the action, and return the message for the user with its tone."""
    if verb in ("cancel", "hold", "release"):
        for first in range(0, len(ids), _BATCH):
            getattr(client, verb)(*ids[first : first + _BATCH])
        return "", "good"
    told: list[str] = []
    for id in ids:
        try:
            told.append(_perform_one(verb, id, client))
        except MaxrmError as error:
            done = f"{len(told):,} of {len(ids):,} were done, and then: " if told else ""
            return f"{done}{error}", "bad"
    return wording.few(told, 3) + ".", "good"


def _perform_one(verb: str, id: str, client: Client) -> str:
    if verb == "checkpoint":
        return f"job {client.checkpoint(id).id} is saved"
    if verb == "migrate":
        return f"job {id} has moved to {client.migrate(id).host}"
    if verb == "fetch":
        client.fetch(id)
        return f"the results of job {id} are in its folder"
    return f"job {id} runs again as job {client.rerun(id, failed_only=verb == 'retry').id}"
