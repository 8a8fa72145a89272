"""The submit form."""

import os
from functools import partial

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QShortcut, QShowEvent
from PySide6.QtWidgets import QApplication, QFileDialog, QWidget

from maxrm.client import Explanation, JobFile, MaxrmError, read_job_file
from maxrm.gui import terminals
from maxrm.gui.job_wording import hosts_of, reason_of
from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import Notice, Text, button, card, column, every, row, scrolling
from maxrm.gui.kit.settings import Settings
from maxrm.gui.kit.workers import LatestCall
from maxrm.gui.link import PoolLink
from maxrm.gui.submit.draft import Draft, Plan, draft_of, field_of_error, plan_of
from maxrm.gui.submit.editors import Editors
from maxrm.gui.submit.preview_panel import PreviewPanel
from maxrm.gui.submit.sending import Sent, checked, preview, send
from maxrm.gui.submit.templates import Templates

_PAUSE_MS = 200


class SubmitForm(QWidget):
    """Describes a job, shows where it would run as the user types, and submits it."""

    submitted = Signal(str)  # the id of a batch job
    job_wanted = Signal(str)

    def __init__(self, link: PoolLink, settings: Settings | None = None) -> None:
        super().__init__()
        self._link, self._settings = link, settings or Settings()
        self._last_id = ""
        self._warnings: list[str] = []  # of the last submission
        self._task_count = 0
        self.help = Text(tone="muted")
        self.editors, self.preview_panel = Editors(link, self._settings), PreviewPanel()
        self.go = button("Submit", self.submit, primary=True)
        self.show_job = button("Show it", lambda: self.job_wanted.emit(self._last_id))
        self.notice, self.remarks = Notice(self.show_job), Notice()
        self.templates = Templates(self._settings, self.editors.draft, self.fill)
        self._planning = LatestCall(link.workers, self, self._planned, self._unplanned)
        self._previewing = LatestCall(link.workers, self, self._previewed, self._refused)
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._pause.timeout.connect(self._plan)
        self._lay_out()
        self.setAcceptDrops(True)
        self.editors.changed.connect(self._edited)
        self.editors.entered.connect(self.submit)
        shortcut = QShortcut("Ctrl+Return", self, self.submit)
        shortcut.setContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
        link.jobs_changed.connect(self._follow_job)
        if isinstance(app := QApplication.instance(), QApplication):
            app.focusChanged.connect(self._show_help)
        link.status_changed.connect(self._refresh)
        every(3, self, self._refresh)
        self._edited()

    def fill(self, draft: Draft) -> None:
        """Set the fields: `command`, and flags by name as they are typed. Others are cleared."""
        self.editors.fill(draft)
        self._tell("")

    def load(self, path: str) -> None:
        """Fill the form in from a job script, an HTCondor submit file or a program."""
        path = os.path.abspath(path)

        def loaded(file: JobFile) -> None:
            folder = file.specs[0].folder or os.path.dirname(path)
            self.fill(draft_of(path, file) | {"chdir": folder})

        self._link.workers.call(self, partial(read_job_file, path), loaded, self._tell)

    def submit(self) -> None:
        if not self.go.isEnabled():
            return
        draft = self.editors.draft()
        self.go.setEnabled(False)
        self._tell("")
        if draft["mode"] != "batch":
            self._link.call(
                self, partial(checked, draft), partial(self._start_interactive, draft), self._failed
            )
        else:
            self._link.call(self, partial(send, draft), self._sent, self._failed)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        paths = [url.toLocalFile() for url in event.mimeData().urls() if url.isLocalFile()]
        if len(paths) == 1:
            self.load(paths[0])
        else:
            self._tell("drop one script at a time")

    def _lay_out(self) -> None:
        hint = Text("or drop one here", "muted")
        script = button("Open a script…", self._choose_script)
        self.go.setMinimumWidth(130)
        actions = row(self.templates, script, (hint, 1), self.go)
        form = card(
            (scrolling(column(self.editors, None)), 1),
            self.help,
            self.remarks,
            self.notice,
            actions,
            gap=10,
        )
        self.preview_panel.setMinimumWidth(260)
        self.setLayout(row((form, 13), (self.preview_panel, 7), gap=12))

    def _choose_script(self) -> None:
        folder = self.editors.draft().get("chdir", "")
        if path := QFileDialog.getOpenFileName(self, "Open a job script", folder)[0]:
            self.load(path)

    def _show_help(self, _: QWidget | None, focused: QWidget | None) -> None:
        if self.isVisible():
            self.help.display(self.editors.help_for(focused))

    def _name_button(self) -> None:
        draft = self.editors.draft()
        tasks = f" {wording.counted(self._task_count, 'task')}" if self._task_count else ""
        batch = f"Add{tasks} to schedule" if draft["when"] == "recurring" else f"Submit{tasks}"
        self.go.setText({"terminal": "Open terminal", "x11": "Start"}.get(draft["mode"], batch))

    def _edited(self) -> None:
        self._name_button()
        self._planning.forget()
        self._previewing.forget()
        self._pause.start()

    def _refresh(self) -> None:
        if self.isVisible():
            self.editors.offer_hosts()
            if not (self._pause.isActive() or self._previewing.busy):
                self._plan()

    def _plan(self) -> None:
        draft = self.editors.draft()
        if not draft.get("command", "").strip() and draft["mode"] != "terminal":
            draft["command"] = "COMMAND"
        self._planning.ask(partial(plan_of, draft))

    def _planned(self, plan: Plan) -> None:
        self.preview_panel.show_command(plan.words)
        self._show_tasks(plan.task_count, plan.first_commands())
        self.remarks.display("\n".join(plan.file.warnings[:4]), "warn")
        self._previewing.ask(lambda: preview(plan, self._link.client()))

    def _unplanned(self, error: MaxrmError) -> None:
        self.preview_panel.show_command([])
        self._show_tasks(0, [])
        self._refused(error)

    def _show_tasks(self, count: int, commands: list[str]) -> None:
        self._task_count = count
        self.preview_panel.show_tasks(count, commands)
        self._name_button()

    def _previewed(self, answer: Explanation) -> None:
        draft = self.editors.draft()
        if "command" in draft or not self.editors.fields["command"].problem.text():
            self.editors.show_error(None)
        self.preview_panel.update_from(
            answer, later=draft["mode"] == "batch" and draft["when"] != "now"
        )

    def _refused(self, error: MaxrmError) -> None:
        if self.editors.show_error(field_of_error(error, self.editors.draft()), error):
            self.preview_panel.show_advice(
                "It cannot run like this", "Fix the field that is marked."
            )
        else:
            self.preview_panel.show_advice("It cannot run now", f"{error}.")

    def _failed(self, error: MaxrmError) -> None:
        self.go.setEnabled(True)
        key = field_of_error(error, self.editors.draft())
        if self.editors.show_error(key, error):
            self.editors.fields[str(key)].editor.setFocus()
        else:
            self._tell(error)

    def _tell(self, message: object, tone: str = "bad", job: str = "") -> None:
        self._last_id = job
        self.notice.display(message, tone)
        self.show_job.setVisible(bool(job and self.receivers("2job_wanted(QString)")))

    def _accepted(self) -> None:
        self.go.setEnabled(True)
        self.editors.command.remember()

    def _sent(self, sent: Sent) -> None:
        self._accepted()
        told, *self._warnings = map(wording.sentence, sent.lines[:5])
        tone = "warn" if self._warnings else "accent" if sent.jobs else "good"
        self._tell("\n".join([told, *self._warnings]), tone, sent.jobs[0] if sent.jobs else "")
        self._follow_job()
        for id in sent.jobs:
            self._link.await_end(id)
            self.submitted.emit(id)

    def _follow_job(self) -> None:
        """Keep the notice of the last submission true."""
        if job := self._link.jobs.get(self._last_id):
            where, reason = f" on {hosts_of(job)}" if job.host else "", reason_of(job)
            verb = "has" if job.state in ("completed", "failed") else "is"
            told = f"Job {job.id} {verb} {job.state}"
            has_failures = job.state == "failed" or (job.tasks and job.tasks.get("failed"))
            usual = "warn" if self._warnings else "good" if job.state == "completed" else "accent"
            lines = [f"{told}{where}{reason and ': '}{reason}.", *self._warnings]
            self.notice.display("\n".join(lines), "bad" if has_failures else usual)

    def _start_interactive(self, draft: Draft, plan: Plan) -> None:
        self._accepted()
        if draft["mode"] == "terminal":
            self._tell("A terminal is opening.", "good")
            terminals.in_terminal(
                self._link, self, plan.words[1:], self._tell, stay="command" in draft
            )
        else:
            self._tell("It is starting; its window will open here.", "good")
            terminals.detached(self._link, self, plan.words[1:], self._tell)
