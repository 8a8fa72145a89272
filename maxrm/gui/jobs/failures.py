"""An array's failed tasks, grouped by cause, to be run again or edited."""

import re
from collections import defaultdict
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from maxrm.client import Client, JobInfo, MaxrmError, Submitted
from maxrm.gui.job_wording import reason_of
from maxrm.gui.jobs.log_reading import last_line
from maxrm.gui.jobs.table import job_order
from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import Notice, Text, button, column, row
from maxrm.gui.kit.table import Table
from maxrm.gui.kit.table_model import Column
from maxrm.gui.kit.workers import LatestCall
from maxrm.gui.link import PoolLink
from maxrm.gui.submit.resubmitting import draft_from_job
from maxrm.model.jobs import split_id, values_text

_MOST_LOGS_READ = 500


class Failure(NamedTuple):
    task: JobInfo
    last_line: str


class Cause(NamedTuple):
    text: str
    failures: list[Failure]


def causes_of(failures: list[Failure]) -> list[Cause]:
    """Tasks share a cause if they ended alike, with last lines that differ only in values."""
    groups: dict[tuple[str, str], list[Failure]] = defaultdict(list)
    for failure in failures:
        values = sorted(failure.task.values.values(), key=len, reverse=True)
        varying = "|".join([*(rf"(?<!\w){re.escape(value)}(?!\w)" for value in values), r"[0-9]+"])
        groups[reason_of(failure.task), re.sub(varying, "…", failure.last_line)].append(failure)
    causes = []
    for (reason, pattern), alike in groups.items():
        lines = {each.last_line for each in alike}
        line = pattern if len(lines) > 1 else lines.pop()
        causes.append(Cause(f"{reason}: {line}" if line else reason, alike))
    return causes


_CAUSES: list[Column[Cause]] = [
    Column("Tasks", lambda c: f"{len(c.failures):,}", 5, lambda c: len(c.failures), right=True),
    Column("Cause", attrgetter("text")),
]
_FAILURES: list[Column[Failure]] = [
    Column("Task", lambda each: each.task.id, 7, lambda each: job_order(each.task), right=True),
    Column("Values", lambda each: values_text(each.task), 20),
    Column("Last line", attrgetter("last_line")),
]


class FailuresView(QWidget):
    opened = Signal(str)  # a task's id
    edit_wanted = Signal(object)  # a draft

    def __init__(self, link: PoolLink, notice: Notice) -> None:
        super().__init__()
        self._link, self._notice = link, notice
        self._failed: list[JobInfo] = []
        self._last_lines: dict[str, str] = {}  # by task; only the worker uses it
        self.causes: Table[Cause] = Table(
            "Causes", _CAUSES, attrgetter("text"), "Reading the logs…", lambda c: -len(c.failures)
        )
        self.tasks: Table[Failure] = Table(
            "Failed tasks", _FAILURES, lambda each: each.task.id, tie=lambda f: job_order(f.task)
        )
        self.tasks.setToolTip("Open a task to see its log")
        self.rerun, self.edit = button("", self._rerun), button("", self._edit)
        self._grouping = LatestCall(link.workers, self, self._take, notice.display)
        self._remark = Text(tone="muted", wrap=True)
        bar = row((self._remark, 1), self.rerun, self.edit)
        self.setLayout(column((row((self.causes, 1), (self.tasks, 1)), 1), bar))
        self.causes.chosen.connect(self._show_chosen)
        self.causes.rows.refreshed.connect(self._show_chosen)
        self.tasks.opened.connect(lambda failure: self.opened.emit(failure.task.id))
        self._show_chosen()

    def update_from(self, failed: list[JobInfo]) -> None:
        if not failed:
            self._grouping.forget()
            self._last_lines = {}
            self.causes.rows.replace(())
        is_new, self._failed = len(failed) != len(self._failed), failed
        if is_new:
            self._group()

    def showEvent(self, event: QShowEvent) -> None:
        self._group()

    def _group(self) -> None:
        if self._failed and self.isVisible():
            failed, lines = self._failed, self._last_lines
            self._grouping.ask(lambda: _read_causes(failed, lines, self._link.client()))

    def _take(self, causes: list[Cause]) -> None:
        self.causes.rows.replace(causes)

    def _chosen(self) -> list[Failure]:
        causes = self.causes.selected() or self.causes.rows.items.values()
        return [failure for cause in causes for failure in cause.failures]

    def _show_chosen(self) -> None:
        chosen = self._chosen()
        self.tasks.rows.replace(chosen)
        is_partial = len(self._failed) > _MOST_LOGS_READ
        advice = f"Only the logs of the first {_MOST_LOGS_READ} were read. " * is_partial
        advice += "Select a cause to see it in full, and to act on its tasks alone."
        self._remark.display(cause.text[:300] if (cause := self.causes.current()) else advice)
        count = wording.counted(len(chosen), "task")
        self.rerun.setText(f"Run {count} again")
        self.edit.setText(f"Edit and resubmit {count}…")
        for each in (self.rerun, self.edit):
            each.setEnabled(bool(chosen and chosen[0].task.folder))

    def _array_and_tasks(self) -> tuple[str, list[int]]:
        ids = [split_id(failure.task.id) for failure in self._chosen()]
        return str(ids[0][0]), [task or 0 for _, task in ids]

    def _rerun(self) -> None:
        array, tasks = self._array_and_tasks()

        def done(new: Submitted) -> None:
            self._notice.display(f"They run again as job {new.id}.", "good")

        self._link.call(self, lambda c: c.rerun(array, tasks=tasks), done, self._notice.display)

    def _edit(self) -> None:
        work = partial(draft_from_job, *self._array_and_tasks())
        self._link.call(self, work, self.edit_wanted.emit, self._notice.display)


def _read_causes(failed: list[JobInfo], lines: dict[str, str], client: Client) -> list[Cause]:
    for task in failed[:_MOST_LOGS_READ]:
        if task.id not in lines and task.folder:
            with suppress(MaxrmError):
                lines[task.id] = last_line(client, task.id)
    return causes_of([Failure(task, lines.get(task.id, "")) for task in failed])
