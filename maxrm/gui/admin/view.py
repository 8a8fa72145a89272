"""The Admin view."""

from operator import attrgetter

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from maxrm.client import AdminAct, MaxrmError
from maxrm.gui.admin.health import HealthTab
from maxrm.gui.admin.overview import OverviewTab
from maxrm.gui.admin.pool_editor import PoolEditorTab
from maxrm.gui.admin.statistics import StatisticsTab
from maxrm.gui.admin.usage import UsageTab
from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import column, tabs
from maxrm.gui.kit.table import Table
from maxrm.gui.kit.table_model import Column
from maxrm.gui.kit.workers import LatestCall
from maxrm.gui.link import PoolLink

_ACTS: list[Column[AdminAct]] = [
    Column("When", lambda act: wording.moment(act.done_at), 15, attrgetter("done_at")),
    Column("Who", attrgetter("user")),
    Column("Did", attrgetter("action"), 14),
    Column("To", attrgetter("target"), 18),
    Column("Detail", attrgetter("detail")),
]


class AuditTable(Table[AdminAct]):
    def __init__(self, link: PoolLink) -> None:
        super().__init__("Audit log", _ACTS, repr, tie=lambda act: -act.done_at)
        self._link, self._asking = link, LatestCall(link.workers, self, self._take, self._failed)

    def showEvent(self, event: QShowEvent) -> None:
        self._asking.ask(lambda: self._link.client().admin.audit())

    def _take(self, acts: list[AdminAct]) -> None:
        self.advice = "No admin has done anything yet. What they do to hosts is listed here."
        self.rows.replace(acts)

    def _failed(self, error: MaxrmError) -> None:
        self.advice = wording.sentence(f"{error}.")
        self.viewport().update()


class AdminView(QWidget):
    def __init__(self, link: PoolLink) -> None:
        super().__init__()
        self.statistics, self.usage = StatisticsTab(link), UsageTab(link)
        self.health, self.audit = HealthTab(link), AuditTable(link)
        self.overview, self.pool_editor = OverviewTab(link), PoolEditorTab(link)
        pages = {
            "Overview": self.overview,
            "Statistics": self.statistics,
            "Usage and cost": self.usage,
            "Health": self.health,
            "Hosts and rules": self.pool_editor,
            "Audit log": self.audit,
        }
        self.tabs = tabs("Admin", pages)
        self.setLayout(column(self.tabs))
