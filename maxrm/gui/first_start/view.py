"""The view that chooses, joins or builds a pool, and shows what the doctor finds."""

import tempfile
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QApplication, QPlainTextEdit, QWidget

from maxrm.client import InvalidInput, MaxrmError
from maxrm.client.pools import pool_names
from maxrm.gui.first_start.pool_file import write_pool_file
from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import (
    Field,
    Notice,
    Text,
    button,
    card,
    column,
    confirm,
    heading,
    line_edit,
    row,
)
from maxrm.gui.kit.settings import config_folder
from maxrm.gui.kit.table import Table
from maxrm.gui.kit.table_model import Column
from maxrm.gui.kit.workers import Workers
from maxrm.gui.pool_reports import ask_to_trust, remarks_of
from maxrm.model.pools.config import EMBEDDED_NAME
from maxrm.model.pools.reports import Finding, PoolReport
from maxrm.model.units import natural_order

T = TypeVar("T")

_SEVERITY = {"problem": 0, "warning": 1, "ok": 2}
_VERDICTS = {"problem": "Problem", "warning": "Warning", "ok": "OK"}
_COLUMNS: list[Column[Finding]] = [
    Column(
        "Verdict",
        lambda f: _VERDICTS[f.verdict],
        11,
        lambda f: _SEVERITY[f.verdict],
        state=attrgetter("verdict"),
    ),
    Column("Host", attrgetter("host"), 10, lambda finding: natural_order(finding.host)),
    Column("Check", attrgetter("check"), 14),
    Column("Finding", attrgetter("detail"), 38),
    Column("Remedy", attrgetter("remedy")),
]


