"""The frame of a report: a period, and export as CSV or PNG."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

from PySide6.QtCore import QBuffer, QDate, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QDateEdit, QFileDialog, QWidget

from maxrm.client import Client, MaxrmError, Statistics, Usage, as_csv
from maxrm.gui.kit.controls import Item, Text, button, chooser, column, every, row
from maxrm.gui.kit.overlays import notice_over
from maxrm.gui.kit.workers import LatestCall
from maxrm.gui.link import PoolLink

R = TypeVar("R", Statistics, Usage)

_PERIODS = {
    "Last 24 hours": "1",
    "Last 7 days": "7",
    "Last 30 days": "30",
    "This month": "month",
    "Last 365 days": "365",
    "Between dates": "dates",
}


class Period(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.choice, today = chooser("Period", _PERIODS), QDate.currentDate()
        self.choice.setCurrentIndex(1)
        self.first, self.last = QDateEdit(today.addMonths(-1)), QDateEdit(today)
        self._dates = (self.first, Text("to"), self.last)
        for name, editor in (("First day", self.first), ("Last day", self.last)):
            editor.setAccessibleName(name)
            editor.setDisplayFormat("yyyy-MM-dd")
            editor.setCalendarPopup(True)
            editor.setKeyboardTracking(False)
            editor.setDateRange(QDate(2000, 1, 1), today.addYears(1))
            editor.dateChanged.connect(self._update_date_editors)
        self.setLayout(row(self.choice, *self._dates))
        self.choice.currentIndexChanged.connect(self._update_date_editors)
        self._update_date_editors()

    def ends(self) -> tuple[float, float | None]:
        kind, now = self.choice.currentData(), datetime.now()
        if kind == "dates":
            days = sorted(
                date(e.date().year(), e.date().month(), e.date().day())
                for e in (self.first, self.last)
            )
            return _midnight(days[0]), _midnight(days[1] + timedelta(days=1))
        if kind == "month":
            return _midnight(now.date().replace(day=1)), None
        return now.timestamp() - int(kind) * 86_400, None

    def _update_date_editors(self) -> None:
        for part in self._dates:
            part.setVisible(self.choice.currentData() == "dates")
        self.changed.emit()


def _midnight(day: date) -> float:
    return datetime.combine(day, time()).timestamp()


class ReportFrame(QWidget, Generic[R]):
    """Calls `question(since, until)` while it is visible. A PNG export shows `body`."""

    answered = Signal()

    def __init__(
        self,
        link: PoolLink,
        name: str,
        question: Callable[[float, float | None], Callable[[Client], R]],
        body: QWidget,
        *controls: Item,
    ) -> None:
        super().__init__()
        self._link, self._name, self._body = link, name, body
        self._question: Callable[[float, float | None], Callable[[Client], R]] = question
        self.answer: R | None = None
        self.period, self.notice, self._saved = Period(), notice_over(self), Text(tone="muted")
        self._exports = (
            button("Export CSV…", self._export_csv),
            button("Export PNG…", self._export_png),
        )
        self._asking = LatestCall(link.workers, self, self._take, self._failed)
        bar = row(self.period, *controls, (self._saved, 1), *self._exports)
        self.setLayout(column(bar, (body, 1), gap=10))
        body.setAutoFillBackground(True)
        self.period.changed.connect(self.refresh)
        link.problem_changed.connect(self.refresh)
        every(30, self, self._asking.when_idle(self.refresh))
        for each in self._exports:
            each.setEnabled(False)

    def refresh(self) -> None:
        if self.isVisible() and not self._link.problem:
            ask = self._question(*self.period.ends())
            self._asking.ask(lambda: ask(self._link.client()))

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh()

    def _failed(self, error: MaxrmError) -> None:
        self._take(None)
        self.notice.display(error, "warn")

    def _take(self, answer: R | None) -> None:
        self.answer = answer
        self.notice.display()
        for each in self._exports:
            each.setEnabled(answer is not None)
        self.answered.emit()

    def _export_csv(self) -> None:
        if answer := self.answer:
            self._export("csv", lambda: as_csv(answer).encode(errors="backslashreplace"))

    def _export_png(self) -> None:
        picture, file = self._body.grab().toImage(), QBuffer()
        picture.save(file, "PNG")  # type: ignore[call-overload]
        self._export("png", partial(bytes, file.data().data()))

    def _export(self, ending: str, content: Callable[[], bytes]) -> None:
        name, kind = f"{self._name}-{date.today()}.{ending}", f"{ending.upper()} (*.{ending})"
        if path := QFileDialog.getSaveFileName(self, "Export", name, kind)[0]:
            self._link.workers.call(
                self,
                lambda: Path(path).write_bytes(content()),
                lambda _: self._saved.display(f"  Saved {path}"),
                self.notice.display,
            )
