"""Widgets that lie over others, so that nothing moves when they appear."""

from PySide6.QtCore import QEvent, QObject, Qt, QTimer
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from maxrm.gui.kit.controls import Notice, button
from maxrm.gui.kit.theme import colours, faded

_GOOD_NEWS_MS = 10_000


class FloatingNotice(Notice):
    """A notice along the bottom of a widget. Good news goes by itself."""

    def __init__(self, over: QWidget, *buttons: QWidget, margin: int = 8) -> None:
        super().__init__(*buttons)
        self._over, self._margin = over, margin
        self._expiry = QTimer(self, singleShot=True, interval=_GOOD_NEWS_MS)
        self._expiry.timeout.connect(self.display)
        self.setParent(over)
        self.hide()
        over.installEventFilter(self)

    def display(self, message: object = "", tone: str = "bad") -> None:
        super().display(message, tone)
        self._expiry.start() if tone == "good" else self._expiry.stop()
        self._place()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._place()
        return False

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(colours()[self.tone])
            painter.setBrush(colours()["base"])
            painter.drawRoundedRect(self.rect().toRectF().adjusted(0.5, 0.5, -0.5, -0.5), 6, 6)
        super().paintEvent(event)

    def _place(self) -> None:
        if self.text():
            width = self._over.width() - 2 * self._margin
            height = max(self.heightForWidth(width), self.minimumSizeHint().height())
            self.setGeometry(
                self._margin, self._over.height() - self._margin - height, width, height
            )
            self.raise_()


def notice_over(view: QWidget) -> FloatingNotice:
    """A floating notice that its user can close."""
    close = button("Dismiss")
    notice = FloatingNotice(view, close)
    close.clicked.connect(lambda: notice.display())
    return notice


class Dimmer(QWidget):
    """While it is shown, the widget beneath looks faded. That still takes keys and clicks."""

    def __init__(self, over: QWidget) -> None:
        super().__init__(over)
        self._over = over
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.hide()
        over.installEventFilter(self)

    def dim(self, on: bool) -> None:
        self.setGeometry(self._over.rect())
        self.setVisible(on)
        self.raise_()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self.setGeometry(self._over.rect())
        return False

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), faded(colours()["window"], 0.6))
