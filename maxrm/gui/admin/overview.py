"""Whether the pool is healthy, and what has happened in the last hour."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from maxrm.client import Client, JobInfo, MaxrmError, NotAllowed, PoolStatus
from maxrm.gui.admin.health import services_of
from maxrm.gui.job_wording import reason_of
from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import Notice, Text, card, every, heading, row
from maxrm.gui.kit.table import Table
from maxrm.gui.kit.table_model import Column
from maxrm.gui.kit.workers import LatestCall
from maxrm.gui.link import PoolLink

_HOUR_S, _REFRESH_S = 3600, 10
_MOST_CONCERNS = 8
_OF_HOSTS = {"down": "down", "unknown": "not lent, as no owner can be sensed", "drained": "drained"}
# The state that each is drawn as, and what is said of the job.
_OUTCOMES = {
    "migrated": ("migrating", "moved away from"),
    "checkpointed": ("migrating", "was saved, and left"),
    "evicted": ("owner", "lost work when it had to leave"),
    "lost": ("failed", "was lost with"),
}


class Event(NamedTuple):
    at: float
    state: str
    text: str
    job: str = ""


class LastHour(NamedTuple):
    summary: str
    events: list[Event]


def concerns_of(status: PoolStatus, problem: str) -> list[str]:
    """What keeps the pool from being healthy, in sentences."""
    if problem:
        return [wording.sentence(f"{problem}.")]
    services = (each for each in services_of(status, lost=False) if each.verdict != "ok")
    found = [f"{each.role} on {each.host}: {each.state}." for each in services]
    found += (wording.sentence(f"{alarm}.") for alarm in status.alarms)
    if status.journal_lost_at:
        found.append(
            f"The queue was lost {wording.moment(status.journal_lost_at)}; see the doctor."
        )
    for state, words in _OF_HOSTS.items():
        if names := [host.name for host in status.hosts if host.state == state]:
            count = wording.counted(len(names), "host")
            found.append(f"{count} {'are' if names[1:] else 'is'} {words}: {wording.few(names)}.")
    return found


def last_hour(client: Client) -> LastHour:
    """An array is one job here, so the moves of its tasks are not listed."""
    since = time.time() - _HOUR_S
    jobs = client.jobs(fold=True, ended_since=since)
    events = [event for job in jobs for event in _events_of(job) if event.at >= since]
    with suppress(NotAllowed):
        events += (
            Event(
                act.done_at, "ok", f"{act.user} used '{act.action}' on {act.target}: {act.detail}"
            )
            for act in client.admin.audit()
            if act.done_at >= since
        )
    ended = Counter(job.state for job in jobs if job.ended)
    submitted = wording.counted(sum(job.submitted_at >= since for job in jobs), "job")
    summary = f"{submitted} submitted, {ended['completed']:,} completed, {ended['failed']:,} failed"
    return LastHour(f"{summary} and {ended['cancelled']:,} cancelled.", events)


def _events_of(job: JobInfo) -> Iterator[Event]:
    whose = f"Job {job.id} ({job.name[:60]}) of {job.user}"
    for attempt in job.attempts:
        if attempt.ended_at and attempt.outcome in _OUTCOMES:
            state, words = _OUTCOMES[attempt.outcome]
            text = f"{whose} {words} {attempt.host}: {attempt.detail}"
            yield Event(attempt.ended_at, state, text, job.id)
    if job.state == "failed" and job.ended_at:
        yield Event(job.ended_at, "failed", f"{whose} failed: {reason_of(job)}", job.id)


_COLUMNS: list[Column[Event]] = [
    Column("When", lambda e: wording.moment(e.at), 14, attrgetter("at"), state=attrgetter("state")),
    Column("What happened", lambda event: event.text.removesuffix(": ")),
]


class OverviewTab(QWidget):
    job_wanted = Signal(str)

    def __init__(self, link: PoolLink) -> None:
        super().__init__()
        self._link = link
        self.verdict, self.summary = Notice(), Text(tone="muted")
        self.concerns = Text(wrap=True)
        self.events: Table[Event] = Table("Events", _COLUMNS, repr, tie=lambda event: -event.at)
        self._asking = LatestCall(link.workers, self, self._take, self._failed)
        hour = card(heading("The last hour"), self.summary, (self.events, 1), gap=6)
        health = card(heading("Now"), self.verdict, self.concerns, None)
        self.setLayout(row((health, 1), (hour, 2), gap=12))
        self.events.opened.connect(self._open)
        link.status_changed.connect(self._show_health)
        link.problem_changed.connect(self._show_health)
        every(_REFRESH_S, self, self._ask)

    def showEvent(self, event: QShowEvent) -> None:
        self._show_health()
        self._ask()

    def _show_health(self) -> None:
        if (status := self._link.status) and self.isVisible():
            concerns = concerns_of(status, self._link.problem)
            if concerns:
                self.verdict.display("The pool needs attention.", "warn")
            else:
                self.verdict.display("The pool is healthy: its services and hosts answer.", "good")
            self.concerns.display("\n".join(concerns[:_MOST_CONCERNS]))
            self.concerns.setVisible(bool(concerns))

    def _ask(self) -> None:
        self._asking.poll(lambda: last_hour(self._link.client()))

    def _take(self, found: LastHour) -> None:
        self.events.advice = "No job failed or had to leave its host."
        self.summary.display(found.summary)
        self.events.rows.replace(found.events)

    def _failed(self, error: MaxrmError) -> None:
        self.summary.display(wording.sentence(f"{error}."))

    def _open(self, event: Event) -> None:
        if event.job:
            self.job_wanted.emit(event.job)
