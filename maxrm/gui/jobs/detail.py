"""One job: its log, its use, the reasons for its state and its timeline; or an array's tasks."""

import shlex
import time
from operator import attrgetter

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from maxrm.client import JobInfo
from maxrm.gui.job_wording import hosts_of, reason_of
from maxrm.gui.jobs.actions import JobActions
from maxrm.gui.jobs.activity import SAMPLE_S, ActivityView
from maxrm.gui.jobs.failures import FailuresView
from maxrm.gui.jobs.log import LogView
from maxrm.gui.jobs.table import VALUES, columns_named, job_order
from maxrm.gui.jobs.timeline import Timeline
from maxrm.gui.jobs.why import WhyView
from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import (
    Facts,
    Notice,
    Text,
    button,
    card,
    column,
    every,
    heading,
    row,
    scrolling,
    tabs,
)
from maxrm.gui.kit.table import Table
from maxrm.gui.kit.workers import LatestCall
from maxrm.gui.link import PoolLink
from maxrm.model.jobs import values_text
from maxrm.model.units import format_duration, format_size

TASKS, FAILURES, LOG, ACTIVITY, WHY, TIMELINE, FACTS = range(7)
_TASKS_A_SECOND = 2000


class JobDetail(QWidget):
    edit_wanted = Signal(object)  # a draft

    def __init__(self, link: PoolLink, notice: Notice) -> None:
        super().__init__()
        self._link = link
        self._row: JobInfo | None = None
        self._task: str | None = None  # shown in the place of its array
        self._listed: JobInfo | None = None
        self._list_again_at = 0.0
        self._chosen_tab = LOG
        self.job: JobInfo | None = None
        self.title, self._state = heading(""), Text(tone="muted")
        self.failure = Notice()
        self.back = button("All tasks", lambda: self.show_task(None))
        columns = columns_named("Job", "State", "Host", "Run time", "Note")
        columns.insert(1, VALUES)
        self.tasks: Table[JobInfo] = Table(
            "Tasks", columns, attrgetter("id"), "Listing…", job_order
        )
        self.tasks.setToolTip("Open a task to see its log")
        self.task_actions = JobActions(link, self.tasks, notice)
        self.log, self.why, self.timeline = LogView(link), WhyView(link), Timeline()
        self.facts, self.activity = Facts(), ActivityView(link)
        self.failures = FailuresView(link, notice)
        self._listing = LatestCall(link.workers, self, self._take_tasks, notice.display)
        self._asking = LatestCall(link.workers, self, self._show, notice.display)
        pages = {
            "Tasks": self.tasks,
            "Failures": self.failures,
            "Log": self.log,
            "Activity": self.activity,
            "Why": self.why,
            "Timeline": scrolling(column(self.timeline, None)),
            "Facts": scrolling(column(self.facts, None)),
        }
        self.tabs = tabs("About the job", pages)
        top = row(self.title, (self._state, 1), self.back, gap=10)
        self.setLayout(column(card(top, self.failure, (self.tabs, 1), gap=4)))
        self.tasks.opened.connect(lambda task: self.show_task(task.id))
        self.failures.opened.connect(self.show_task)
        for source in (self.failures, self.task_actions):
            source.edit_wanted.connect(self.edit_wanted)
        every(SAMPLE_S, self, self.activity.poll)
        self.tabs.tabBarClicked.connect(self._prefer)
        every(1, self, self._refresh)

    @property
    def is_about_tasks(self) -> bool:
        """Whether a task is open, or some are selected in sight."""
        return bool(self._task or (self.tasks.isVisible() and self.tasks.selected_count()))

    def update_from(self, job: JobInfo) -> None:
        if self._row is None or self._row.id != job.id:
            self._task, self._listed, self._list_again_at = None, None, 0.0
            self._listing.forget()
            self._asking.forget()
            self.tasks.rows.replace(())
            self.tasks.clearSelection()
            self.failures.update_from([])
        self._row = job
        if not self._task:
            self._show(job)
        self._list_tasks()

    def show_task(self, id: str | None) -> None:
        self._task = id
        self._asking.forget()
        if known := self.tasks.rows.items.get(id) if id else self._row:
            self._show(known)
        self._refresh()

    def _prefer(self, tab: int) -> None:
        self._chosen_tab = tab if tab > FAILURES else self._chosen_tab

    def _refresh(self) -> None:
        if task := self._task:
            self._asking.poll(lambda: self._link.client().job(task))
        elif self.job:
            self.timeline.update_from(self.job)
        self._list_tasks()

    def _list_tasks(self) -> None:
        """List the array's tasks again. A large array is listed less often."""
        array, now = self._row, time.monotonic()
        if array and array.tasks and array is not self._listed and now >= self._list_again_at:
            self._listed = array
            self._list_again_at = now + 0.5 + sum(array.tasks.values()) / _TASKS_A_SECOND
            self._listing.ask(lambda: self._link.client().jobs(array.id))

    def _take_tasks(self, tasks: list[JobInfo]) -> None:
        self.tasks.rows.put(tasks)
        self.failures.update_from([task for task in tasks if task.state == "failed"])

    def _first_tab(self, job: JobInfo) -> int:
        if job.state == "failed":
            return FAILURES if job.tasks else LOG
        if job.tasks:
            return TASKS
        if job.started_at is None and self._chosen_tab in (LOG, ACTIVITY):
            return WHY
        return self._chosen_tab if self.tabs.isTabVisible(self._chosen_tab) else LOG

    def _show(self, job: JobInfo) -> None:
        before, self.job, is_array = self.job, job, job.tasks is not None
        shown = dict.fromkeys((LOG, TIMELINE), not is_array) | {
            TASKS: is_array,
            FAILURES: bool(job.tasks and job.tasks.get("failed")),
            ACTIVITY: not (is_array or job.ended),
        }
        for tab, is_shown in shown.items():
            if self.tabs.isTabVisible(tab) != is_shown:
                self.tabs.setTabVisible(tab, is_shown)
        if not is_array:
            self.log.update_from(job)
            self.activity.update_from(job)
        self.why.update_from(job)
        is_other = before is None or before.id != job.id
        if is_other or (before and not is_array and _stage(before) != _stage(job)):
            self.tabs.setCurrentIndex(self._first_tab(job))
        self.back.setVisible(self._task is not None)
        self.task_actions.open(job if self._task else None)
        self.title.display(f"{job.id}  {job.name[:60]}")
        where, reason = f" on {hosts_of(job)}" if job.host else "", reason_of(job)
        has_failed = job.state == "failed" and not is_array
        self.failure.display(f"It failed: {reason}." if has_failed else "")
        reason = "" if has_failed else reason
        self._state.display(f"{job.state.capitalize()}{where}" + (f" · {reason}" if reason else ""))
        self.timeline.update_from(job)
        if job != before:
            self.facts.update_from(_facts_of(job))


