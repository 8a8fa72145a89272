"""Use and cost, by user, account, department or host."""

from collections.abc import Callable
from operator import attrgetter

from PySide6.QtWidgets import QWidget

from maxrm.client import Client, Usage, UsageRow
from maxrm.gui.admin.report import ReportFrame
from maxrm.gui.admin.statistics import hours
from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import SegmentedButtons, Text, column, holder
from maxrm.gui.kit.table import Table
from maxrm.gui.kit.table_model import Column, Shares
from maxrm.gui.link import PoolLink
from maxrm.model.units import format_size, natural_order

_GROUPS = {"user": "User", "account": "Account", "department": "Lending department", "host": "Host"}


def _label(row: UsageRow) -> str:
    return next(filter(None, row.labels), "(none)")


def _figure(title: str, field: str, show: Callable[[float], str]) -> Column[UsageRow]:
    value = attrgetter(field)
    return Column(title, lambda row: show(value(row)), 9, value, right=True)


class UsageTab(QWidget):
    def __init__(self, link: PoolLink) -> None:
        super().__init__()
        self.by, self.total = SegmentedButtons("Group by", _GROUPS), Text(wrap=True)
        columns = [
            Column("Name", _label, 16, lambda row: natural_order(_label(row))),
            _figure("Jobs", "jobs", "{:,}".format),
            _figure("CPU hours", "cpu_s", hours),
            _figure("Normalised", "normalised_cpu_s", hours),
            _figure("Wall hours", "wall_s", hours),
            _figure("Peak memory", "peak_memory_mib", format_size),
            _figure("Cost", "cost", "{:,.2f}".format),
            Column(
                "Share of CPU hours",
                lambda row: f"{self._share(row):.0%}",
                12,
                attrgetter("cpu_s"),
                bar=self._bar,
            ),
        ]
        advice = "No job ran in this period. Choose a longer one."
        self.table: Table[UsageRow] = Table(
            "Usage", columns, _label, advice, lambda row: -row.cpu_s
        )
        body = holder(column((self.table, 1), self.total, gap=10))
        self.report: ReportFrame[Usage] = ReportFrame(link, "usage", self._question, body, self.by)
        self.report.answered.connect(self._show)
        self.by.changed.connect(self.report.refresh)
        self.setLayout(column(self.report))

    def _question(self, since: float, until: float | None) -> Callable[[Client], Usage]:
        by = (self.by.value(),)
        return lambda client: client.usage(by, since=since, until=until)

    def _share(self, row: UsageRow) -> float:
        usage = self.report.answer
        return row.cpu_s / usage.total.cpu_s if usage and usage.total.cpu_s else 0

    def _bar(self, row: UsageRow) -> Shares:
        return [(self._share(row), "accent")]

    def _show(self) -> None:
        usage = self.report.answer
        self.table.rows.replace(usage.rows if usage else ())
        if usage is None:
            self.total.display("")
            return
        total = usage.total
        cost = f"{total.cost:,.2f} {usage.currency}".strip()
        spent = [
            f"{each.account} {each.spent:,.2f} of {each.budget:,.2f}" for each in usage.budgets
        ]
        self.total.display(
            f"In all: {wording.counted(total.jobs, 'job')}, {hours(total.cpu_s)} CPU hours, "
            f"costing {cost}."
            + (f"\nThis month's budgets: {wording.few(spent, 8)}." if spent else "")
        )
