"""Creates the views of one pool, and connects the signals that lead from one to another."""

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from maxrm.gui.admin.view import AdminView
from maxrm.gui.hosts.view import HostsView
from maxrm.gui.jobs.view import JobsView
from maxrm.gui.kit.settings import Settings
from maxrm.gui.link import PoolLink
from maxrm.gui.notifications import Notifications
from maxrm.gui.schedule.view import ScheduleView
from maxrm.gui.sessions.view import SessionsView
from maxrm.gui.submit.draft import Draft
from maxrm.gui.submit.form import SubmitForm


class PoolViews(QObject):
    view_wanted = Signal(str)

    def __init__(self, link: PoolLink, settings: Settings, parent: QObject) -> None:
        super().__init__(parent)
        link.setParent(self)
        self.link, self.notices = link, Notifications(link, self)
        self.submit, self.jobs, self.hosts = (
            SubmitForm(link, settings),
            JobsView(link),
            HostsView(link),
        )
        self.schedule, self.admin = ScheduleView(link), AdminView(link)
        self.sessions = SessionsView(link)
        self.views: dict[str, QWidget] = {
            "Submit": self.submit,
            "Jobs": self.jobs,
            "Sessions": self.sessions,
            "Hosts": self.hosts,
            "Schedule": self.schedule,
            "Admin": self.admin,
        }
        for source in (self.submit, self.hosts, self.schedule.entries, self.admin.overview):
            source.job_wanted.connect(self._show_job)
        self.submit.submitted.connect(self.jobs.table.select)
        self.jobs.edit_wanted.connect(self._edit)
        self.hosts.pin_wanted.connect(self._pin)

    def first_stop(self, view: str) -> QWidget | None:
        """Where the keyboard's focus goes as a view opens."""
        stops: dict[str, QWidget] = {
            "Submit": self.submit.editors.command,
            "Jobs": self.jobs.table,
            "Sessions": self.sessions.starters["jupyter"],
            "Hosts": self.hosts.tiles if self.hosts.tiles.isVisible() else self.hosts.table,
            "Schedule": self.schedule.tabs,
            "Admin": self.admin.tabs,
        }
        return stops.get(view)

    def disconnect_pool(self) -> None:
        self.sessions.close_forwards()
        self.link.close()

    def close(self) -> None:
        self.disconnect_pool()
        for view in self.views.values():
            view.setParent(None)
            view.deleteLater()
        self.deleteLater()

    def _show_job(self, id: str) -> None:
        self.view_wanted.emit("Jobs")
        self.jobs.show_job(id)

    def _edit(self, draft: Draft) -> None:
        self.submit.fill(draft)
        self.view_wanted.emit("Submit")

    def _pin(self, host: str) -> None:
        self.submit.editors.pin(host)
        self.view_wanted.emit("Submit")
