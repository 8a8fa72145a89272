"""The pool's services and hosts, and what an admin can do to a host."""

import threading
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from maxrm.client import Client, MaxrmError, PoolStatus, Refused
from maxrm.gui import terminals
from maxrm.gui.admin.processes import ProcessesDialog
from maxrm.gui.hosts.table import HostTable
from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import (
    Field,
    Text,
    button,
    column,
    confirm,
    holder,
    line_edit,
    row,
)
from maxrm.gui.kit.dialogs import FormDialog
from maxrm.gui.kit.list_view import action, button_for, search_box, split
from maxrm.gui.kit.overlays import FloatingNotice, notice_over
from maxrm.gui.kit.table import Table
from maxrm.gui.kit.table_model import Column
from maxrm.gui.link import PoolLink

_SHOWN = ("Host", "State", "Jobs", "Users", "Uptime", "Failures", "Version", "Sensor", "Note")


class ServiceRow(NamedTuple):
    role: str
    host: str
    verdict: str
    state: str


_SERVICES: list[Column[ServiceRow]] = [
    Column("Service", attrgetter("role"), 26),
    Column("Host", attrgetter("host"), 14),
    Column("State", attrgetter("state"), state=attrgetter("verdict")),
]


def services_of(status: PoolStatus, lost: bool) -> list[ServiceRow]:
    trouble = "It does not answer" if lost else wording.sentence(status.problem)
    found = [
        ServiceRow("Scheduler", status.master, "problem" if trouble else "ok", trouble or "Leading")
    ]
    for host in dict.fromkeys([*status.schedulers, *status.spares]):
        if host != status.master:
            ready = host in status.spares
            state = ("ok", "Ready to take over") if ready else ("warning", "Not ready to take over")
            found.append(ServiceRow("Spare scheduler", host, *state))
    for each in status.monitors:
        state = ("ok", "Reporting") if each.alive else ("problem", "Silent")
        found.append(ServiceRow(f"Monitor of {each.os_class}", each.host, *state))
    return found


class HealthTab(QWidget):
    def __init__(self, link: PoolLink) -> None:
        super().__init__()
        self._link, self._stop_waiting = link, threading.Event()
        self._rebooting = False
        self.services: Table[ServiceRow] = Table(
            "Services", _SERVICES, lambda each: f"{each.role}/{each.host}", "Asking the scheduler…",
            lambda each: (each.role.startswith("Monitor"), each.role),
        )  # fmt: skip
        self.hosts, self.notice = HostTable(link), notice_over(self)
        self.reboot_notice = FloatingNotice(self, button("Do not reboot", self._stop_waiting.set))
        self.hosts.setAccessibleName("Hosts to administer")
        for number, each in enumerate(self.hosts.rows.columns):
            self.hosts.setColumnHidden(number, each.title not in _SHOWN)
        verbs = {
            "Drain…": self._drain,
            "Resume": self._resume,
            "Log in": self._log_in,
            "Processes…": self._open_processes,
            "Reboot…": self._reboot,
        }
        self._verbs = {title: action(self.hosts, title, act) for title, act in verbs.items()}
        search, self._hint = search_box(self, "Search hosts"), Text(tone="muted")
        bar = row(search, (self._hint, 1), *map(button_for, self._verbs.values()))
        below = column(bar, (self.hosts, 1), gap=10)
        splitter = split("health", self.services, holder(below))
        splitter.setSizes([1000, 1800])
        self.setLayout(column(splitter))
        search.textChanged.connect(self.hosts.filter)
        self.hosts.chosen.connect(self._enable)
        self.hosts.rows.refreshed.connect(self._enable)
        link.status_changed.connect(self._show_status)
        link.problem_changed.connect(self._show_status)

    def showEvent(self, event: QShowEvent) -> None:
        self._show_status()

    def _show_status(self) -> None:
        if status := self._link.status:
            self.services.rows.replace(services_of(status, bool(self._link.problem)))
        self._enable()

    def _enable(self) -> None:
        admin, count = self._link.is_admin, self.hosts.selected_count()
        one = count == 1 and self.hosts.current() is not None
        for title, verb in self._verbs.items():
            verb.setEnabled(admin and (count > 0 if title in ("Drain…", "Resume") else one))
        if self._rebooting:
            self._verbs["Reboot…"].setEnabled(False)
        self._hint.display(
            "  Only admins may act on hosts" if not admin else "" if count else "  Select a host"
        )

    def _names(self) -> list[str]:
        self.notice.display()
        return [host.name for host in self.hosts.selected()]

    def _drain(self) -> None:
        names, reason = self._names(), line_edit("", "shown beside the host")
        dialog = FormDialog(self, "Drain", "Drain")
        about = "No more jobs start there. Those that can move do, and the rest run to their end."
        question = Text(f"Drain {wording.few(names)}?", bold=True, wrap=True)
        dialog.lay_out(question, Text(about, wrap=True), Field("Reason", reason))

        def drain() -> None:
            why = reason.text()
            dialog.begin()
            self._link.call(
                dialog,
                lambda c: c.admin.drain(*names, reason=why),
                lambda _: dialog.accept(),
                dialog.refuse,
            )

        dialog.go.clicked.connect(drain)
        dialog.open()

    def _resume(self) -> None:
        names = self._names()
        self._link.call(self, lambda c: c.admin.resume(*names), lambda _: None, self.notice.display)

    def _log_in(self) -> None:
        terminals.in_terminal(
            self._link, self, ["admin", "login", *self._names()], self.notice.display
        )

    def _open_processes(self) -> None:
        ProcessesDialog(self._link, self, *self._names()).open()

    def _reboot(self) -> None:
        (host,) = self.hosts.selected()
        users = f" Logged in there: {wording.few(host.users)}." if host.users else ""
        consequence = f"It is drained first, and reboots once its jobs have gone.{users}"
        if confirm(self, f"Reboot {host.name}?", consequence, "Reboot"):
            self._stop_waiting.clear()
            self._rebooting = True
            self._enable()
            self.notice.display(f"Draining {host.name}…", "accent")
            done = partial(self._rebooted, f"{host.name} is rebooting.", "good")
            self._link.call(
                self, partial(self._await_reboot, host.name), lambda _: done(), self._rebooted
            )

    def _await_reboot(self, host: str, client: Client) -> None:
        workers = self._link.workers

        def progress(jobs: int) -> None:
            if self._stop_waiting.is_set() or workers.stopped.is_set():
                raise Refused(f"{host} was not rebooted")
            left = f"{host} reboots when its jobs have gone: {jobs:,} left. Keep this window open."
            workers.post(self.notice.display)
            workers.post(partial(self.reboot_notice.display, left, "accent"))

        client.admin.reboot(host, progress=progress)

    def _rebooted(self, outcome: str | MaxrmError, tone: str = "bad") -> None:
        self._rebooting = False
        self.reboot_notice.display()
        self.notice.display(outcome, tone)
        self._enable()
