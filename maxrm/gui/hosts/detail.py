"""One host: its load, when it is free, its users and guests, and all that is known of it."""

from operator import attrgetter

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from maxrm.client import HostForecast, HostInfo, JobInfo
from maxrm.gui.hosts.chart import LoadChart
from maxrm.gui.hosts.table import COLUMNS, STATE_NAMES, system_of
from maxrm.gui.hosts.week import WeekMap
from maxrm.gui.jobs.table import columns_named, job_order
from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import (
    Facts,
    Text,
    card,
    column,
    every,
    heading,
    holder,
    row,
    scrolling,
    tabs,
)
from maxrm.gui.kit.table import Table
from maxrm.gui.kit.workers import LatestCall
from maxrm.gui.link import PoolLink


class HostDetail(QWidget):
    job_wanted = Signal(str)

    def __init__(self, link: PoolLink, *buttons: QWidget) -> None:
        super().__init__()
        self._link = link
        self.host: HostInfo | None = None
        self.title, self._state = heading(""), Text(tone="muted")
        self.chart, self.week = LoadChart(link), WeekMap()
        self._pattern, self.users = Text(tone="muted", wrap=True), Text(wrap=True)
        columns = columns_named("Job", "Name", "User", "State", "CPUs", "Run time", "Note")
        self.guests: Table[JobInfo] = Table(
            "Guests", columns, attrgetter("id"), "No job runs here now.", job_order
        )
        self._facts = [Facts() for _ in range(3)]
        self._asking = LatestCall(link.workers, self, self.guests.rows.replace, self._no_guests)
        week = column(
            Text("When it is usually free", bold=True), (self.week, 1), self._pattern, gap=6
        )
        pages = {
            "Load": holder(row((self.chart, 3), (week, 2), gap=20)),
            "Users and guests": holder(column(self.users, (self.guests, 1))),
            "Facts": scrolling(row(*((column(each, None), 1) for each in self._facts), gap=20)),
        }
        self.tabs = tabs("About the host", pages)
        top = row(self.title, (self._state, 1), *buttons, gap=10)
        self.setLayout(column(card(top, (self.tabs, 1), gap=0)))
        self.chart.forecast_changed.connect(self._take_forecast)
        self.guests.opened.connect(lambda job: self.job_wanted.emit(job.id))
        self.tabs.currentChanged.connect(self._refresh)
        every(2, self.guests, self._asking.when_idle(self._ask_guests))

    def update_from(self, host: HostInfo) -> None:
        another, self.host = self.host is None or host.name != self.host.name, host
        if another:
            self.chart.show_host(host.name)
            self._asking.forget()
            self.guests.rows.replace(())
            self._ask_guests()
        self.title.display(host.name)
        parts = (
            STATE_NAMES[host.state] + (f": {host.reason}" if host.reason else ""),
            system_of(host),
        )
        self._state.display(" · ".join(filter(None, parts)))
        self.users.display(f"Logged in: {', '.join(host.users) or 'nobody'}")
        if self._facts[0].isVisible():
            known = [(each.title, text) for each in COLUMNS[1:] if (text := each.text(host))]
            share = -(-len(known) // len(self._facts))
            for place, facts in enumerate(self._facts):
                facts.update_from(dict(known[place * share : (place + 1) * share]))

    def _refresh(self) -> None:
        if self.host:
            self.update_from(self.host)
            self._ask_guests()

    def _ask_guests(self) -> None:
        if (host := self.host) and self.guests.isVisible():
            self.guests.advice = "No job runs here now."
            self._asking.ask(lambda: self._link.client().jobs(host=host.name))

    def _no_guests(self, error: Exception) -> None:
        self.guests.advice = wording.sentence(str(error))
        self.guests.rows.replace(())

    def _take_forecast(self, forecast: HostForecast | None) -> None:
        self.week.update_from(forecast)
        self._pattern.display(wording.sentence((forecast and forecast.presence_words) or ""))