class FirstStart(QWidget):
    pool_chosen = Signal(str)
    pool_added = Signal(str)

    def __init__(self, workers: Workers) -> None:
        super().__init__()
        self._workers = workers
        self._trust = partial(ask_to_trust, workers, self)
        self.pool: str | None = None  # the one in use
        self.scheduler, self.name = line_edit("", "e.g. ws01"), line_edit("", text="lab")
        self.hosts = QPlainTextEdit(
            tabChangesFocus=True, placeholderText="e.g. ws01 ws02 lab[01-20]"
        )
        self.hosts.setFixedHeight(self.fontMetrics().lineSpacing() * 2 + 22)
        self.fields = {
            "scheduler": Field("Host of its scheduler", self.scheduler),
            "hosts": Field("Hosts; the first will schedule", self.hosts),
            "name": Field("Name", self.name),
        }
        self.alone = button("Use this machine", partial(self.pool_chosen.emit, EMBEDDED_NAME), True)
        self.join, self.build = button("Join", self._join), button("Build", self._build)
        self.check = button("Check hosts", self._check)
        self.examine = button("Examine the pool in use", lambda: self._diagnose(pool=self.pool))
        self.owners_note = ""
        self.copy_note = button(
            "Copy a note for the owners", lambda: QApplication.clipboard().setText(self.owners_note)
        )
        self.copy_note.hide()
        self.notice, self.remedy = Notice(), Text(wrap=True)
        self.findings: Table[Finding] = Table(
            "Findings",
            _COLUMNS,
            lambda finding: f"{finding.host}/{finding.check}/{finding.detail}",
            "Check some hosts or examine your pool, to see what is wrong and how to fix it.",
            lambda finding: (_SEVERITY[finding.verdict], natural_order(finding.host)),
        )
        self._lay_out()
        self.scheduler.returnPressed.connect(self.join.click)
        self.findings.chosen.connect(self._show_remedy)
        self._show_remedy()

    def _lay_out(self) -> None:
        def way(title: str, text: str, *items: QWidget) -> list[QWidget]:
            return [heading(title), Text(text, "muted", wrap=True), *items]

        fields = self.fields
        alone = way(
            "Use this machine",
            "Queue jobs on this computer alone. It is ready; you can add hosts later.",
        )
        join = way(
            "Join a pool",
            "Use a pool that a colleague runs. You need an SSH login there.",
            fields["scheduler"],
        )
        build = way(
            "Build a pool",
            "Make one of machines that you can log in to with SSH. It needs no root.",
        )
        ways = row(
            (card(*alone, None, row(self.alone, None)), 3),
            (card(*join, None, row(self.join, None)), 3),
            (
                card(
                    *build,
                    row((fields["hosts"], 3), (fields["name"], 1)),
                    None,
                    row(self.build, self.check, None),
                ),
                5,
            ),
            gap=12,
        )
        title = Text("Where should your jobs run?", size=1.5, bold=True)
        doctor = row((heading("The doctor's findings"), 1), self.copy_note, self.examine)
        self.setLayout(
            column(title, ways, doctor, (self.findings, 1), self.remedy, self.notice, gap=12)
        )

    def _run(self, doing: str, work: Callable[[], T], done: Callable[[T], object]) -> None:
        def finished(answer: T) -> None:
            self._set_busy(False)
            done(answer)

        self._set_busy(True)
        self.notice.display(doing, "accent")
        self._workers.call(self, work, finished, self._failed)

    def _set_busy(self, busy: bool) -> None:
        for each in (self.join, self.build, self.check, self.examine):
            each.setEnabled(not busy)
        for field in self.fields.values():
            field.show_error()

    def _failed(self, error: MaxrmError) -> None:
        self._set_busy(False)
        field = self.fields.get(getattr(error, "field", None) or "")
        self.notice.display("" if field else error)
        if field:
            field.show_error(error)

    def _progress(self, line: str) -> None:
        self._workers.post(partial(self.notice.display, f"{line}…", "accent"))

    def _consent(self, pool: str, account: str) -> bool:
        consequence = (
            f"The account {account} can then run commands as you on the pool's hosts, and read "
            "your jobs' environments, until you run 'maxrm leave'."
        )
        return self._workers.ask(
            partial(confirm, self, f"Join the pool {pool}?", consequence, "Join")
        )

    def _join(self) -> None:
        host = self.scheduler.text().strip()

        def work() -> PoolReport | None:
            from maxrm.client.management.lifecycle import join_pool

            if not host:
                raise InvalidInput("ask whoever runs the pool for this name", "scheduler")
            try:
                return join_pool(host, consent=self._consent, confirm_keys=self._trust)
            except MaxrmError as error:
                raise InvalidInput(str(error), "scheduler") from None

        self._run(f"Logging in to {host}…", work, partial(self._report, "is yours to use."))

    def _build(self) -> None:
        name, hosts = self.name.text().strip(), self.hosts.toPlainText()

        def work() -> PoolReport:
            from maxrm.client.management.lifecycle import bring_up, pool_file_of

            is_taken = name in pool_names() and name != EMBEDDED_NAME
            if is_taken and pool_file_of(name) != str(config_folder() / f"{name}.xml"):
                raise InvalidInput("you have another pool of this name; choose a new name", "name")
            path = str(write_pool_file(config_folder(), name, hosts))
            return bring_up(path, install=True, confirm_keys=self._trust, progress=self._progress)

        done = "is up. To correct a host, edit the list above and press Build again."
        self._run("Starting the pool…", work, partial(self._report, done))

    def _check(self) -> None:
        name, hosts = self.name.text().strip(), self.hosts.toPlainText()

        def work() -> list[Finding]:
            from maxrm.client.management.lifecycle import diagnose

            with tempfile.TemporaryDirectory() as folder:
                path = write_pool_file(Path(folder), name, hosts)
                return diagnose(file=str(path), confirm_keys=self._trust)

        self._run("Examining the hosts…", work, self.show_findings)

    def _report(self, outcome: str, report: PoolReport | None) -> None:
        if report is None:
            self.notice.display("Nothing was changed.", "muted")
            return
        changes = "; ".join(change.text for change in report.changes)
        told = [f"The pool {report.pool} {outcome}", *remarks_of(report)]
        if changes:
            told.append(f"Added to your account: {changes}")
        self.owners_note = report.notice
        self.copy_note.setVisible(bool(report.notice))
        self.pool_added.emit(report.pool)
        self._diagnose(pool=report.pool, before="\n".join(told))

    def _diagnose(self, pool: str | None, before: str = "") -> None:
        def work() -> list[Finding]:
            from maxrm.client.management.lifecycle import diagnose

            return diagnose(pool)

        self._run(
            f"{before}\nExamining the hosts…".strip(),
            work,
            partial(self.show_findings, before=before),
        )

    def show_findings(self, findings: list[Finding], before: str = "") -> None:
        self.findings.rows.replace(findings)
        problems, warnings = (sum(f.verdict == v for f in findings) for v in ("problem", "warning"))
        found = (wording.counted(problems, "problem"), wording.counted(warnings, "warning"))
        summary = (
            f"Found {found[0]} and {found[1]}. A problem stops jobs; a warning costs a feature."
            if problems or warnings
            else f"All {len(findings):,} checks pass."
        )
        self.notice.display(
            f"{before}\n{summary}".strip(), "bad" if problems else "warn" if warnings else "good"
        )

    def _show_remedy(self) -> None:
        finding = self.findings.current()
        self.remedy.setVisible(finding is not None)
        if finding:
            remedy = f"\nRemedy: {finding.remedy}" if finding.remedy else ""
            self.remedy.display(f"{finding.host}: {finding.detail}{remedy}")
