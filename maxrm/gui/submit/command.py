"""A line that recalls earlier commands, as a shell does."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLineEdit

from maxrm.gui.kit.settings import Settings
from maxrm.gui.kit.theme import fixed_font

_REMEMBERED = 200


class CommandLine(QLineEdit):
    """Up and Down go through the earlier commands that begin with what has been typed."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings
        self._typed, self._back = "", 0
        self.setFont(fixed_font(1.2))
        self.setMaxLength(2**20)
        self.setMinimumHeight(self.fontMetrics().height() + 18)
        self.setPlaceholderText("python3 train.py --epochs 10")
        self.setAcceptDrops(False)  # so that a dropped script reaches the form
        self.textEdited.connect(self._start_from)

    def remember(self) -> None:
        if line := self.text().strip():
            earlier = [each for each in self._settings.now.history if each != line]
            self._settings.change(history=[line, *earlier][:_REMEMBERED])
        self._typed, self._back = "", 1

    def keyPressEvent(self, event: QKeyEvent) -> None:
        step = {Qt.Key.Key_Up.value: 1, Qt.Key.Key_Down.value: -1}.get(event.key())
        if step is None:
            super().keyPressEvent(event)
            return
        history = (line for line in self._settings.now.history if line.startswith(self._typed))
        lines = [self._typed, *history]
        self._back = min(max(self._back + step, 0), len(lines) - 1)
        self.setText(lines[self._back])

    def _start_from(self, text: str) -> None:
        self._typed, self._back = text, 0
