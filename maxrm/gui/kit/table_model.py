"""A sorted and filtered table model that never holds the UI thread for long.

Qt's proxy model would call Python for every comparison, and a sorting thread would starve the
painting of the interpreter's lock. So the work is done here, a few milliseconds at a time.
"""

import heapq
import time
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, TypeVar

from PySide6.QtCore import (
    QAbstractTableModel,
    QModelIndex,
    QObject,
    QPersistentModelIndex,
    Qt,
    QTimer,
    Signal,
)

from maxrm.gui.kit import wording

T = TypeVar("T")
Index = QModelIndex | QPersistentModelIndex
Entry = tuple[bool, Any, Any, str]  # lacks a value, the value, the tie-break, and the row's key
Shares = Sequence[tuple[float, str]]  # the parts of a bar, each with its tone

ROOT = QModelIndex()
LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_SLICE_S = 0.008
_CHUNK = 1000


@dataclass(frozen=True)
class Column(Generic[T]):
    title: str
    text: Callable[[T], str]
    width: int = 10  # in digits
    value: Callable[[T], Any] | None = None  # to sort by, if not the text; None is unknown
    right: bool = False
    hidden: bool = False
    state: Callable[[T], str] | None = None  # gives the cell that state's drawing and tone
    bar: Callable[[T], Shares] | None = None


