"""Shows the rows of the host table as tiles."""

from PySide6.QtCore import QRect, QRectF, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QPen, QPixmap, QResizeEvent
from PySide6.QtWidgets import QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from maxrm.gui.hosts.table import STATE_NAMES, HostTable
from maxrm.gui.kit import icons, wording
from maxrm.gui.kit.table import draw_advice
from maxrm.gui.kit.table_cells import CachedText, draw_bar, draw_text
from maxrm.gui.kit.table_model import Index
from maxrm.gui.kit.theme import colours, scaled, tint

_SELECTED = QStyle.StateFlag.State_Selected


class _Tile(QStyledItemDelegate):
    def __init__(self, table: HostTable, view: QListView) -> None:
        super().__init__(view)
        self._rows, self.tones = table.rows, colours()
        self.backgrounds: dict[
            tuple[tuple[str, str], str, bool], QPixmap
        ] = {}  # kept for one repaint
        self._line = view.fontMetrics().height()
        self.size = QSize(1, 2 * self._line + 26)
        self._names = CachedText(scaled(view.font(), 1, bold=True))
        self._small = scaled(view.font(), 0.92)

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return self.size

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        host, box, tones = self._rows.at(index.row()), option.rect, self.tones
        working = host.state == "available" and host.jobs > 0
        look = icons.look_of("running" if working else host.state)
        state = wording.counted(host.jobs, "job") if working else STATE_NAMES[host.state]
        key = (look, state, bool(option.state & _SELECTED))
        if key not in self.backgrounds:
            self.backgrounds[key] = self._background(*key, painter.device().devicePixelRatioF())
        painter.drawPixmap(box.topLeft(), self.backgrounds[key])
        line = self._first_line().translated(box.topLeft())
        painter.setPen(tones["text"])
        painter.setFont(self._names.font)
        self._names.draw(painter, line, host.name)
        if host.cpu_percent is not None:
            bar = QRectF(line.left(), line.bottom() + self._line + 6, line.width(), 3)
            draw_bar(painter, bar, [(host.cpu_percent / 100, look[1])], tones)

    def _first_line(self) -> QRect:
        return QRect(11, 7, self.size.width() - 22, self._line)

    def _background(
        self, look: tuple[str, str], state: str, selected: bool, ratio: float
    ) -> QPixmap:
        """Draw a tile without its name and load, so that many tiles can share the picture."""
        (drawing, tone), tones, face = look, self.tones, QPixmap(self.size * ratio)
        face.setDevicePixelRatio(ratio)
        face.fill(tones["base"])
        line = self._first_line().translated(0, self._line + 1)
        with QPainter(face) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(tones["text"], 2) if selected else QPen(Qt.PenStyle.NoPen))
            painter.setBrush(tint(tone, 0.18))
            painter.drawRoundedRect(3, 3, self.size.width() - 6, self.size.height() - 6, 6, 6)
            icons.draw(painter, drawing, tones[tone], QRectF(11, line.center().y() - 5, 11, 11))
            painter.setPen(tones["text"])
            painter.setFont(self._small)
            draw_text(painter, line.adjusted(15, 0, 0, 0), state)
        return face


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
        self.setLayoutMode(QListView.LayoutMode.Batched)
        self.setBatchSize(1000)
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
        self._tile.tones, self._tile.backgrounds = colours(), {}
        super().paintEvent(event)
        if not self._table.rows.rowCount():
            draw_advice(self, self._table.advice)
