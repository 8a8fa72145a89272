"""Recurring jobs: the list, their runs, and the dialog that adds one."""

import os
import shlex
from functools import partial
from operator import attrgetter
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from maxrm.client import CronEntry, CronRun
from maxrm.client.time_zones import zone_name
from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import (
    Field,
    Text,
    button,
    column,
    confirm,
    every,
    line_edit,
    row,
)
from maxrm.gui.kit.dialogs import FormDialog
from maxrm.gui.kit.list_view import action, button_for, split
from maxrm.gui.kit.overlays import notice_over
from maxrm.gui.kit.table import Table
from maxrm.gui.kit.table_model import Column
from maxrm.gui.kit.workers import LatestCall
from maxrm.gui.link import PoolLink
from maxrm.gui.submit.recurrence import Recurrence
from maxrm.gui.submit.sending import send

_LOOKS = {"unfinished": "running", "skipped": "cancelled", "missed": "warning", "refused": "failed"}


def _look(run: CronRun) -> str:
    return _LOOKS.get(run.outcome, run.outcome)


_ENTRIES: list[Column[CronEntry]] = [
    Column("Name", attrgetter("name"), 15),
    Column("When", lambda entry: wording.sentence(entry.description), 30),
    Column(
        "Next run", lambda e: wording.maybe(wording.moment, e.next_at), 15, attrgetter("next_at")
    ),
    Column(
        "Last run",
        lambda entry: entry.runs[-1].outcome.capitalize() if entry.runs else "",
        12,
        state=lambda entry: _look(entry.runs[-1]),
    ),
    Column("User", attrgetter("user"), 7),
    Column("Id", attrgetter("id"), 5, hidden=True),
    Column("Expression", attrgetter("expression"), 16, hidden=True),
    Column("Time zone", attrgetter("zone"), 14, hidden=True),
    Column("Command", lambda entry: shlex.join(entry.command)),
]
_RUNS: list[Column[CronRun]] = [
    Column("Due", lambda run: wording.moment(run.due_at), 15, attrgetter("due_at")),
    Column("Outcome", lambda run: run.outcome.capitalize(), 13, state=_look),
    Column("Job", lambda run: run.job or "", 8),
    Column("Note", attrgetter("detail")),
]


class EntryDialog(FormDialog):
    def __init__(self, link: PoolLink, parent: QWidget) -> None:
        super().__init__(parent, "New recurring job", "Add")
        self._link, self.recurrence = link, Recurrence()
        self.editors = {
            "command": line_edit("", "./backup.sh --all"),
            "chdir": line_edit("", text=os.path.expanduser("~")),
            "name": line_edit("", "the program's"),
            "more": line_edit("", "e.g. --cpus 4 --memory 8G"),
        }
        titles = ("Command", "Folder", "Name", "Flags")
        self.fields = {
            name: Field(title, editor)
            for title, (name, editor) in zip(titles, self.editors.items(), strict=True)
        }
        command, folder, name, more = self.fields.values()
        self.lay_out(command, row((folder, 2), (name, 1), gap=10), self.recurrence, more)
        self.editors["command"].setFocus()
        self.go.clicked.connect(self._add)

    def _add(self) -> None:
        if not self.recurrence.is_valid:
            self.recurrence.expression.setFocus()
            return
        draft = {name: editor.text() for name, editor in self.editors.items()}
        draft |= self.recurrence.values() | {"when": "recurring"}
        self.begin()
        self._link.call(self, partial(send, draft), lambda _: self.accept(), self.refuse)


