"""Small widgets and layouts. None of them reads its text as markup."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import QEvent, QRectF, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QPainter, QPaintEvent, QPalette
from PySide6.QtWidgets import (
    QBoxLayout,
    QButtonGroup,
    QComboBox,
    QFrame,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QLayout,
    QLineEdit,
    QMessageBox,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from maxrm.gui.kit import icons, wording
from maxrm.gui.kit.theme import colours, scaled, tint

# In a row or a column: None is a stretch, and a pair gives its item a share of the room.
Item = QWidget | QLayout | tuple[QWidget | QLayout, int] | None
_MAX_LINES = 12


def _filled(layout: QBoxLayout, items: tuple[Item, ...], gap: int, margin: int) -> QBoxLayout:
    layout.setSpacing(gap)
    layout.setContentsMargins(margin, margin, margin, margin)
    for item in items:
        part, share = item if isinstance(item, tuple) else (item, 0)
        if part is None:
            layout.addStretch(1)
        elif isinstance(part, QWidget):
            layout.addWidget(part, share)
        else:
            layout.addLayout(part, share)
    return layout


def row(*items: Item, gap: int = 8, margin: int = 0) -> QBoxLayout:
    return _filled(QHBoxLayout(), items, gap, margin)


def column(*items: Item, gap: int = 8, margin: int = 0) -> QBoxLayout:
    return _filled(QVBoxLayout(), items, gap, margin)


def holder(layout: QLayout) -> QWidget:
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def card(*items: Item, gap: int = 8) -> QFrame:
    frame = QFrame()
    frame.setObjectName("card")
    frame.setLayout(column(*items, gap=gap, margin=14))
    return frame


def scrolling(layout: QLayout) -> QScrollArea:
    area = QScrollArea()
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    layout.setContentsMargins(0, 0, 4, 0)  # clear of the scroll bar
    area.setWidget(holder(layout))
    return area


def tabs(name: str, pages: Mapping[str, QWidget]) -> QTabWidget:
    made = QTabWidget()
    made.setAccessibleName(name)
    made.tabBar().setAccessibleName(name)
    for title, page in pages.items():
        layout = column((page, 1))
        layout.setContentsMargins(0, 10, 0, 0)
        made.addTab(holder(layout), title)
    return made


def button(
    text: str, act: Callable[[], object] | None = None, primary: bool = False
) -> QPushButton:
    made = QPushButton(text)
    made.setAutoDefault(False)
    if primary:
        made.setProperty("kind", "primary")
    if act:
        made.clicked.connect(lambda: act())
    return made


def line_edit(name: str, hint: str = "", text: str = "") -> QLineEdit:
    made = QLineEdit(text)
    made.setAccessibleName(name)
    made.setPlaceholderText(hint)
    return made


def chooser(name: str, choices: Mapping[str, object]) -> QComboBox:
    made = QComboBox()
    made.setAccessibleName(name)
    for title, value in choices.items():
        made.addItem(title, value)
    return made


def every(seconds: float, widget: QWidget, act: Callable[[], object]) -> None:
    """Repeat something while the widget can be seen."""
    timer = QTimer(widget)
    timer.timeout.connect(lambda: act() if widget.isVisible() else None)
    timer.start(round(seconds * 1000))


def confirm(parent: QWidget, question: str, consequence: str, verb: str) -> bool:
    """Ask a question in a dialog, in which Enter and Escape both decline."""
    box = QMessageBox(QMessageBox.Icon.NoIcon, "maxrm", "", parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    lines = wording.printable(consequence).split("\n")
    if len(lines) > _MAX_LINES:
        box.setDetailedText("\n".join(lines))
        lines[_MAX_LINES:] = [f"and {len(lines) - _MAX_LINES:,} more, under the details"]
    box.setText("\n".join([wording.one_line(question), "", *lines]))
    yes = box.addButton(verb, QMessageBox.ButtonRole.AcceptRole)
    box.setDefaultButton(box.addButton("Go back", QMessageBox.ButtonRole.RejectRole))
    box.exec()
    box.deleteLater()
    return box.clickedButton() is yes


class Text(QLabel):
    """Plain text in one of the theme's tones. It wraps, or else ends in an ellipsis if it must."""

    def __init__(
        self,
        text: str = "",
        tone: str = "",
        *,
        size: float = 1,
        bold: bool = False,
        wrap: bool = False,
    ) -> None:
        super().__init__()
        self._tone = tone
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(wrap)
        if wrap:
            self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            self.setMinimumWidth(40)  # or one long word would widen the window
        if size != 1 or bold:
            self.setFont(scaled(self.font(), size, bold))
        self.display(text)
        self._apply_tone()

    def display(self, text: str) -> None:
        text = wording.printable(text[:4000]) if self.wordWrap() else wording.one_line(text)
        if text != self.text():
            self.setText(text)

    def minimumSizeHint(self) -> QSize:
        hint = super().minimumSizeHint()
        return hint if self.wordWrap() else hint.boundedTo(QSize(60, 1000))

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.StyleChange, QEvent.Type.Show):
            self._apply_tone()
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.wordWrap() or self.buddy() or self.sizeHint().width() <= self.width():
            super().paintEvent(event)
            return
        with QPainter(self) as painter:
            text = self.fontMetrics().elidedText(
                self.text(), Qt.TextElideMode.ElideRight, self.width()
            )
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignVCenter, text)

    def _apply_tone(self) -> None:
        if tone := getattr(self, "_tone", ""):
            palette = self.palette()
            palette.setColor(QPalette.ColorRole.WindowText, colours()[tone])
            self.setPalette(palette)


