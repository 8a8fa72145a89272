"""The dialog for an owner's weekly hours, and for how much is lent."""

from collections.abc import Callable

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QCheckBox, QPlainTextEdit, QWidget

from maxrm.gui.kit.controls import Field, Text, line_edit, row
from maxrm.gui.kit.dialogs import FormDialog
from maxrm.gui.kit.table_cells import draw_text
from maxrm.gui.kit.theme import colours, faded
from maxrm.gui.kit.wording import DAYS
from maxrm.model.errors import InvalidInput
from maxrm.model.options.flag_values import exact_size, parse_integer
from maxrm.model.pools.lending import Lending, parse_hours
from maxrm.model.units import parse_size

_DAY_MINUTES = 24 * 60


class _Week(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.spans: list[tuple[int, int]] = []
        self.setAccessibleName("The hours that you keep")
        self.setFixedHeight(8 * (self.fontMetrics().height() + 3))

    def paintEvent(self, event: QPaintEvent) -> None:
        tones, step = colours(), self.height() / 8
        left = self.fontMetrics().horizontalAdvance("Wed") + 10
        per_minute = (self.width() - left) / _DAY_MINUTES
        with QPainter(self) as painter:
            painter.setPen(tones["muted"])
            for hour in range(0, 24, 3):
                box = QRectF(left + hour * 60 * per_minute, 7 * step, 60, step)
                draw_text(painter, box.toRect(), f"{hour:02}:00")
            for day, name in enumerate(DAYS):
                draw_text(painter, QRectF(0, day * step, left, step).toRect(), name)
                line = QRectF(left, day * step + 2, self.width() - left, step - 4)
                painter.fillRect(line, faded(tones["muted"], 0.15))
                for start, length in self.spans:
                    for days in (day, day + 7):  # Sunday night goes on into Monday
                        x = left + (start - days * _DAY_MINUTES) * per_minute
                        kept = QRectF(x, line.top(), length * per_minute, line.height())
                        painter.fillRect(kept.intersected(line), tones["accent"])


class LendingDialog(FormDialog):
    def __init__(self, parent: QWidget, terms: Lending) -> None:
        super().__init__(parent, "My weekly hours", "Save")
        self.hours = QPlainTextEdit("\n".join(terms.keep_hours))
        self.hours.setPlaceholderText("mon-fri 09:00-18:00")
        self.hours.setTabChangesFocus(True)
        self.hours.setFixedHeight(self.fontMetrics().lineSpacing() * 3 + 22)
        self.cpus = line_edit("", "all", str(terms.cpus or ""))
        self.memory = line_edit("", "all", exact_size(terms.memory_mib) if terms.memory_mib else "")
        self.keep_awake = QCheckBox("Put off automatic suspend while guests run on mains power")
        self.keep_awake.setChecked(terms.keep_awake)
        self._week = _Week()
        self.fields = {
            "hours": Field("Hours to keep, one set a line", self.hours),
            "cpus": Field("Most CPUs to lend at other times", self.cpus),
            "memory": Field("Most memory to lend", self.memory),
        }
        hours, cpus, memory = self.fields.values()
        about = Text("In these hours no guest runs here, even while you are away.", wrap=True)
        self.lay_out(about, hours, self._week, row((cpus, 1), (memory, 1), gap=10), self.keep_awake)
        self.hours.textChanged.connect(self._draw)
        self.hours.setFocus()
        self._draw()

    def terms(self) -> Lending:
        """Raises InvalidInput, which `refuse` shows beside its field."""
        self._spans()
        terms = Lending(
            keep_hours=self._lines(),
            cpus=_limit(self.cpus.text(), parse_integer, "cpus"),
            memory_mib=_limit(self.memory.text(), parse_size, "memory"),
            keep_awake=self.keep_awake.isChecked(),
        )
        terms.check()
        return terms

    def _lines(self) -> tuple[str, ...]:
        lines = self.hours.toPlainText().replace(";", "\n").splitlines()
        return tuple(" ".join(line.split()) for line in lines if line.strip())

    def _spans(self) -> list[tuple[int, int]]:
        try:
            return [span for line in self._lines() for span in parse_hours(line)]
        except InvalidInput as error:
            raise InvalidInput(str(error), "hours") from None

    def _draw(self) -> None:
        try:
            self._week.spans = self._spans()
        except InvalidInput:
            return  # it is being typed; saving says what is wrong
        self.fields["hours"].show_error()
        self._week.update()


def _limit(text: str, parse: Callable[[str], int], field: str) -> int | None:
    try:
        limit = parse(text) if text.strip() else None
    except InvalidInput as error:
        raise InvalidInput(str(error), field) from None
    if limit is not None and limit < 1:
        raise InvalidInput("to lend nothing, take the machine back", field)
    return limit
