"""Paints a table's cells: plain text, a state, or a bar."""

from functools import lru_cache
from typing import Any

from PySide6.QtCore import QRect, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetrics, QPainter, QStaticText
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from maxrm.gui.kit import icons, wording
from maxrm.gui.kit.table_model import LEFT, Index, Shares, TableModel
from maxrm.gui.kit.theme import colours, faded

_SELECTED = QStyle.StateFlag.State_Selected
_ELIDE = Qt.TextElideMode.ElideRight
_TEXTS_KEPT, _LONGEST_TEXT = 3000, 400


def draw_bar(painter: QPainter, box: QRectF, shares: Shares, tones: dict[str, QColor]) -> None:
    painter.fillRect(box, faded(tones["muted"], 0.2))
    left = box.left()
    for share, tone in shares:
        width = min(max(share, 0) * box.width(), box.right() - left)
        painter.fillRect(QRectF(left, box.top(), width, box.height()), tones[tone])
        left += width


def draw_text(painter: QPainter, box: QRect, text: str, align: Qt.AlignmentFlag = LEFT) -> None:
    text = painter.fontMetrics().elidedText(wording.one_line(text), _ELIDE, box.width())
    painter.drawText(box, align, text)


class CachedText:
    """Like `draw_text`, but it caches the layout of recent texts, which is most of the cost.

    The painter must have this font.
    """

    def __init__(self, font: QFont) -> None:
        self.font, self._metrics = font, QFontMetrics(font)
        self._height = self._metrics.height()
        self._laid_out = lru_cache(_TEXTS_KEPT)(self._lay_out)

    def draw(self, painter: QPainter, box: QRect, text: str, right: bool = False) -> None:
        laid_out, spare = self._laid_out(text[:_LONGEST_TEXT], box.width())
        top = box.top() + (box.height() - self._height) // 2
        painter.drawStaticText(box.left() + spare * right, top, laid_out)

    def _lay_out(self, text: str, width: int) -> tuple[QStaticText, int]:
        text = wording.one_line(text, _LONGEST_TEXT)
        if (needed := self._metrics.horizontalAdvance(text)) > width:
            text = self._metrics.elidedText(text, _ELIDE, width)
            needed = self._metrics.horizontalAdvance(text)
        laid_out = QStaticText(text)
        laid_out.setTextFormat(Qt.TextFormat.PlainText)
        return laid_out, width - needed


class CellDelegate(QStyledItemDelegate):
    """Paints a cell in one call of Python, where Qt's own delegate would make seven."""

    def __init__(self, rows: TableModel[Any], view: QTableView) -> None:
        super().__init__(view)
        self._rows = rows
        self.tones = colours()
        self.focused_row = -1
        self.lettering = CachedText(view.font())

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        row, tones, cell = index.row(), self.tones, option.rect
        column, item = self._rows.columns[index.column()], self._rows.at(row)
        if option.state & _SELECTED:
            painter.fillRect(cell, tones["chosen"])
        elif row % 2:
            painter.fillRect(cell, tones["stripe"])
        if row == self.focused_row:
            for y in (cell.top(), cell.bottom()):
                painter.fillRect(cell.left(), y, cell.width(), 1, tones["accent"])
        box, colour, text = cell.adjusted(8, 0, -8, 0), tones["text"], column.text(item)
        if not text:
            return
        if column.state:
            drawing, tone = icons.look_of(column.state(item))
            colour = tones[tone]
            icons.stamp(painter, drawing, colour, box.left(), box.center().y() - 6, 13)
            box.adjust(19, 0, 0, 0)
        elif column.bar and (shares := column.bar(item)):
            width = max(box.width() * 9 // 20, box.width() - 120)
            draw_bar(painter, QRectF(box.left(), box.center().y() - 2, width, 6), shares, tones)
            box.adjust(width + 6, 0, 0, 0)
        painter.setPen(colour)
        self.lettering.draw(painter, box, text, column.right)