def heading(text: str) -> Text:
    return Text(text, size=1.1, bold=True)


class Notice(QWidget):
    """A message on a tinted strip, with a drawing for its kind. It is hidden while it is empty."""

    def __init__(self, *buttons: QWidget) -> None:
        super().__init__()
        self._text, self.tone = Text(wrap=True), "bad"
        layout = row((self._text, 1), *buttons)
        layout.setContentsMargins(34, 7, 8, 7)
        self.setLayout(layout)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self.hide()

    def text(self) -> str:
        return self._text.text()

    def display(self, message: object = "", tone: str = "bad") -> None:
        self.tone = tone
        self._text.display(wording.sentence(str(message)))
        self.setAccessibleName(self.text())
        self.setVisible(bool(self.text()))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        colour = colours()[self.tone]
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(tint(self.tone, 0.16))
            painter.drawRoundedRect(self.rect(), 6, 6)
            drawing = {"good": "tick", "accent": "info", "muted": "info"}.get(self.tone, "alert")
            icons.draw(painter, drawing, colour, QRectF(10, self.height() / 2 - 8, 16, 16))


class Field(QWidget):
    """An editor with its title above it, and below it what is wrong with its value."""

    def __init__(self, title: str, editor: QWidget, *beside: Item, help: str = "") -> None:
        super().__init__()
        self.help = help
        self.setToolTip(wording.tip(help))
        self.editor, self.problem = editor, Text(tone="bad", wrap=True)
        self.title = Text(title, "muted")
        self.title.setBuddy(editor)
        editor.setAccessibleName(title.replace("&", ""))
        self.problem.hide()
        self._row = row((editor, 1), *beside)
        self.setLayout(column(self.title, self._row, self.problem, gap=3))
        if layout := self.layout():
            layout.setAlignment(Qt.AlignmentFlag.AlignTop)

    def add_beside(self, widget: QWidget) -> None:
        self._row.addWidget(widget)

    def show_error(self, message: object = "") -> None:
        text = wording.sentence(str(message))
        if text == self.problem.text():
            return
        self.problem.display(text)
        self.problem.setVisible(bool(text))
        self.editor.setAccessibleDescription(self.problem.text())
        self.editor.setProperty("wrong", bool(text))
        self.editor.style().polish(self.editor)


class SegmentedButtons(QWidget):
    """A choice of one among a few, as joined buttons."""

    changed = Signal()

    def __init__(self, name: str, choices: Mapping[str, str]) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.buttons = {value: button(title) for value, title in choices.items()}
        group = QButtonGroup(self)
        places = ["first", *["middle"] * (len(choices) - 2), "last"]
        for each, place in zip(self.buttons.values(), places, strict=True):
            each.setCheckable(True)
            each.setChecked(place == "first")
            each.setProperty("place", place)
            group.addButton(each)
        group.buttonToggled.connect(lambda _, on: self.changed.emit() if on else None)
        self.setLayout(row(*self.buttons.values(), gap=0))

    def value(self) -> str:
        return next(value for value, each in self.buttons.items() if each.isChecked())

    def choose(self, value: str) -> None:
        if value in self.buttons:
            self.buttons[value].setChecked(True)


class Facts(QWidget):
    """Names and their values. A name without a value is left out."""

    def __init__(self) -> None:
        super().__init__()
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setHorizontalSpacing(14)
        self._grid.setVerticalSpacing(5)
        self._grid.setColumnStretch(1, 1)
        self._lines: list[tuple[Text, Text]] = []
        self.shown: dict[str, str] = {}

    def update_from(self, facts: Mapping[str, str | None]) -> None:
        self.shown = {name: value for name, value in facts.items() if value}
        while len(self._lines) < len(self.shown):
            name, value = Text(tone="muted"), Text(wrap=True)
            name.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Preferred)
            self._grid.addWidget(name, len(self._lines), 0, Qt.AlignmentFlag.AlignTop)
            self._grid.addWidget(value, len(self._lines), 1)
            self._lines.append((name, value))
        pairs = iter(self.shown.items())
        for line in self._lines:
            for label, text in zip(line, next(pairs, ("", "")), strict=True):
                label.display(text)
                label.setVisible(bool(text))
