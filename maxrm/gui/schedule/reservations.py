"""Reservations, as a timeline and as a list."""

from datetime import datetime
from functools import partial
from operator import attrgetter

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from maxrm.client import Cron, Reservation
from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import (
    SegmentedButtons,
    Text,
    button,
    column,
    confirm,
    every,
    row,
)
from maxrm.gui.kit.list_view import action, button_for, split
from maxrm.gui.kit.overlays import notice_over
from maxrm.gui.kit.table import Table
from maxrm.gui.kit.table_model import Column
from maxrm.gui.kit.workers import LatestCall
from maxrm.gui.link import PoolLink
from maxrm.gui.schedule.reserve_dialog import ReserveDialog
from maxrm.gui.schedule.timeline import DraggedRange, ReservationTimeline, ReservationWindow
from maxrm.model.units import natural_order

_MAX_WINDOWS = 200


def _kind(each: Reservation) -> str:
    if each.maintenance:
        return "Maintenance" + (", repeats" if each.repeat else "")
    return "Shared" if each.shared else "Exclusive"


_COLUMNS: list[Column[Reservation]] = [
    Column("Name", attrgetter("name"), 12),
    Column("User", attrgetter("user"), 7),
    Column("Kind", _kind, 18),
    Column("From", lambda each: wording.moment(each.start_at), 15, attrgetter("start_at")),
    Column("Until", lambda each: wording.moment(each.end_at), 15, attrgetter("end_at")),
    Column("Hosts", lambda each: wording.few(each.hosts, 2), 22, lambda each: len(each.hosts)),
    Column("Reason", attrgetter("reason")),
]


def _bookings(link: PoolLink, after: float) -> list[ReservationWindow]:
    """Each reservation's next window, and for those that repeat, the ones from `after` on."""
    found = []
    for each in link.client().reservations.all():
        length_s, starts, hosts = (
            each.end_at - each.start_at,
            [each.start_at],
            frozenset(each.hosts),
        )
        if each.repeat:
            since = max(each.start_at, after - length_s)
            starts += Cron.next_runs(each.repeat, zone=each.zone, after=since, count=_MAX_WINDOWS)
        found += [ReservationWindow(each, hosts, start, start + length_s) for start in starts]
    return found


class ReservationsTab(QWidget):
    def __init__(self, link: PoolLink) -> None:
        super().__init__()
        self._link, self.notice, self.board = link, notice_over(self), ReservationTimeline()
        advice = "No host is reserved. Drag across the timeline to reserve some."
        self.table: Table[Reservation] = Table(
            "Reservations", _COLUMNS, attrgetter("name"), advice, attrgetter("start_at")
        )
        self._remove = action(self.table, "Remove", self._remove_selected, "Del")
        self.add = button("Reserve…", self._open_dialog, primary=True)
        self.span = SegmentedButtons(
            "Length of the timeline", {"1": "Day", "3": "3 days", "7": "Week"}
        )
        self._asking = LatestCall(link.workers, self, self._take, self.notice.display)
        steps = [
            button(t, partial(self._move, n))
            for t, n in (("Earlier", -1), ("Now", 0), ("Later", 1))
        ]
        hint = Text("  or drag across hosts and hours", "muted")
        bar = row(self.add, (hint, 1), button_for(self._remove), *steps, self.span)
        splitter = split("reservations", self.board, self.table)
        splitter.setSizes([3000, 1100])
        self.setLayout(column(bar, (splitter, 1), gap=10))
        self.board.dragged.connect(self._open_dialog)
        self.board.picked.connect(self.table.select)
        self.table.chosen.connect(self._show_chosen)
        self.span.changed.connect(partial(self._move, 0))
        link.problem_changed.connect(self.refresh)
        every(5, self, self._asking.when_idle(self.refresh))
        self._move(0)
        self._show_chosen()

    def refresh(self) -> None:
        if self.isVisible() and not self._link.problem:
            if self._link.hosts.keys() != set(self.board.hosts):
                self.board.show_hosts(sorted(self._link.hosts, key=natural_order))
            self._asking.ask(partial(_bookings, self._link, self.board.start))

    def showEvent(self, event: QShowEvent) -> None:
        self.notice.display()
        self.refresh()

    def _move(self, steps: int) -> None:
        board = self.board
        board.span_s = 86_400.0 * int(self.span.value())
        this_hour = datetime.now().replace(minute=0, second=0, microsecond=0).timestamp()
        board.start = max(board.start + steps * board.span_s / 2, this_hour) if steps else this_hour
        board.viewport().update()
        self.refresh()

    def _take(self, bookings: list[ReservationWindow]) -> None:
        self.board.bookings = bookings
        self.board.viewport().update()
        self.table.rows.replace(booking.reservation for booking in bookings)

    def _show_chosen(self) -> None:
        chosen = self.table.current()
        self._remove.setEnabled(self.table.selected_count() > 0)
        self.board.highlighted = chosen.name if chosen else None
        self.board.viewport().update()

    def _open_dialog(self, slot: DraggedRange | None = None) -> None:
        dialog = ReserveDialog(self._link, self, slot)
        dialog.accepted.connect(self.refresh)
        dialog.open()

    def _remove_selected(self) -> None:
        names = [each.name for each in self.table.selected()]
        consequence = "Jobs that were to run there join the ordinary queue."
        if names and confirm(self, f"Give up {wording.few(names)}?", consequence, "Remove"):
            self.notice.display()
            self._link.call(
                self,
                lambda c: c.reservations.remove(*names),
                lambda _: self.refresh(),
                self.notice.display,
            )
