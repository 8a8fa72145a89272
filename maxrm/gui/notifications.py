"""Shows a desktop notification when jobs end."""

import html

from PySide6.QtCore import QObject, QTimer, Signal

from maxrm.client import JobInfo
from maxrm.gui.job_wording import reason_of
from maxrm.gui.kit import wording
from maxrm.gui.kit.theme import PICTURES
from maxrm.gui.link import PoolLink

_GATHER_MS = 700


class Notifications(QObject):
    """Jobs that end together share one notification. `told` gives the window its text."""

    told = Signal(str)

    def __init__(self, link: PoolLink, parent: QObject) -> None:
        super().__init__(parent)
        self.on_desktop = True
        self._link = link
        self._ended: list[JobInfo] = []
        link.job_ended.connect(self._gather)

    def _gather(self, job: JobInfo) -> None:
        if job.interactive or job.state == "cancelled":
            return  # their user knows already
        if not self._ended:
            QTimer.singleShot(_GATHER_MS, self, self._tell)
        self._ended.append(job)

    def _tell(self) -> None:
        jobs, self._ended = self._ended, []
        if len(jobs) == 1:
            job = jobs[0]
            summary = f"Job {job.id} ({wording.one_line(job.name, 60)}) {job.state}"
            body = wording.one_line(reason_of(job))
        else:
            failed = sum(job.state == "failed" for job in jobs)
            summary = f"{len(jobs):,} jobs ended"
            body = f"{len(jobs) - failed:,} completed, {failed:,} failed"
        self.told.emit(summary + (f": {body}" if body else ""))
        if self.on_desktop:
            self._link.workers.call(self, lambda: _notify(summary, body), bool, bool)


def _notify(summary: str, body: str) -> bool:
    """False if the desktop shows no notices. A summary is plain text, but a body is markup."""
    from jeepney import DBusAddress, new_method_call
    from jeepney.io.blocking import open_dbus_connection

    name = "org.freedesktop.Notifications"
    service = DBusAddress("/org/freedesktop/Notifications", name, name)
    icon, hints = str(PICTURES / "maxrm.svg"), {"desktop-entry": ("s", "maxrm")}
    fields = ("maxrm", 0, icon, summary, html.escape(body, quote=False), list[str](), hints, -1)
    try:
        with open_dbus_connection() as bus:
            call = new_method_call(service, "Notify", "susssasa{sv}i", fields)
            bus.send_and_get_reply(call, timeout=5)
    except (KeyError, OSError, RuntimeError, ValueError):
        return False
    return True
