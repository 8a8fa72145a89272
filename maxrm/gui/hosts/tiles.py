"""The pool at a glance: the rows of the host table, as tiles."""

from PySide6.QtCore import QRect, QRectF, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QPen, QResizeEvent
from PySide6.QtWidgets import QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from maxrm.gui.hosts.table import STATE_NAMES, HostTable
from maxrm.gui.kit import icons, words
from maxrm.gui.kit.cells import draw_bar, draw_text
from maxrm.gui.kit.rows import Index
from maxrm.gui.kit.table import draw_advice
from maxrm.gui.kit.theme import colours, scaled, tint


class _Tile(QStyledItemDelegate):
    def __init__(self, table: HostTable, view: QListView) -> None:
        super().__init__(view)
        self._rows = table.rows
        self._line = view.fontMetrics().height()
        self.size = QSize(1, 2 * self._line + 26)
        self._bold, self._small = scaled(view.font(), 1, bold=True), scaled(view.font(), 0.92)

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return self.size

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        host, tones = self._rows.at(index.row()), colours()
        drawing, tone = icons.look_of(host.state)
        working = host.state == "available" and host.jobs
        drawing, tone = ("play", "accent") if working else (drawing, tone)
        box, selected = (
            option.rect.adjusted(3, 3, -3, -3),
            option.state & QStyle.StateFlag.State_Selected,
        )
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(tones["text"], 2) if selected else QPen(Qt.PenStyle.NoPen))
        painter.setBrush(tint(tone, 0.18))
        painter.drawRoundedRect(box, 6, 6)
        line = QRect(box.left() + 8, box.top() + 4, box.width() - 16, self._line)
        painter.setPen(tones["text"])
        painter.setFont(self._bold)
        draw_text(painter, line, host.name)
        line.translate(0, self._line + 1)
        icons.draw(
            painter, drawing, tones[tone], QRectF(line.left(), line.center().y() - 5, 11, 11)
        )
        painter.setFont(self._small)
        state = words.counted(host.jobs, "job") if working else STATE_NAMES[host.state]
        draw_text(painter, line.adjusted(15, 0, 0, 0), state)
        if host.cpu_percent is not None:
            bar = QRectF(line.left(), line.bottom() + 5, line.width(), 3)
            draw_bar(painter, bar, [(host.cpu_percent / 100, tone)], tones)
        painter.restore()


class HostTiles(QListView):
    """Shares the table's rows, order, filter and selection. The bar is the CPU load."""

    def __init__(self, table: HostTable) -> None:
        super().__init__()
        self._table = table
        self.setObjectName("tiles")
        self.setAccessibleName("Hosts as tiles")
        self.setFlow(QListView.Flow.LeftToRight)
        self.setWrapping(True)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setUniformItemSizes(True)
        self.setViewportMargins(5, 5, 5, 5)
        self.setSelectionMode(QListView.SelectionMode.ExtendedSelection)
        self.setSelectionBehavior(QListView.SelectionBehavior.SelectRows)
        self._tile = _Tile(table, self)
        self.setItemDelegate(self._tile)
        self.setModel(table.rows)
        self.setSelectionModel(table.selectionModel())
        table.rows.moved.connect(self.viewport().update)

    def resizeEvent(self, event: QResizeEvent) -> None:
        """The tiles widen to fill each line. Qt keeps room for a scroll bar, shown or not."""
        room = self.maximumViewportSize().width() - self.verticalScrollBar().sizeHint().width() - 6
        across = max(room // (self.fontMetrics().horizontalAdvance("0") * 11 + 26), 1)
        if room // across != self._tile.size.width():
            self._tile.size.setWidth(room // across)
            self.scheduleDelayedItemsLayout()
        super().resizeEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self._table.rows.rowCount():
            draw_advice(self, self._table.advice)
