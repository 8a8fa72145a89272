from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import Qt

from maxrm.gui.kit.table import Table
from maxrm.gui.kit.table_model import Column
from tests.gui.driving import cells, until

COLUMNS = [Column("Key", lambda row: row[0]), Column("Size", str, value=lambda row: row[1])]
ROWS = st.lists(st.tuples(st.sampled_from("abcdefgh"), st.none() | st.integers(0, 5)), max_size=6)
STEPS = st.one_of(
    st.tuples(st.sampled_from(["put", "replace"]), ROWS),
    st.tuples(st.just("sort"), st.booleans()),
    st.tuples(st.just("keep"), st.integers(0, 5)),
    st.tuples(st.just("select"), st.sampled_from("abcdefgh")),
)


def _table():
    return Table("Rows", COLUMNS, lambda row: row[0])


@given(st.lists(STEPS, max_size=12))
def test_rows_and_the_selection_match_a_plain_list(qapp, steps):
    table, items, down, unwanted, chosen = _table(), {}, False, -1, None
    table.sortByColumn(1, Qt.SortOrder.AscendingOrder)
    for step, value in steps:
        if step in ("put", "replace"):
            items = (items if step == "put" else {}) | {row[0]: row for row in value}
            getattr(table.rows, step)(value)
        elif step == "sort":
            down = value
            table.sortByColumn(1, Qt.SortOrder(int(down)))
        elif step == "keep":
            unwanted = value
            table.rows.keep(lambda row, unwanted=unwanted: row[1] != unwanted)
        elif table.rows.row_of(value) is not None:
            chosen = value
            table.select(value)
        while table.rows.busy:
            qapp.processEvents()
        kept = sorted((row for row in items.values() if row[1] != unwanted), reverse=down)
        known = sorted(
            (row for row in kept if row[1] is not None), key=lambda r: r[1], reverse=down
        )
        keys = [row[0] for row in known + [row for row in kept if row[1] is None]]
        assert cells(table, "Key") == keys
        selected = [keys[index.row()] for index in table.selectionModel().selectedRows()]
        assert selected == [row[0] for row in table.selected()]
        assert selected in ([], [chosen])
        if step in ("sort", "select") and selected:
            assert table.current()[0] == chosen


def test_a_large_table_is_replaced_even_while_it_is_being_sorted(qapp):
    table = _table()
    table.rows.put((f"{number:05}", number) for number in range(20_000))
    until(lambda: not table.rows.busy)
    table.select("19999")
    table.rows.replace((f"{number:05}", -number) for number in range(10_000, 30_000))
    qapp.processEvents()
    table.sortByColumn(1, Qt.SortOrder.AscendingOrder)
    table.rows.put([("00000", 1)])
    until(lambda: not table.rows.busy)
    shown = [table.rows.at(row)[1] for row in range(table.rows.rowCount())]
    assert shown == [*range(-29_999, -9_999), 1]
    assert (len(table.rows.items), table.current()) == (20_001, ("19999", -19_999))


def test_new_rows_move_neither_the_view_nor_a_large_selection(qtbot):
    table = _table()
    qtbot.addWidget(table)
    table.show()
    table.rows.put((f"m{number:05}", number) for number in range(5000))
    until(lambda: not table.rows.busy)
    until(lambda: table.verticalScrollBar().maximum() > 4000)  # Qt sets its range later
    table.selectAll()
    table.verticalScrollBar().setValue(100)
    table.rows.put([("a", 1), ("m02000x", 1), ("z", 1)])
    until(lambda: not table.rows.busy)
    assert table.rows.at(table.verticalScrollBar().value())[0] == "m00100"
    assert [row[1] for row in table.selected()] == list(range(5000))
    assert table.selectionModel().selection().count() == 2
