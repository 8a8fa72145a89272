"""The editor of when a job recurs: the expression, the same in words, and its next runs."""

from datetime import datetime
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QMenu, QWidget

from maxrm.client import Cron, InvalidInput
from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import Field, Text, chooser, column, line_edit, row
from maxrm.gui.kit.list_view import menu_button
from maxrm.gui.kit.theme import fixed_font

_NIGHTLY = "0 2 * * *"
_EXAMPLES = {
    "Every 15 minutes": "*/15 * * * *",
    "Every hour": "0 * * * *",
    "Every night": _NIGHTLY,
    "Every working day's evening": "0 20 * * mon-fri",
    "Every Saturday": "0 6 * * sat",
    "On the first of each month": "0 2 1 * *",
}
_MISSED = {"Run once": "once", "Skip them": "skip", "Run each": "all"}
_OVERLAP = {
    "Skip this run": "skip",
    "Wait for it": "queue",
    "Cancel it": "replace",
    "Run both": "allow",
}


class Recurrence(QWidget):
    """Its values are the keys `cron`, `tz`, `missed` and `overlap` of a draft."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.expression, self.zone = line_edit(""), line_edit("", "this machine's")
        self.expression.setFont(fixed_font())
        self._missed, self._overlap = chooser("", _MISSED), chooser("", _OVERLAP)
        self.in_words, self.next_runs = Text(bold=True, wrap=True), Text(tone="muted", wrap=True)
        examples = QMenu(self)
        for title, expression in _EXAMPLES.items():
            examples.addAction(title, partial(self.expression.setText, expression))
        self._when = Field(
            "Minute, hour, day, month, weekday",
            self.expression,
            menu_button("Examples", examples),
            help="Five fields, as in a crontab: minute, hour, day, month and weekday.",
        )
        self._where = Field("Time zone", self.zone, help="The zone whose clock the times go by.")
        rules = (
            self._where,
            Field(
                "Missed runs",
                self._missed,
                help="What is done about runs that fell due while the pool was down.",
            ),
            Field(
                "If the last still runs",
                self._overlap,
                help="What is done when a run is due before the last has ended.",
            ),
        )
        told = column(self._when, self.in_words, self.next_runs, gap=4)
        self.setLayout(column(told, row(*((each, 1) for each in rules), gap=10), gap=10))
        for editor in (self.expression, self.zone):
            editor.textChanged.connect(self._explain)
        for choice in (self._missed, self._overlap):
            choice.currentIndexChanged.connect(self.changed)
        self.fill({})

    @property
    def is_valid(self) -> bool:
        return bool(self.in_words.text())

    def values(self) -> dict[str, str]:
        return {
            "cron": self.expression.text().strip(),
            "tz": self.zone.text().strip(),
            "missed": self._missed.currentData(),
            "overlap": self._overlap.currentData(),
        }

    def fill(self, values: dict[str, str]) -> None:
        self.expression.setText(values.get("cron", _NIGHTLY))
        self.zone.setText(values.get("tz", ""))
        for name, choice in (("missed", self._missed), ("overlap", self._overlap)):
            choice.setCurrentIndex(max(choice.findData(values.get(name)), 0))

    def _explain(self) -> None:
        expression, zone = self.expression.text(), self.zone.text().strip() or None
        told, runs, problems = "", list[float](), {}
        try:
            runs = Cron.next_runs(expression, zone=zone, count=4)
            told = Cron.describe(expression)
        except InvalidInput as error:
            problems[self._where if error.field == "zone" else self._when] = error
        for field in (self._when, self._where):
            field.show_error(problems.get(field, ""))
        times = " · ".join(f"{datetime.fromtimestamp(at):%a %d %b %H:%M}" for at in runs)
        self.in_words.display(wording.sentence(told))
        self.next_runs.display(f"Next{', by your clock' if zone else ''}: {times}")
        for each in (self.in_words, self.next_runs):
            each.setVisible(bool(told))
        self.changed.emit()
