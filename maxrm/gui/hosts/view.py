"""The Hosts view."""

from collections import Counter

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QStackedWidget, QWidget

from maxrm.client import HostInfo
from maxrm.gui import terminals
from maxrm.gui.hosts.detail import HostDetail
from maxrm.gui.hosts.table import STATE_NAMES, HostTable
from maxrm.gui.hosts.tiles import HostTiles
from maxrm.gui.kit.controls import SegmentedButtons, Text, chooser, column, every, row
from maxrm.gui.kit.list_view import action, button_for, menu_button, search_box, split
from maxrm.gui.kit.overlays import notice_over
from maxrm.gui.link import PoolLink
from maxrm.gui.submit.draft import plan_of


class HostsView(QWidget):
    job_wanted = Signal(str)
    pin_wanted = Signal(str)

    def __init__(self, link: PoolLink) -> None:
        super().__init__()
        self._link = link
        self.table, self.notice = HostTable(link), notice_over(self)
        self.tiles = HostTiles(self.table)
        self.search = search_box(self, "Search hosts")
        self.state = chooser("State", {"All states": None} | {v: k for k, v in STATE_NAMES.items()})
        self.shape = SegmentedButtons("Show as", {"table": "Table", "tiles": "Tiles"})
        self._summary, self._lists = Text(tone="muted"), QStackedWidget()
        self._lists.addWidget(self.table)
        self._lists.addWidget(self.tiles)
        self.terminal = action(self.table, "Open terminal", self._open_terminal, "Ctrl+T")
        pin = action(self.table, "Submit a job here", self._pin)
        self.tiles.addActions(self.table.actions())
        self.tiles.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.detail = HostDetail(link, button_for(pin), button_for(self.terminal))
        columns = menu_button("Columns", self.table.column_menu())
        bar = row(self.search, self.state, (self._summary, 1), self.shape, columns)
        self.setLayout(column(bar, (split("hosts", self._lists, self.detail), 1), gap=10))
        self.detail.hide()
        self.detail.job_wanted.connect(self.job_wanted)
        self.search.textChanged.connect(self._filter)
        self.state.currentIndexChanged.connect(self._filter)
        self.shape.changed.connect(self._reshape)
        self.table.chosen.connect(self._show_chosen)
        self.table.rows.refreshed.connect(self._show_chosen)
        every(1, self, self._count)

    def showEvent(self, event: QShowEvent) -> None:
        self._count()
        self._show_chosen()

    def _filter(self) -> None:
        self.table.filter(self.search.text(), self.state.currentData())

    def _reshape(self) -> None:
        shown = self.tiles if self.shape.value() == "tiles" else self.table
        self._lists.setCurrentWidget(shown)

    def _count(self) -> None:
        hosts = self._link.hosts.values()
        states = Counter(host.state for host in hosts)
        used, cpus = sum(h.cpus_in_use for h in hosts), sum(h.cpus or 0 for h in hosts)
        self._summary.display(
            f"  {states['available']:,} of {len(hosts):,} available · "
            f"{used:,} of {cpus:,} CPUs run jobs"
        )

    def _show_chosen(self) -> None:
        host: HostInfo | None = self.table.current()
        for each in self.table.actions():
            each.setEnabled(host is not None)
        self.detail.setVisible(host is not None)
        if host and self.isVisible():
            self.detail.update_from(host)

    def _open_terminal(self) -> None:
        if host := self.table.current():
            self.notice.display()
            shell = plan_of({"mode": "terminal", "host": host.name}).words[1:]
            terminals.in_terminal(self._link, self, shell, self.notice.display)

    def _pin(self) -> None:
        if host := self.table.current():
            self.pin_wanted.emit(host.name)