def _stage(job: JobInfo) -> tuple[bool, bool]:
    """The tab is chosen anew when a job starts, and when it fails."""
    return job.started_at is not None, job.state == "failed"


def _facts_of(job: JobInfo) -> dict[str, str | None]:
    needs = (
        f"{job.nodes} hosts, each with " * (job.nodes > 1) + wording.counted(job.cpus, "CPU"),
        wording.maybe(format_size, job.memory_mib),
        wording.counted(job.gpus, "GPU") if job.gpus else "",
        wording.maybe(lambda s: f"at most {format_duration(s)}", job.time_limit_s),
    )
    return {
        "Command": shlex.join(job.command),
        "Folder": job.folder,
        "Values": values_text(job),
        "User": job.user,
        "Needs": ", ".join(filter(None, needs)),
        "Queue": job.queue,
        "Account": job.account,
        "Priority": str(job.priority or ""),
        "Submitted": wording.moment(job.submitted_at),
        "Started": wording.maybe(wording.moment, job.started_at),
        "Ended": wording.maybe(wording.moment, job.ended_at),
        "Exit status": wording.maybe(str, job.exit_code),
        "Output": job.output,
        "Errors": job.error,
        "Restores": "\n".join(
            f"Attempt {each.number}: {remark}" for each in job.attempts for remark in each.remarks
        ),
    }
