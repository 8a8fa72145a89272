"""Paints a table's cells: plain text, a state, or a bar."""

from typing import Any

from PySide6.QtCore import QRect, QRectF, Qt
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from maxrm.gui.kit import icons, words
from maxrm.gui.kit.rows import LEFT, RIGHT, Index, Rows, Shares
from maxrm.gui.kit.theme import colours, faded

_SELECTED = QStyle.StateFlag.State_Selected
_ELIDE = Qt.TextElideMode.ElideRight


def draw_bar(painter: QPainter, box: QRectF, shares: Shares, tones: dict[str, QColor]) -> None:
    painter.fillRect(box, faded(tones["muted"], 0.2))
    left = box.left()
    for share, tone in shares:
        width = min(max(share, 0) * box.width(), box.right() - left)
        painter.fillRect(QRectF(left, box.top(), width, box.height()), tones[tone])
        left += width


def draw_text(painter: QPainter, box: QRect, text: str, align: Qt.AlignmentFlag = LEFT) -> None:
    text = painter.fontMetrics().elidedText(words.one_line(text), _ELIDE, box.width())
    painter.drawText(box, align, text)


class Cells(QStyledItemDelegate):
    """One call of Python a cell, where Qt's own delegate would make one for each of seven roles."""

    def __init__(self, rows: Rows[Any], view: QTableView) -> None:
        super().__init__(view)
        self._rows = rows
        self.tones = colours()
        self.focused_row = -1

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
            icons.draw(painter, drawing, colour, QRectF(box.left(), box.center().y() - 6, 13, 13))
            box.adjust(19, 0, 0, 0)
        elif column.bar and (shares := column.bar(item)):
            width = max(box.width() * 9 // 20, box.width() - 120)
            draw_bar(painter, QRectF(box.left(), box.center().y() - 2, width, 6), shares, tones)
            box.adjust(width + 6, 0, 0, 0)
        painter.setPen(colour)
        draw_text(painter, box, text, RIGHT if column.right else LEFT)
