"""The live table of jobs."""

import shlex
import time
from collections.abc import Collection
from operator import attrgetter

from PySide6.QtCore import Qt

from maxrm.client import JobInfo
from maxrm.gui.job_wording import hosts_of, reason_of
from maxrm.gui.kit import icons, wording
from maxrm.gui.kit.controls import every
from maxrm.gui.kit.table import Table
from maxrm.gui.kit.table_model import Column, Shares
from maxrm.gui.link import PoolLink
from maxrm.model.jobs import ENDED, JobState, run_time_s, split_id, values_text
from maxrm.model.units import format_duration, format_size

_IN_BAR: tuple[JobState, ...] = (
    "completed",
    "failed",
    "cancelled",
    "running",
    "migrating",
    "suspended",
)


def job_order(job: JobInfo) -> int:
    number, task = split_id(job.id)
    return (number << 32) + (task or 0)


def _run_time_s(job: JobInfo) -> float | None:
    return run_time_s(job, time.time())


def _ended_tasks(job: JobInfo) -> tuple[int, int]:
    tasks = job.tasks or {}
    return sum(tasks.get(state, 0) for state in ENDED), sum(tasks.values())


def _progress(job: JobInfo) -> float | None:
    ended, total = _ended_tasks(job) if job.tasks else (0, 0)
    return ended / total if total else None


def _progress_bar(job: JobInfo) -> Shares:
    tasks, total = job.tasks or {}, _ended_tasks(job)[1] or 1
    return [(tasks.get(state, 0) / total, icons.look_of(state)[1]) for state in _IN_BAR]


def _moment(title: str, field: str, hidden: bool = True) -> Column[JobInfo]:
    value = attrgetter(field)
    return Column(
        title, lambda job: wording.maybe(wording.moment, value(job)), 11, value, hidden=hidden
    )


COLUMNS: list[Column[JobInfo]] = [
    Column("Job", attrgetter("id"), 6, job_order, right=True),
    Column("Name", attrgetter("name"), 15),
    Column("User", attrgetter("user"), 7),
    Column("State", lambda job: job.state.capitalize(), 11, state=attrgetter("state")),
    Column(
        "Tasks ended",
        lambda job: "{}/{}".format(*_ended_tasks(job)) if job.tasks else "",
        11,
        _progress,
        bar=_progress_bar,
    ),
    Column("Host", hosts_of, 9),
    Column("CPUs", lambda j: str(j.cpus * j.nodes), 4, lambda j: j.cpus * j.nodes, right=True),
    Column(
        "Run time", lambda j: wording.maybe(format_duration, _run_time_s(j)), 7, _run_time_s, True
    ),
    _moment("Submitted", "submitted_at", hidden=False),
    _moment("Started", "started_at"),
    _moment("Ended", "ended_at"),
    Column(
        "Memory",
        lambda job: wording.maybe(format_size, job.memory_mib),
        6,
        attrgetter("memory_mib"),
        right=True,
        hidden=True,
    ),
    Column("Priority", lambda j: str(j.priority), 5, attrgetter("priority"), True, hidden=True),
    Column("Queue", lambda job: job.queue or "", hidden=True),
    Column("Account", lambda job: job.account or "", hidden=True),
    Column("Command", lambda job: shlex.join(job.command[:100]), 30, hidden=True),
    Column("Note", reason_of, 10),
]

VALUES: Column[JobInfo] = Column("Values", values_text, 24)


def columns_named(*titles: str) -> list[Column[JobInfo]]:
    return [column for column in COLUMNS if column.title in titles]


class JobTable(Table[JobInfo]):
    """The pool's jobs, newest first and kept up to date. An array is one row."""

    def __init__(self, link: PoolLink) -> None:
        super().__init__("Jobs", COLUMNS, attrgetter("id"), tie=job_order)
        self.rows.put(link.jobs.values())
        link.jobs_changed.connect(self._put)
        link.reset.connect(self._clear)
        self.sortByColumn(0, Qt.SortOrder.DescendingOrder)
        self.filter()
        every(1, self, lambda: link.problem or self.viewport().update())  # for the run times

    def filter(self, text: str = "", states: Collection[str] = (), user: str | None = None) -> None:
        """Keep a user's jobs in these states whose id, name, host or command hold every word."""
        wanted = text.lower().split()

        def keep(job: JobInfo) -> bool:
            if (user and job.user != user) or (states and job.state not in states):
                return False
            if not wanted:
                return True
            about = f"{job.id} {job.name} {job.user} {job.state} {hosts_of(job)} {job.reason} "
            about = (about + " ".join(job.command[:100])).lower()
            return all(word in about for word in wanted)

        self.advice = (
            "No job matches. Clear the search, or choose all states."
            if wanted or states
            else "No jobs yet. Type a command under Submit, and it appears here."
        )
        self.rows.keep(keep)

    def _put(self, jobs: tuple[JobInfo, ...]) -> None:
        self.rows.put(jobs)

    def _clear(self) -> None:
        self.rows.replace(())
