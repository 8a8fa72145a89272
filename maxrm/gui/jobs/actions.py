"""What can be done to the selected jobs."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, QUrl, Signal
from PySide6.QtGui import QAction, QDesktopServices

from maxrm.client import Client, JobInfo, MaxrmError
from maxrm.gui import terminals
from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import Notice, confirm
from maxrm.gui.kit.list_view import action
from maxrm.gui.kit.table import Table
from maxrm.gui.link import PoolLink
from maxrm.gui.submit.draft import login_shell
from maxrm.gui.submit.resubmitting import draft_from_job
from maxrm.model.jobs import JobState

_MAX_EXAMINED = 300
_BATCH = 1000


def _has(*states: JobState) -> Callable[[JobInfo], bool]:
    return lambda job: any(map(job.tasks.get, states)) if job.tasks else job.state in states


def _is_running(job: JobInfo) -> bool:
    return job.tasks is None and job.state in ("running", "suspended")


def _is_own(job: JobInfo) -> bool:
    return bool(job.folder)


# Each with its title, its keys, and the jobs that it suits.
_VERBS: dict[str, tuple[str, str, Callable[[JobInfo], bool]]] = {
    "cancel": ("Cancel {}", "Del", lambda job: not job.ended),
    "hold": ("Hold {}", "Ctrl+H", _has("queued", "deferred")),
    "release": ("Release {}", "Ctrl+Shift+H", _has("held")),
    "rerun": ("Run {} again", "Ctrl+R", lambda job: job.ended and not job.interactive),
    "retry": (
        "Run the failed tasks of {} again",
        "",
        lambda job: bool(job.tasks and job.tasks.get("failed")),
    ),
    "edit": ("Edit and resubmit {}…", "Ctrl+E", lambda job: _is_own(job) and not job.interactive),
    "checkpoint": ("Save a checkpoint of {}", "", _is_running),
    "migrate": ("Move {} to another host", "", _is_running),
    "fetch": ("Fetch the results of {}", "", lambda job: job.ended and bool(job.spool)),
    "folder": ("Open the folder of {}", "Ctrl+O", _is_own),
    "terminal": ("Open a terminal in {}", "Ctrl+T", lambda job: _is_own(job) and _is_running(job)),
}
_FOR_ONE = ("edit", "folder", "terminal")


def name_of(job: JobInfo, count: int = 1) -> str:
    """What an action will hit, as `task 5.2` or `3 jobs`. `job` is the first of `count`."""
    kind = "task" if "." in job.id else "job"
    if count > 1:
        return wording.counted(count, kind)
    return f"array {job.id}" if job.tasks else f"{kind} {job.id}"


class JobActions(QObject):
    """A table's context menu. Each action is applied to the selected jobs that it suits.

    A job that is given to `open` takes the place of the selection.
    """

    changed = Signal()
    edit_wanted = Signal(object)  # a draft

    def __init__(self, link: PoolLink, table: Table[JobInfo], notice: Notice) -> None:
        super().__init__(table)
        self._link, self._table, self._notice = link, table, notice
        self._opened: JobInfo | None = None
        self.target = ""  # as `name_of` gives it; empty if nothing is selected
        self.named: dict[str, QAction] = {
            verb: action(table, title, partial(self._act, verb), keys)
            for verb, (title, keys, _) in _VERBS.items()
        }
        table.chosen.connect(self._enable)
        table.rows.refreshed.connect(self._enable)
        self._enable()

    def open(self, job: JobInfo | None) -> None:
        self._opened = job
        self._enable()

    def _selected(self, most: int | None = None) -> list[JobInfo]:
        return [self._opened] if self._opened else self._table.selected(most)

    def _mine(self, jobs: list[JobInfo]) -> list[JobInfo]:
        admin, user = self._link.is_admin, self._link.user
        return [job for job in jobs if admin or job.user == user]

    def _enable(self) -> None:
        first = self._selected(_MAX_EXAMINED)
        count, jobs = 1 if self._opened else self._table.selected_count(), self._mine(first)
        self.target = name_of(first[0], count) if first else ""
        for verb, entry in self.named.items():
            title, _, suits = _VERBS[verb]
            entry.setText(title.format(self.target or "a job"))
            is_suited = count > _MAX_EXAMINED or any(map(suits, jobs))
            entry.setEnabled(is_suited and (count == 1 or verb not in _FOR_ONE))
        self.changed.emit()

    def _act(self, verb: str) -> None:
        title, _, suits = _VERBS[verb]
        jobs = list(filter(suits, self._mine(self._selected())))
        if not jobs:
            self._notice.display(f"{title.format(self.target)}: that suits none of them.", "warn")
            return
        title = title.format(name_of(jobs[0], len(jobs)))
        self._notice.display(f"{title}…" if verb in ("checkpoint", "migrate") else "", "accent")
        if verb in _FOR_ONE:
            self._open(verb, jobs[0])
        elif self._is_confirmed(verb, title, jobs):
            work, notice = partial(_perform, verb, [job.id for job in jobs]), self._notice
            self._link.call(self, work, lambda told: notice.display(*told), notice.display)
        else:
            self._notice.display()

    def _is_confirmed(self, verb: str, title: str, jobs: list[JobInfo]) -> bool:
        if verb != "cancel":
            is_quick = len(jobs) <= 10 or verb in ("hold", "release")
            return is_quick or confirm(self._table, f"{title}?", "Each is done in turn.", "Go on")
        consequence = "What is running is stopped, and its work is lost."
        if arrays := sum(job.tasks is not None for job in jobs):
            consequence += f" This ends every task of {wording.counted(arrays, 'array')}."
        if others := sorted({job.user for job in jobs} - {self._link.user}):
            consequence += f" This includes work of {wording.few(others)}."
        question = f"{title}?" if jobs[1:] else f"{title} ({jobs[0].name[:80]})?"
        return confirm(self._table, question, consequence, f"Cancel {'them' if jobs[1:] else 'it'}")

    def _open(self, verb: str, job: JobInfo) -> None:
        failed = self._notice.display
        if verb == "edit":
            self._link.call(
                self, partial(draft_from_job, job.id, ()), self.edit_wanted.emit, failed
            )
        elif verb == "terminal":
            terminals.in_terminal(self._link, self, ["exec", job.id, "--", login_shell()], failed)
        elif not QDesktopServices.openUrl(QUrl.fromLocalFile(job.folder)):
            failed(f"no file manager could open {job.folder}")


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
