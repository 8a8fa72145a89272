"""The Jobs view."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QMenu, QWidget

from maxrm.gui.jobs.actions import JobActions
from maxrm.gui.jobs.detail import JobDetail
from maxrm.gui.jobs.table import JobTable
from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import SegmentedButtons, Text, button, chooser, column, row
from maxrm.gui.kit.list_view import menu_button, search_box, split
from maxrm.gui.kit.overlays import notice_over
from maxrm.gui.link import PoolLink

_STATES = {
    "All states": "",
    "Unfinished": "deferred held queued running suspended migrating",
    "Waiting": "deferred held queued",
    "Running": "running suspended migrating",
    "Completed": "completed",
    "Failed": "failed",
    "Cancelled": "cancelled",
}


class JobsView(QWidget):
    """The toolbar acts on the tasks that are open or selected below, or else on the jobs above."""

    edit_wanted = Signal(object)  # a draft

    def __init__(self, link: PoolLink) -> None:
        super().__init__()
        self._link = link
        self._user: str | None = None
        self._wanted_task: str | None = None
        self.table, self.notice = JobTable(link), notice_over(self)
        self.verbs = JobActions(link, self.table, self.notice)
        self.detail = JobDetail(link, self.notice)
        self.search, self.state = search_box(self, "Search jobs"), chooser("State", _STATES)
        self.whose = SegmentedButtons("Whose jobs", {"mine": "Mine", "all": "Everyone's"})
        self.count = Text(tone="muted")
        self.target, self._more = Text(bold=True), QMenu(self)
        self._columns = self.table.column_menu()
        self._columns.setTitle("Columns")
        self.buttons = {
            verb: button(verb.capitalize(), partial(self._press, verb))
            for verb in ("cancel", "hold", "release")
        }
        buttons = (self.target, *self.buttons.values(), menu_button("More", self._more))
        bar = row(self.search, self.state, self.whose, (self.count, 1), *buttons)
        self.setLayout(column(bar, (split("jobs", self.table, self.detail), 1), gap=10))
        self._more.aboutToShow.connect(self._fill_menu)
        self.detail.tabs.currentChanged.connect(self._name_target)
        for verbs in (self.verbs, self.detail.task_actions):
            verbs.changed.connect(self._name_target)
        for source in (self.verbs, self.detail):
            source.edit_wanted.connect(self.edit_wanted)
        self._name_target()
        self.detail.hide()
        self.search.textChanged.connect(self._filter)
        self.state.currentIndexChanged.connect(self._filter)
        self.whose.changed.connect(self._filter)
        self.table.chosen.connect(self._show_chosen)
        self.table.rows.refreshed.connect(self._show_chosen)
        link.status_changed.connect(self._learn_user)
        self._learn_user()

    def show_job(self, id: str) -> None:
        """Select a job or a task, and lift the filters that could hide it."""
        number = id.partition(".")[0]
        self._wanted_task = id if id != number else None
        self.search.clear()
        self.state.setCurrentIndex(0)
        if (job := self._link.jobs.get(number)) and job.user != self._user:
            self.whose.choose("all")
        self.table.select(number)
        self._show_chosen()

    def showEvent(self, event: QShowEvent) -> None:
        self._show_chosen()

    def _aimed(self) -> JobActions:
        is_tasks = self.detail.isVisible() and self.detail.is_about_tasks
        return self.detail.task_actions if is_tasks else self.verbs

    def _press(self, verb: str) -> None:
        self._aimed().named[verb].trigger()

    def _name_target(self) -> None:
        verbs = self._aimed()
        self.target.display(verbs.target and f"{wording.sentence(verbs.target)}:")
        for verb, each in self.buttons.items():
            entry = verbs.named[verb]
            each.setEnabled(entry.isEnabled())
            each.setAccessibleName(entry.text())
            each.setToolTip(f"{entry.text()} ({entry.shortcut().toString()})")

    def _fill_menu(self) -> None:
        self._more.clear()
        self._more.addActions(
            [e for verb, e in self._aimed().named.items() if verb not in self.buttons]
        )
        self._more.addSeparator()
        self._more.addMenu(self._columns)

    def _learn_user(self) -> None:
        if self._link.user != self._user:
            self._user = self._link.user
            self._filter()

    def _filter(self) -> None:
        user = self._user if self.whose.value() == "mine" else None
        self.table.filter(self.search.text(), self.state.currentData().split(), user)

    def _show_chosen(self) -> None:
        job, selected, rows = self.table.current(), self.table.selected_count(), self.table.rows
        counted = f"{selected:,} of {rows.rowCount():,} selected" if selected > 1 else ""
        self.count.display(f"  {counted or wording.counted(rows.rowCount(), 'job')}")
        self.detail.setVisible(job is not None)
        self._name_target()
        if job and self.isVisible():
            if self.detail.job is None or self.detail.job.id.partition(".")[0] != job.id:
                self.notice.display()
            self.detail.update_from(job)
            if self._wanted_task and self._wanted_task.startswith(f"{job.id}."):
                self.detail.show_task(self._wanted_task)
                self._wanted_task = None
