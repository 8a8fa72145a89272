"""Starts sessions, lists them, and shows one again."""

import os
from functools import partial
from operator import attrgetter

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QWidget

from maxrm.client import Client, Forward, InvalidInput, JobInfo, MaxrmError, Refused
from maxrm.gui import terminals
from maxrm.gui.job_wording import reason_of
from maxrm.gui.jobs.actions import JobActions
from maxrm.gui.jobs.table import columns_named, job_order
from maxrm.gui.kit.controls import Field, Text, button, card, column, heading, line_edit, row
from maxrm.gui.kit.list_view import action, button_for
from maxrm.gui.kit.overlays import notice_over
from maxrm.gui.kit.table import Table
from maxrm.gui.kit.table_model import Column
from maxrm.gui.link import PoolLink
from maxrm.gui.submit.draft import BY_NAME, Draft, current_folder, field_of_error, plan_of
from maxrm.gui.submit.editors import folder_field
from maxrm.model.programs import JUPYTER
from maxrm.model.spec import Session

_KINDS: dict[Session | None, str] = {
    "jupyter": "JupyterLab",
    "desktop": "Graphical program",
    "terminal": "Terminal",
    "pipes": "Program",
}
_COLUMNS: list[Column[JobInfo]] = [
    *columns_named("Job", "Name"),
    Column("Kind", lambda job: _KINDS[job.session], 16),
    *columns_named("State", "Host", "CPUs", "Submitted", "Note"),
]
_ABOUT = (
    "A session runs on the best free host. It moves when that host's owner returns, and it goes on "
    "when you close its window or this one."
)


class SessionsView(QWidget):
    def __init__(self, link: PoolLink) -> None:
        super().__init__()
        self._link = link
        self._user: str | None = None
        self.forwards: dict[str, Forward] = {}  # by job; JupyterLab is reached through these
        self._texts = {name: line_edit("") for name in ("command", "cpus", "memory")}
        self._texts["chdir"] = line_edit("", text=current_folder())
        for name, hint in (("command", "e.g. paraview"), ("cpus", "1"), ("memory", "e.g. 4G")):
            self._texts[name].setPlaceholderText(hint)
        self.fields = {
            "chdir": folder_field(self._texts["chdir"]),
            "cpus": Field("CPUs", self._texts["cpus"], help=BY_NAME["cpus"].help),
            "memory": Field("Memory", self._texts["memory"], help=BY_NAME["memory"].help),
            "command": Field(
                "Graphical program", self._texts["command"], help="Its command, with any arguments."
            ),
        }
        self.starters = {
            "jupyter": button("Start JupyterLab", partial(self._start, "jupyter"), primary=True),
            "terminal": button("Start a terminal", partial(self._start, "terminal")),
            "desktop": button("Start the program", partial(self._start, "desktop")),
        }
        self.table: Table[JobInfo] = Table(
            "Sessions", _COLUMNS, attrgetter("id"), "You have no session.", lambda j: -job_order(j)
        )
        self._open = action(self.table, "Open", self._open_chosen)
        self.notice = notice_over(self)
        self.verbs = JobActions(link, self.table, self.notice)
        self._end = button("End", self.verbs.named["cancel"].trigger)
        self._lay_out()
        self._texts["command"].returnPressed.connect(self.starters["desktop"].click)
        self.table.opened.connect(self._open_chosen)
        self.verbs.changed.connect(self._enable)
        link.jobs_changed.connect(self._take)
        link.reset.connect(lambda: self.table.rows.replace(()))
        link.status_changed.connect(self._learn_user)
        self._enable()

    def close_forwards(self) -> None:
        for forward in self.forwards.values():
            self._link.workers.spawn(forward.close)
        self.forwards.clear()

    def _lay_out(self) -> None:
        fields, starters = self.fields, self.starters
        fields["command"].add_beside(starters["desktop"])
        buttons = row(starters["jupyter"], starters["terminal"])
        start = card(
            heading("Start a session"),
            Text(_ABOUT, "muted", wrap=True),
            row((fields["chdir"], 6), (fields["cpus"], 1), (fields["memory"], 1), gap=10),
            row(
                column(Text("Notebook or shell", "muted"), buttons, None, gap=3),
                (fields["command"], 1),
                gap=24,
            ),
            gap=10,
        )
        bar = row((heading("Your sessions"), 1), button_for(self._open), self._end)
        self.setLayout(column(start, bar, (self.table, 1), gap=10))

    def _learn_user(self) -> None:
        if (user := self._link.user) != self._user:
            self._user = user
            self.table.rows.keep(lambda job: job.user == user)

    def _take(self, jobs: tuple[JobInfo, ...]) -> None:
        if sessions := [job for job in jobs if job.session]:
            self.table.rows.put(job for job in sessions if not job.ended)
            self.table.rows.remove(job.id for job in sessions if job.ended)

    def _enable(self) -> None:
        self._open.setEnabled(self.table.current() is not None)
        self._end.setEnabled(self.verbs.named["cancel"].isEnabled())

    def _start(self, kind: Session) -> None:
        draft = {name: editor.text() for name, editor in self._texts.items()}
        self._set_busy(True)
        self.notice.display("It is starting…", "accent")
        work = partial(_start_session, kind, draft)
        self._link.call(self, work, self._started, partial(self._refused, draft))

    def _set_busy(self, busy: bool) -> None:
        for starter in self.starters.values():
            starter.setEnabled(not busy)
        for field in self.fields.values():
            field.show_error()

    def _refused(self, draft: Draft, error: MaxrmError) -> None:
        self._set_busy(False)
        field = self.fields.get(field_of_error(error, draft) or "")
        self.notice.display("" if field else error)
        if field:
            field.show_error(error)
            field.editor.setFocus()

    def _started(self, job: JobInfo) -> None:
        self._set_busy(False)
        self.table.select(job.id)
        self._attach(job)

    def _open_chosen(self) -> None:
        if job := self.table.current():
            self._attach(job)

    def _attach(self, job: JobInfo) -> None:
        failed = self.notice.display
        if job.session != "jupyter":
            self.notice.display(f"The window of job {job.id} is opening.", "good")
            show = terminals.detached if job.session == "desktop" else terminals.in_terminal
            show(self._link, self, ["attach", job.id], failed)
        elif job.id in self.forwards:
            self._browse(self.forwards[job.id])
        else:
            self.notice.display(f"Waiting for JupyterLab in job {job.id}…", "accent")
            self._link.call(self, lambda client: client.forward(job.id), self._browse, failed)

    def _browse(self, forward: Forward) -> None:
        from maxrm.client.sessions.attaching import redirect_page

        self.forwards[forward.job] = forward
        QDesktopServices.openUrl(QUrl(redirect_page(forward.url)))
        self.notice.display(f"While this window is open, JupyterLab is at {forward.url}", "accent")


def _start_session(kind: Session, draft: Draft, client: Client) -> JobInfo:
    if kind == "jupyter":
        draft = draft | {"command": os.path.basename(JUPYTER.require()), "name": "jupyter"}
    elif kind == "terminal":
        draft = draft | {"command": ""}
    elif not draft["command"].strip():
        raise InvalidInput("type the program to start", "command")
    else:
        from maxrm.client.sessions.viewer import find_viewer

        find_viewer()
    job = client.start(plan_of(draft | {"mode": "terminal"}).file.specs[0], kind)
    if job.ended:
        raise Refused(f"job {job.id} has {job.state} at once: {reason_of(job)}".removesuffix(": "))
    return job