class TableModel(QAbstractTableModel, Generic[T]):
    """Rows keep their Qt index while their contents move; `marks` moves the selection with them."""

    moving = Signal()
    moved = Signal()
    refreshed = Signal()

    def __init__(
        self,
        columns: Sequence[Column[T]],
        key: Callable[[T], str],
        tie: Callable[[T], Any] | None,
        parent: QObject,
    ) -> None:
        super().__init__(parent)
        self.columns, self.key, self._tie = columns, key, tie or key
        self.items: dict[str, T] = {}
        self.marks = bytearray()  # one for each entry, set if it is selected
        self._entries: list[Entry] = []  # always ascending
        self._entry_of: dict[str, Entry] = {}
        self._count, self._descending = 0, False
        self._order: tuple[int, bool] = (-1, False)
        self._keep: Callable[[T], bool] = lambda item: True
        self._pending: dict[str, T | None] = {}
        self._gone: set[str] = set()  # in `items` only until the next order is ready
        self._rebuilding: Iterator[None] | None = None
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._work)

    @property
    def busy(self) -> bool:
        return self._timer.isActive()

    @property
    def rebuilding(self) -> bool:
        return self._rebuilding is not None

    def put(self, items: Iterable[T]) -> None:
        self._pending.update((self.key(item), item) for item in items)
        self._timer.start()

    def remove(self, keys: Iterable[str]) -> None:
        self._pending.update(dict.fromkeys(keys))
        self._timer.start()

    def replace(self, items: Iterable[T]) -> None:
        self._pending = dict.fromkeys(self.items)
        self.put(items)

    def keep(self, wanted: Callable[[T], bool]) -> None:
        self._keep = wanted
        self._start_again()

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._order = (column, order == Qt.SortOrder.DescendingOrder)
        self._start_again()

    def at(self, row: int) -> T:
        return self.items[self._entries[~row if self._descending else row][3]]

    def row_of(self, key: str) -> int | None:
        if (entry := self._entry_of.get(key)) is None:
            return None
        place = bisect_left(self._entries, entry)
        return len(self._entries) - 1 - place if self._descending else place

    def turned(self, marks: bytearray) -> bytearray:
        """Convert marks from the order of the entries to that of the rows, or back."""
        return marks[::-1] if self._descending else marks

    def rowCount(self, parent: Index = ROOT) -> int:
        return 0 if parent.isValid() else self._count

    def columnCount(self, parent: Index = ROOT) -> int:
        return 0 if parent.isValid() else len(self.columns)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        shown = role == Qt.ItemDataRole.DisplayRole
        if not (shown or role == Qt.ItemDataRole.ToolTipRole):
            return None
        if not 0 <= index.row() < len(self._entries):
            return None
        text = self.columns[index.column()].text(self.at(index.row()))
        return wording.one_line(text) if shown else wording.tip(text)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> object:
        if orientation != Qt.Orientation.Horizontal:
            return None
        if role == Qt.ItemDataRole.TextAlignmentRole:
            return RIGHT if self.columns[section].right else LEFT
        return self.columns[section].title if role == Qt.ItemDataRole.DisplayRole else None

    def _start_again(self) -> None:
        self._rebuilding = self._rebuild()
        self._timer.start()

    def _entry_maker(self) -> Callable[[str, T], Entry]:
        (number, descending), tie = self._order, self._tie
        if number < 0:
            return lambda key, item: (False, 0, tie(item), key)
        column = self.columns[number]
        value_of = column.value or (lambda item: column.text(item).lower() or None)

        def entry(key: str, item: T) -> Entry:
            value = value_of(item)
            # Unknown values come last, whichever way the column is sorted.
            return ((value is None) != descending, 0 if value is None else value, tie(item), key)

        return entry

    def _work(self) -> None:
        until = time.perf_counter() + _SLICE_S
        many = len(self._pending) > max(_CHUNK, len(self.items) // 5)
        if many and not self._rebuilding:
            self._rebuilding = self._rebuild()
        if self._rebuilding:
            for _ in self._rebuilding:
                if time.perf_counter() > until:
                    return
            self._rebuilding = None
        elif self._pending:
            self._update(until)
        if not self._pending:
            self._timer.stop()
            self.refreshed.emit()

    def _absorb(self) -> Iterator[None]:
        for count in range(len(self._pending)):
            if not self._pending:
                return
            key, item = self._pending.popitem()
            if item is None:
                self._gone.add(key)
            else:
                self.items[key] = item
                self._gone.discard(key)
            if count % _CHUNK == 0:
                yield

    def _rebuild(self) -> Iterator[None]:
        yield from self._absorb()
        entry, keep, gone, runs = self._entry_maker(), self._keep, self._gone, []
        pairs = iter(self.items.items())
        while chunk := list(islice(pairs, _CHUNK)):
            runs.append(sorted(entry(k, item) for k, item in chunk if k not in gone and keep(item)))
            yield
        entries: list[Entry] = []
        entry_of: dict[str, Entry] = {}
        merged = heapq.merge(*runs)
        while part := list(islice(merged, _CHUNK)):
            entries += part
            entry_of.update((each[3], each) for each in part)
            yield
        runs.clear()
        self.moving.emit()
        marks = bytearray(len(entries))
        if self.marks.count(1) <= _CHUNK:
            place = -1
            while (place := self.marks.find(1, place + 1)) >= 0:
                if kept := entry_of.get(self._entries[place][3]):
                    marks[bisect_left(entries, kept)] = 1
        old, old_by_key = self._entries, self._entry_of
        self._entries, self._entry_of, self.marks = entries, entry_of, marks
        self._descending = self._order[1]
        self._announce()
        while old:  # even freeing them takes too long for one go
            for each in old[-_CHUNK:]:
                del old_by_key[each[3]]
            del old[-_CHUNK:]
            yield
        while gone:
            self.items.pop(gone.pop(), None)
            if len(gone) % _CHUNK == 0:
                yield

    def _update(self, until: float) -> None:
        entry, entries = self._entry_maker(), self._entries
        self.moving.emit()
        while self._pending and time.perf_counter() < until:
            key, item = self._pending.popitem()
            if item is None:
                self.items.pop(key, None)
            else:
                self.items[key] = item
            new = entry(key, item) if item is not None and self._keep(item) else None
            old, mark = self._entry_of.get(key), 0
            if old == new:
                continue
            if old:
                place = bisect_left(entries, old)
                mark = self.marks.pop(place)
                del entries[place], self._entry_of[key]
            if new:
                place = bisect_left(entries, new)
                entries.insert(place, new)
                self.marks.insert(place, mark)
                self._entry_of[key] = new
        self._announce()

    def _announce(self) -> None:
        count = len(self._entries)
        if count > self._count:
            self.beginInsertRows(ROOT, self._count, count - 1)
            self._count = count
            self.endInsertRows()
        elif count < self._count:
            self.beginRemoveRows(ROOT, count, self._count - 1)
            self._count = count
            self.endRemoveRows()
        self.moved.emit()
