"""The view of every table: sortable, with a choice of columns, steady while its rows change."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

from PySide6.QtCore import QItemSelection, QItemSelectionModel, QPoint, Qt, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QAbstractScrollArea, QApplication, QHeaderView, QMenu, QTableView

from maxrm.gui.kit.table_cells import CachedText, CellDelegate
from maxrm.gui.kit.table_model import Column, Index, TableModel
from maxrm.gui.kit.theme import colours

T = TypeVar("T")
_Flag = QItemSelectionModel.SelectionFlag
_MAX_COPIED = 5000


def draw_advice(area: QAbstractScrollArea, advice: str) -> None:
    """Draw the text that an empty view shows."""
    with QPainter(area.viewport()) as painter:
        painter.setPen(colours()["muted"])
        flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
        painter.drawText(area.viewport().rect().adjusted(16, 0, -16, 0), flags, advice)


class Table(QTableView, Generic[T]):
    """`key` names a row for as long as it lives. `tie` orders rows that sort alike."""

    chosen = Signal()  # the selection or the current row has changed
    opened = Signal(object)

    def __init__(
        self,
        name: str,
        columns: Sequence[Column[T]],
        key: Callable[[T], str],
        advice: str = "",
        tie: Callable[[T], Any] | None = None,
    ) -> None:
        super().__init__()
        self.advice = advice
        self.rows: TableModel[T] = TableModel(columns, key, tie, self)
        self._cells = CellDelegate(self.rows, self)
        self._moving = False
        self._current: str | None = None
        self._top: str | None = None
        self._awaited: str | None = None
        self._marked = 0
        self.setAccessibleName(name)
        self.setModel(self.rows)
        self.setItemDelegate(self._cells)
        self.setShowGrid(False)
        self.setTabKeyNavigation(False)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerItem)
        self._set_headers_up()
        self.rows.moving.connect(self._remember)
        self.rows.moved.connect(self._restore)
        self.activated.connect(lambda index: self.opened.emit(self.rows.at(index.row())))

    def current(self) -> T | None:
        """The row that has the cursor, if it is selected."""
        index = self.currentIndex()
        selected = index.isValid() and self.selectionModel().isSelected(index)
        return self.rows.at(index.row()) if selected else None

    def selected_count(self) -> int:
        return self.rows.marks.count(1)

    def selected(self, most: int | None = None) -> list[T]:
        marks, found, row = self.rows.turned(self.rows.marks), list[T](), -1
        while len(found) != most and (row := marks.find(1, row + 1)) >= 0:
            found.append(self.rows.at(row))
        return found

    def select(self, key: str) -> None:
        """Select the row, now or as soon as it is there."""
        row = self.rows.row_of(key)
        self._awaited = key if row is None else None
        if row is not None:
            index = self.rows.index(row, 0)
            self.selectionModel().setCurrentIndex(index, _Flag.ClearAndSelect | _Flag.Rows)
            self.scrollTo(index)

    def column_menu(self) -> QMenu:
        menu = QMenu(self)
        for number, column in enumerate(self.rows.columns):
            action = menu.addAction(column.title)
            action.setCheckable(True)
            action.setEnabled(number > 0)
            action.triggered.connect(lambda on, number=number: self.setColumnHidden(number, not on))
        sorting = menu.addMenu("Sort by")
        for number, column in enumerate(self.rows.columns):
            sorting.addAction(column.title, partial(self._sort_again, number))

        def tick() -> None:
            for number, action in enumerate(menu.actions()[:-1]):
                action.setChecked(not self.isColumnHidden(number))

        menu.aboutToShow.connect(tick)
        return menu

    def selectionChanged(self, selected: QItemSelection, deselected: QItemSelection) -> None:
        self.viewport().update()
        if self._moving:
            return
        super().selectionChanged(selected, deselected)
        marks, selection = bytearray(self.rows.rowCount()), self.selectionModel().selection()
        for span in map(selection.at, range(selection.count())):
            marks[span.top() : span.bottom() + 1] = b"\1" * span.height()
        self.rows.marks, self._awaited = self.rows.turned(marks), None
        self.chosen.emit()

    def currentChanged(self, current: Index, previous: Index) -> None:
        if not self._moving:
            super().currentChanged(current, previous)
            self.viewport().update()
            self.chosen.emit()

    def keyboardSearch(self, search: str) -> None:
        """Do nothing, because Qt's own search would read every row without a pause."""

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if not event.matches(QKeySequence.StandardKey.Copy):
            super().keyPressEvent(event)
            return
        shown = [c for n, c in enumerate(self.rows.columns) if not self.isColumnHidden(n)]
        lines = ("\t".join(c.text(item) for c in shown) for item in self.selected(_MAX_COPIED))
        QApplication.clipboard().setText("\n".join(lines))

    def resizeEvent(self, event: QResizeEvent) -> None:
        """The chosen row stays in sight when its details open below."""
        top = self.rowViewportPosition(self.currentIndex().row())
        super().resizeEvent(event)
        if self.current() and 0 <= top < event.oldSize().height():
            self.scrollTo(self.currentIndex())

    def paintEvent(self, event: QPaintEvent) -> None:
        self._cells.tones = colours()
        if self._cells.lettering.font != self.font():
            self._cells.lettering = CachedText(self.font())
        self._cells.focused_row = self.currentIndex().row() if self.hasFocus() else -1
        super().paintEvent(event)
        if not self.rows.rowCount() and not self.rows.busy:
            draw_advice(self, self.advice)

    def _set_headers_up(self) -> None:
        header, side, metrics = self.horizontalHeader(), self.verticalHeader(), self.fontMetrics()
        side.hide()
        side.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        side.setDefaultSectionSize(metrics.height() + 11)
        # A header that knows the selection asks of every row whether it is selected.
        for each in (header, side):
            each.setSelectionModel(QItemSelectionModel(self.rows, self))
        header.setStretchLastSection(True)
        header.setSectionsMovable(True)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        header.customContextMenuRequested.connect(self._offer_columns)
        self.setSortingEnabled(True)
        for number, column in enumerate(self.rows.columns):
            digits = metrics.horizontalAdvance("0") * column.width
            self.setColumnWidth(
                number, max(digits, metrics.horizontalAdvance(column.title) + 4) + 18
            )
            self.setColumnHidden(number, column.hidden)

    def _offer_columns(self, at: QPoint) -> None:
        menu = self.column_menu()
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.popup(self.horizontalHeader().mapToGlobal(at))

    def _sort_again(self, number: int) -> None:
        header, up = self.horizontalHeader(), Qt.SortOrder.AscendingOrder
        turn = (header.sortIndicatorSection(), header.sortIndicatorOrder()) == (number, up)
        self.sortByColumn(number, Qt.SortOrder.DescendingOrder if turn else up)

    def _key_at(self, row: int) -> str | None:
        return self.rows.key(self.rows.at(row)) if 0 <= row < self.rows.rowCount() else None

    def _remember(self) -> None:
        top = self.verticalScrollBar().value()
        self._moving, self._marked = True, self.selected_count()
        self._current = self._key_at(self.currentIndex().row())
        self._top = self._key_at(top) if top and not self.rows.rebuilding else None

    def _restore(self) -> None:
        rows, model, selection = self.rows, self.selectionModel(), QItemSelection()
        last = rows.columnCount() - 1
        for run in re.finditer(b"\1+", rows.turned(rows.marks)) if self._marked else ():
            selection.select(rows.index(run.start(), 0), rows.index(run.end() - 1, last))
        if selection != model.selection():
            model.select(selection, _Flag.ClearAndSelect)
        row = rows.row_of(self._current or "")
        if row is None:
            model.clearCurrentIndex()
        elif row != self.currentIndex().row():
            model.setCurrentIndex(rows.index(row, 0), _Flag.NoUpdate)
        if top := rows.row_of(self._top or ""):
            self.verticalScrollBar().setValue(top)
        self._moving = False
        self.viewport().update()
        if self._awaited:
            self.select(self._awaited)
        elif self._marked != self.selected_count():
            # A row that goes in a take-over, or with a filter, may come back.
            self._awaited = self._current if row is None else None
            self.chosen.emit()