class TimesDialog(FormDialog):
    def __init__(self, link: PoolLink, parent: QWidget, entry: CronEntry) -> None:
        super().__init__(parent, f"When {wording.one_line(entry.name, 60)} runs", "Save")
        self._link, self._id, self.recurrence = link, entry.id, Recurrence()
        rules: dict[str, str] = {"missed": entry.missed, "overlap": entry.overlap}
        self.recurrence.fill({"cron": entry.expression, "tz": entry.zone} | rules)
        self.lay_out(self.recurrence)
        self.go.clicked.connect(self._save)

    def _save(self) -> None:
        if self.recurrence.is_valid:
            times: dict[str, Any] = self.recurrence.values()
            times["expression"], zone = times.pop("cron"), times.pop("tz") or None
            self.begin()
            self._link.call(
                self,
                lambda c: c.cron.edit(self._id, zone=zone_name(zone), **times),
                lambda _: self.accept(),
                self.refuse,
            )


class RecurringJobsTab(QWidget):
    job_wanted = Signal(str)

    def __init__(self, link: PoolLink) -> None:
        super().__init__()
        self._link, self.notice = link, notice_over(self)
        advice = "Nothing recurs yet. Choose 'New recurring job', or 'Recurring' under Submit."
        self.table: Table[CronEntry] = Table("Recurring jobs", _ENTRIES, attrgetter("id"), advice)
        self.runs: Table[CronRun] = Table(
            "Runs", _RUNS, lambda run: f"{run.due_at}/{run.job}", tie=lambda run: -run.due_at
        )
        self._about = Text(tone="muted")
        self._edit = action(self.table, "Change times…", self._open_times)
        self._remove = action(self.table, "Remove", self._remove_selected, "Del")
        self.add = button("New recurring job…", self._open_dialog, primary=True)
        self._asking = LatestCall(link.workers, self, self.table.rows.replace, self.notice.display)
        self._asking_runs = LatestCall(
            link.workers, self, self.runs.rows.replace, lambda error: None
        )
        self._runs_of: str | None = None
        bar = row(self.add, button_for(self._edit), button_for(self._remove), (self._about, 1))
        self.setLayout(column(bar, (split("entries", self.table, self.runs), 1), gap=10))
        self.table.chosen.connect(self._show_chosen)
        self.table.rows.refreshed.connect(self._show_chosen)
        self.table.opened.connect(self._open_times)
        self.runs.opened.connect(lambda run: self.job_wanted.emit(run.job) if run.job else None)
        link.problem_changed.connect(self.refresh)
        every(5, self, self._asking.when_idle(self.refresh))
        self._show_chosen()

    def refresh(self) -> None:
        if self.isVisible() and not self._link.problem:
            everyone = self._link.is_admin
            self._asking.ask(lambda: self._link.client().cron.entries(everyone=everyone))

    def showEvent(self, event: QShowEvent) -> None:
        self.notice.display()
        self.refresh()

    def _open_dialog(self) -> None:
        dialog = EntryDialog(self._link, self)
        dialog.accepted.connect(self.refresh)
        dialog.open()

    def _open_times(self) -> None:
        if (entry := self.table.current()) and entry.user == self._link.user:
            dialog = TimesDialog(self._link, self, entry)
            dialog.accepted.connect(self.refresh)
            dialog.open()

    def _show_chosen(self) -> None:
        entry = self.table.current()
        self._remove.setEnabled(self.table.selected_count() > 0)
        self._edit.setEnabled(entry is not None and entry.user == self._link.user)
        self.runs.setVisible(entry is not None)
        self._about.display(f"  {entry.name}: {entry.expression}, in {entry.zone}" if entry else "")
        if entry is None:
            return
        if entry.id != self._runs_of:
            self._runs_of = entry.id
            self.runs.rows.replace(())
        self.runs.advice = "It has not run yet. Each run will be listed here."
        self._asking_runs.ask(lambda: self._link.client().cron.entries(entry.id, runs=100)[0].runs)

    def _remove_selected(self) -> None:
        entries = self.table.selected()
        question = f"Remove {wording.few([entry.name for entry in entries])} from the schedule?"
        if entries and confirm(self, question, "Jobs that are already submitted go on.", "Remove"):
            ids = [entry.id for entry in entries]
            self.notice.display()
            self._link.call(
                self, lambda c: c.cron.remove(*ids), lambda _: self.refresh(), self.notice.display
            )
