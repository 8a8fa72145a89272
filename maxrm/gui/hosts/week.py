"""A week of hours, as a heat map of when a host is free."""

from PySide6.QtCore import QEvent, QRectF, QSize, Qt
from PySide6.QtGui import QHelpEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QToolTip, QWidget

from maxrm.client import HostForecast
from maxrm.gui.kit import wording
from maxrm.gui.kit.theme import colours, faded, scaled

_PRIVATE = "Only its owner and admins may see when this host is usually free."


class WeekMap(QWidget):
    """The likelier an hour is to be free, the darker and the fuller is its square."""

    def __init__(self) -> None:
        super().__init__()
        self.free: tuple[tuple[float, ...], ...] | None = None
        self._advice = ""
        self.setAccessibleName("When it is free")
        self.setFont(scaled(self.font(), 0.9))

    def sizeHint(self) -> QSize:
        return QSize(320, 150)

    def update_from(self, forecast: HostForecast | None) -> None:
        self.free = forecast.free_by_hour if forecast else None
        self._advice = _PRIVATE if forecast else ""
        self.setAccessibleDescription((forecast and forecast.presence_words) or self._advice)
        self.update()

    def event(self, event: QEvent) -> bool:
        if not isinstance(event, QHelpEvent) or not self.free:
            return super().event(event)
        for day, hours in enumerate(self.free):
            for hour, chance in enumerate(hours):
                if self._cell(day, hour).contains(event.pos()):
                    text = f"{wording.DAYS[day]} {hour:02}:00: free {chance:.0%} of the time"
                    QToolTip.showText(event.globalPos(), wording.tip(text), self)
        return True

    def paintEvent(self, event: QPaintEvent) -> None:
        tones, line = colours(), self.fontMetrics().height()
        with QPainter(self) as painter:
            painter.setPen(tones["muted"])
            if not self.free:
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.rect(), flags, self._advice)
                return
            for day, hours in enumerate(self.free):
                first = self._cell(day, 0)
                name = QRectF(0, first.top(), first.left(), first.height())
                painter.drawText(name, Qt.AlignmentFlag.AlignVCenter, wording.DAYS[day])
                for hour, chance in enumerate(hours):
                    cell = self._cell(day, hour).toRect().adjusted(0, 0, -1, -1)
                    painter.fillRect(cell, faded(tones["muted"], 0.12))
                    cell.setTop(cell.bottom() + 1 - round(cell.height() * chance))
                    painter.fillRect(cell, faded(tones["good"], 0.3 + 0.5 * chance))
            for hour in range(0, 24, 6):
                corner = self._cell(7, hour).topLeft()
                painter.drawText(QRectF(corner.x(), corner.y() + 2, 60, line), f"{hour:02}:00")

    def _cell(self, day: int, hour: int) -> QRectF:
        metrics = self.fontMetrics()
        left = metrics.horizontalAdvance("Wed") + 8
        width = (self.width() - left) // 24
        height = min((self.height() - metrics.height() - 3) // 7, 32)
        return QRectF(left + hour * width, day * height, width, height)
