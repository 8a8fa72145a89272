"""Reservations on a timeline of hosts. Dragging across it marks out a new one."""

import time
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from PySide6.QtCore import QPoint, QRect, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QResizeEvent
from PySide6.QtWidgets import QAbstractScrollArea, QApplication

from maxrm.client import Reservation
from maxrm.gui.kit import wording
from maxrm.gui.kit.table_cells import draw_text
from maxrm.gui.kit.theme import colours, faded, tint

_HOUR_S = 3600


class DraggedRange(NamedTuple):
    hosts: tuple[str, ...]
    start: float
    end: float


class ReservationWindow(NamedTuple):
    """One window of a reservation."""

    reservation: Reservation
    hosts: frozenset[str]
    start: float
    end: float


class ReservationTimeline(QAbstractScrollArea):
    dragged = Signal(object)  # a DraggedRange
    picked = Signal(str)  # a reservation's name

    def __init__(self) -> None:
        super().__init__()
        self.hosts: Sequence[str] = ()
        self.bookings: Sequence[ReservationWindow] = ()
        self.start, self.span_s = time.time(), 86_400.0
        self.highlighted: str | None = None
        self._press: QPoint | None = None
        self._slot: DraggedRange | None = None
        self._step, self._left = self.fontMetrics().height() + 9, 80
        self.setAccessibleName("Timeline of reservations")
        self.setFrameShape(QAbstractScrollArea.Shape.NoFrame)
        self.viewport().setCursor(Qt.CursorShape.CrossCursor)

    def show_hosts(self, hosts: Sequence[str]) -> None:
        self.hosts, longest = hosts, max(hosts, key=len, default="")
        self._left = min(max(self.fontMetrics().horizontalAdvance(longest) + 24, 70), 220)
        self._fit()

    def point_of(self, host: str, at: float) -> QPoint:
        return QPoint(self._x(at), self._y(self.hosts.index(host)) + self._step // 2)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self._press = self._slot = None
            self.viewport().update()
        super().keyPressEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        point = event.position().toPoint()
        inside = point.x() >= self._left and self._y(0) <= point.y() < self._y(len(self.hosts))
        self._press = point if inside and event.button() == Qt.MouseButton.LeftButton else None

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        point = event.position().toPoint()
        if (
            self._press
            and (point - self._press).manhattanLength() >= QApplication.startDragDistance()
        ):
            first, last = sorted(self._row_at(p.y()) for p in (self._press, point))
            grain_s = 900 if self.span_s <= 86_400 else _HOUR_S
            start, end = sorted(self._snapped(p.x(), grain_s) for p in (self._press, point))
            self._slot = DraggedRange(
                tuple(self.hosts[first : last + 1]), start, max(end, start + grain_s)
            )
            self.viewport().update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        press, slot, self._press, self._slot = self._press, self._slot, None, None
        self.viewport().update()
        if slot:
            self.dragged.emit(slot)
        elif press:
            for booking, box in self._boxes():
                if box.contains(press):
                    self.picked.emit(booking.reservation.name)

    def paintEvent(self, event: QPaintEvent) -> None:
        tones, whole = colours(), self.viewport().rect()
        with QPainter(self.viewport()) as painter:
            painter.fillRect(whole, tones["base"])
            painter.setPen(tones["text"])
            for row in self._rows():
                line = QRect(0, self._y(row), whole.width(), self._step)
                painter.fillRect(line, tones["stripe" if row % 2 else "base"])
                draw_text(
                    painter, QRect(8, line.top(), self._left - 12, self._step), self.hosts[row]
                )
            self._paint_axis(painter)
            painter.setClipRect(whole.adjusted(self._left, self._y(self._rows().start), 0, 0))
            now = self._x(time.time())
            painter.fillRect(0, 0, max(now, 0), whole.height(), faded(tones["muted"], 0.1))
            painter.fillRect(now, 0, 2, whole.height(), tones["bad"])
            for booking, box in self._boxes():
                each = booking.reservation
                tone = "warn" if each.maintenance else "special"
                whose = "maintenance" if each.maintenance else each.user
                self._paint_box(
                    painter, box, tone, f"{each.name}\n{whose}", each.name == self.highlighted
                )
            if slot := self._slot:
                first = self.hosts.index(slot.hosts[0])
                box = self._box(first, first + len(slot.hosts), slot.start, slot.end)
                times = f"{wording.moment(slot.start)}\nto {wording.moment(slot.end)}"
                self._paint_box(painter, box, "accent", times, True)
            painter.setClipping(False)
            painter.setPen(tones["accent" if self.hasFocus() else "line"])
            painter.drawRect(whole.adjusted(0, 0, -1, -1))

    def _paint_box(self, painter: QPainter, box: QRect, tone: str, text: str, strong: bool) -> None:
        tones = colours()
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(tones[tone], 2.5 if strong else 1))
        painter.setBrush(tint(tone, 0.25))
        painter.drawRoundedRect(box, 4, 4)
        painter.setPen(tones["text"])
        label = QRect(box.left(), box.top(), box.width(), self._step - 4)
        label.setLeft(
            max(label.left(), self._left, min(self._x(time.time()), box.right() - 99)) + 6
        )
        if box.width() < 60:  # then beside it
            label = QRect(box.right() + 5, box.top(), 240, label.height())
        lines = text.split("\n") if box.height() > self._step else [text.replace("\n", " ")]
        for place, line in enumerate(lines):
            draw_text(painter, label.translated(0, place * (self._step - 8)), line)
        painter.restore()

    def _paint_axis(self, painter: QPainter) -> None:
        tones, height = colours(), self.viewport().height()
        room = self.fontMetrics().horizontalAdvance("Wed 00") + 14
        per_hour = (self._x(self.start + 100 * _HOUR_S) - self._left) / 100
        hours = next((n for n in (1, 2, 3, 6, 12) if n * per_hour >= room), 24)
        midnight = datetime.fromtimestamp(self.start).replace(
            hour=0, minute=0, second=0, microsecond=0
        )
        painter.fillRect(0, self._y(self._rows().start) - 1, self.width(), 1, tones["line"])
        for count in range(0, int(self.span_s // _HOUR_S) + 25, hours):
            when = midnight + timedelta(hours=count)
            if (x := self._x(when.timestamp())) >= self._left:
                painter.fillRect(x, 6, 1, height, tones["line" if when.hour else "edge"])
                painter.setPen(tones["muted" if when.hour else "text"])
                text = f"{when:%H:%M}" if when.hour else f"{when:%a} {when.day}"
                draw_text(painter, QRect(x + 5, 2, room, self._step), text)

    def _boxes(self) -> Iterator[tuple[ReservationWindow, QRect]]:
        """One for each run of neighbouring hosts that can be seen."""
        rows = self._rows()
        for booking in self.bookings:
            if booking.end <= self.start or booking.start >= self.start + self.span_s:
                continue
            first = None
            for row in (*rows, rows.stop):
                held = row in rows and self.hosts[row] in booking.hosts
                if held and first is None:
                    first = row
                elif not held and first is not None:
                    yield booking, self._box(first, row, booking.start, booking.end)
                    first = None

    def _box(self, first: int, after: int, start: float, end: float) -> QRect:
        left, right = max(self._x(start), -10), min(self._x(end), self.width() + 10)
        return QRect(
            left, self._y(first) + 2, max(right - left, 4), (after - first) * self._step - 4
        )

    def _fit(self) -> None:
        seen = max((self.viewport().height() - self._step - 4) // self._step, 1)
        self.verticalScrollBar().setRange(0, max(len(self.hosts) - seen, 0))
        self.verticalScrollBar().setPageStep(seen)
        self.viewport().update()

    def _rows(self) -> range:
        first = self.verticalScrollBar().value()
        return range(first, min(first + self.viewport().height() // self._step, len(self.hosts)))

    def _y(self, row: int) -> int:
        return (row - self.verticalScrollBar().value() + 1) * self._step + 4

    def _row_at(self, y: int) -> int:
        return min(max((y - self._y(0)) // self._step, self._rows().start), len(self.hosts) - 1)

    def _x(self, at: float) -> int:
        share = min(max((at - self.start) / self.span_s, -10), 10)
        return self._left + round(share * (self.viewport().width() - self._left))

    def _snapped(self, x: int, grain_s: int) -> float:
        share = min(max((x - self._left) / (self.viewport().width() - self._left), 0), 1)
        return self.start + round(share * self.span_s / grain_s) * grain_s
