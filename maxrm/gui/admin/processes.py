"""The dialog that lists a host's processes and ends one."""

import shlex
from functools import partial
from operator import attrgetter

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QWidget

from maxrm.client import HostProcess, Killed, MaxrmError
from maxrm.gui.kit.controls import button, column, confirm, row
from maxrm.gui.kit.list_view import action, button_for, search_box
from maxrm.gui.kit.overlays import notice_over
from maxrm.gui.kit.table import Table
from maxrm.gui.kit.table_model import Column
from maxrm.gui.kit.workers import LatestCall
from maxrm.gui.link import PoolLink
from maxrm.model.units import format_size

_COLUMNS: list[Column[HostProcess]] = [
    Column("Pid", lambda each: str(each.pid), 7, attrgetter("pid"), right=True),
    Column("User", attrgetter("user"), 8),
    Column("Job", lambda each: each.job or "", 6),
    Column("CPU", lambda e: f"{e.cpu_percent:.0f}%", 5, attrgetter("cpu_percent"), right=True),
    Column("Memory", lambda e: format_size(e.memory_mib), 6, attrgetter("memory_mib"), right=True),
    Column("State", attrgetter("state"), 8),
    Column("Command", lambda each: shlex.join(each.command[:100])),
]


class ProcessesDialog(QDialog):
    """It lists only on request, because each listing is an SSH login and is audited."""

    def __init__(self, link: PoolLink, parent: QWidget, host: str) -> None:
        super().__init__(parent)
        self._link, self._host, self.notice = link, host, notice_over(self)
        self.setWindowTitle(f"Processes on {host}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.table: Table[HostProcess] = Table(
            "Processes",
            _COLUMNS,
            lambda each: str(each.pid),
            f"Logging in to {host}…",
            lambda each: -each.cpu_percent,
        )
        self.table.setSelectionMode(Table.SelectionMode.SingleSelection)
        self.search = search_box(self, "Search processes")
        ends = (
            action(self.table, "End it", partial(self._kill, 15), "Del"),
            action(self.table, "Kill it", partial(self._kill, 9), "Shift+Del"),
        )
        self._asking = LatestCall(link.workers, self, self._take, self._failed)
        bar = row(self.search, button("Refresh", self._refresh), None, *map(button_for, ends))
        close = row(None, button("Close", self.reject))
        self.setLayout(column(bar, (self.table, 1), close, gap=10, margin=14))
        self.resize(860, 500)
        self.search.textChanged.connect(self._filter)
        self.table.chosen.connect(self._enable)
        self._enable()
        self._refresh()

    def _enable(self) -> None:
        for each in self.table.actions():
            each.setEnabled(self.table.current() is not None)

    def _filter(self, text: str) -> None:
        wanted = text.lower()
        self.table.rows.keep(lambda p: wanted in f"{p.pid} {p.user} {' '.join(p.command)}".lower())

    def _refresh(self) -> None:
        self._asking.ask(lambda: self._link.client().admin.processes(self._host))

    def _take(self, processes: list[HostProcess]) -> None:
        self.table.advice = "No process matches. Clear the search."
        self.table.rows.replace(processes)

    def _failed(self, error: MaxrmError) -> None:
        self.table.advice = "Press Refresh to try again."
        self.notice.display(error)

    def _kill(self, signal: int) -> None:
        if (process := self.table.current()) is None:
            return
        verb = "Kill" if signal == 9 else "End"
        question = f"{verb} process {process.pid} of {process.user} on {self._host}?"
        job = f"\nIt is part of job {process.job}, which may end with it." if process.job else ""
        if confirm(self, question, shlex.join(process.command)[:300] + job, f"{verb} it"):
            kill = partial(_kill, self._link, self._host, process, signal)
            self._link.workers.call(self, kill, self._killed, self.notice.display)

    def _killed(self, killed: Killed) -> None:
        done = (
            f"Job {killed.job} is cancelled."
            if killed.job
            else f"Process {killed.pid} was signalled."
        )
        self.notice.display(done, "good")
        self._refresh()


def _kill(link: PoolLink, host: str, process: HostProcess, signal: int) -> Killed:
    admin = link.client().admin
    return admin.kill(host, process.pid, signal=signal, started_at=process.started_at)[0]
