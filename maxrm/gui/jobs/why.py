"""Why a job waits, or why it got its host."""

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from maxrm.client import Explanation, JobInfo, MaxrmError
from maxrm.gui.job_wording import reason_of
from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import Facts, Text, column, every, scrolling
from maxrm.gui.kit.workers import LatestCall
from maxrm.gui.link import PoolLink
from maxrm.gui.submit.placement import PlacementView
from maxrm.model.units import format_duration

_UNMOVABLE = "No; a similar job could not, so an owner's return counts as more costly"


class WhyView(QWidget):
    def __init__(self, link: PoolLink) -> None:
        super().__init__()
        self._link = link
        self._job: JobInfo | None = None
        self.summary, self._facts, self._placement = (
            Text(wrap=True),
            Facts(),
            PlacementView(wide=True),
        )
        self._asking = LatestCall(link.workers, self, self._take, self._failed)
        story = column(self.summary, self._facts, self._placement, None, gap=10)
        self.setLayout(column(scrolling(story)))
        every(3, self, self._asking.when_idle(self._poll))

    def update_from(self, job: JobInfo) -> None:
        before, self._job = self._job, job
        if before is None or before.id != job.id:
            self._asking.forget()
            self._clear("")
        if before is None or (before.id, before.state) != (job.id, job.state):
            self._ask()

    def showEvent(self, event: QShowEvent) -> None:
        self._ask()

    def _poll(self) -> None:
        if self._job and not self._job.ended:
            self._ask()

    def _ask(self) -> None:
        if (job := self._job) and self.isVisible():
            self._asking.ask(lambda: self._link.client().why(job.id))

    def _clear(self, summary: str) -> None:
        self.summary.display(summary)
        self._facts.update_from({})
        self._placement.update_from(None)

    def _failed(self, error: MaxrmError) -> None:
        self._clear(wording.sentence(f"{error}."))

    def _take(self, why: Explanation) -> None:
        job = self._job
        if job and job.state == "failed" and job.id == why.job:
            self._clear(f"Job {job.id} failed: {reason_of(job)}. Its errors are under Log.")
            return
        self.summary.display(f"Job {why.job} is {why.state}: {why.summary}.")
        terms = ", ".join(f"{name.replace('_', ' ')} {v:.2f}" for name, v in why.priority.items())
        likely_unmovable = why.placement and why.placement.likely_unmovable
        self._facts.update_from(
            {
                "Expected start": wording.maybe(wording.moment, why.expected_start_at),
                "Expected run time": wording.maybe(format_duration, why.expected_run_s),
                "Expected to move": _UNMOVABLE if likely_unmovable else None,
                "Priority": terms and f"{sum(why.priority.values()):.2f} ({terms})",
            }
        )
        self._placement.update_from(why.placement)
