"""The Schedule view."""

from PySide6.QtWidgets import QWidget

from maxrm.gui.kit.controls import column, tabs
from maxrm.gui.link import PoolLink
from maxrm.gui.schedule.recurring_jobs import RecurringJobsTab
from maxrm.gui.schedule.reservations import ReservationsTab


class ScheduleView(QWidget):
    def __init__(self, link: PoolLink) -> None:
        super().__init__()
        self.entries, self.reservations = RecurringJobsTab(link), ReservationsTab(link)
        pages = {"Recurring jobs": self.entries, "Reservations": self.reservations}
        self.tabs = tabs("Schedule", pages)
        self.setLayout(column(self.tabs))
