"""The fields of the submit form."""

import os
import shlex
from collections.abc import Iterable

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QFileDialog, QGridLayout, QLineEdit, QWidget

from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import (
    Field,
    SegmentedButtons,
    Text,
    button,
    column,
    holder,
    line_edit,
    row,
)
from maxrm.gui.kit.settings import Settings
from maxrm.gui.link import PoolLink
from maxrm.gui.submit.command import CommandLine
from maxrm.gui.submit.draft import BATCH_ONLY, BY_NAME, Draft, current_folder
from maxrm.gui.submit.recurrence import Recurrence
from maxrm.gui.submit.sweep import SweepEditor, short_path
from maxrm.model.units import natural_order

_MODES = {"batch": "Batch", "terminal": "Terminal", "x11": "X11 window"}
_TIMES = {"now": "Now", "at": "At a time", "night": "At night", "recurring": "Recurring"}
_ADVICE = {
    "now": "It waits for a free host, and its output is kept.",
    "at": "It waits until then, and then for a free host.",
    "night": "It starts when the pool is usually quietest.",
    "recurring": "It is listed under Schedule, and runs until you remove it.",
    "terminal": "It starts at once, in a terminal window. With no command you get a shell.",
    "x11": "It starts at once on another host, and its windows open here.",
}
_NEEDS = (
    ("cpus", "CPUs", "1"),
    ("memory", "Memory", "e.g. 4G"),
    ("gpus", "GPUs", "none"),
    ("time", "Time limit", "e.g. 1h30m"),
)
_OPTIONS = (
    ("name", "Name", "the program's"),
    ("nodes", "Hosts at once", "1"),
    ("after", "After job", "its id"),
    ("retries", "Retries", "0"),
    ("tag", "Host tags", "e.g. matlab"),
    ("priority", "Priority", "0"),
    ("queue", "Queue", "the default"),
    ("account", "Account", "your own"),
)
_HELP = {
    "command": "What to run. Pipes, $VARIABLES and *.txt work as in a shell. Up recalls a command.",
    "mode": "A batch job waits for a host and keeps its output. The others start now, with you.",
    "when": "When a batch job may start, or whether it recurs.",
    "output": "The file for its output, in the job's folder. It is maxrm-ID.out if you name none.",
    "more": "Any other flags of 'maxrm submit', as you would type them there.",
}


def folder_field(editor: QLineEdit) -> Field:
    def browse() -> None:
        if folder := QFileDialog.getExistingDirectory(editor, "The job's folder", editor.text()):
            editor.setText(folder)

    about = "The job runs here, and the paths in the other fields start here."
    return Field("Folder", editor, button("Browse…", browse), help=about)


class EditableChoice(QComboBox):
    """A value to choose or to type. The first choice stands for none."""

    def __init__(self, nothing: str) -> None:
        super().__init__()
        self.nothing, self._offered = nothing, list[str]()
        self.setEditable(True)
        self.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.addItem(nothing)
        if editor := self.lineEdit():
            editor.setPlaceholderText(nothing)

    def text(self) -> str:
        return "" if self.currentText() == self.nothing else self.currentText()

    def setText(self, text: str) -> None:
        self.setEditText(text or self.nothing)

    def offer(self, choices: Iterable[str]) -> None:
        if (offered := list(choices)) != self._offered:
            self._offered, text = offered, self.currentText()
            self.blockSignals(True)
            self.clear()
            self.addItems([self.nothing, *offered])
            self.setCurrentIndex(max(self.findText(text), 0))
            self.setEditText(text)
            self.blockSignals(False)


class Editors(QWidget):
    changed = Signal()
    entered = Signal()

    def __init__(self, link: PoolLink, settings: Settings) -> None:
        super().__init__()
        self._link, self.job_file = link, ""
        self.command = CommandLine(settings)
        self.mode, self.when = SegmentedButtons("Run as", _MODES), SegmentedButtons("Start", _TIMES)
        self._systems, self._hosts = (
            EditableChoice("Same as this machine"),
            EditableChoice("Any host"),
        )
        self._clusters = EditableChoice("None: this pool's own hosts")
        self._advice = Text(tone="muted", wrap=True)
        self.recurrence, self.sweep = Recurrence(), SweepEditor(self._folder)
        self.folded = Text(tone="accent")  # the options that are set, while they are out of sight
        self.more = button("More options")
        self.more.setCheckable(True)
        self.fields = self._make_fields()
        self._options = holder(self._grid([name for name, *_ in _OPTIONS], "output", "more"))
        self._lay_out()
        self._systems.currentTextChanged.connect(self.changed)
        self._hosts.currentTextChanged.connect(self.changed)
        self.recurrence.changed.connect(self.changed)
        self._clusters.currentTextChanged.connect(self.changed)
        self.sweep.changed.connect(self.changed)
        self.changed.connect(self._show_folded)
        self.more.toggled.connect(self._show_folded)
        self.command.returnPressed.connect(self.entered)
        self.more.toggled.connect(self._options.setVisible)
        for choice in (self.mode, self.when):
            choice.changed.connect(self._update_for_choices)
        self.fill({})

    def draft(self) -> Draft:
        draft = {name: self._editor(name).text() for name in self.fields} | self.recurrence.values()
        draft |= {"mode": self.mode.value(), "when": self.when.value(), "job_file": self.job_file}
        draft["earlier_tasks"] = self.sweep.earlier_tasks
        return {name: text for name, text in draft.items() if text}

    def fill(self, draft: Draft) -> None:
        draft = {"chdir": self._editor("chdir").text() or current_folder()} | draft
        self.recurrence.fill(draft)
        self.job_file = draft.get("job_file", "")
        for name in self.fields:
            self._editor(name).setText(draft.get(name, ""))
        self.sweep.fill(draft)
        self.mode.choose(draft.get("mode", "batch"))
        self.when.choose(draft.get("when", "now"))
        self.more.setChecked(bool(self._options_set()))
        self._options.setVisible(self.more.isChecked())
        self._offer_clusters()
        self._update_for_choices()

    def pin(self, host: str) -> None:
        self._hosts.setText(host)

    def help_for(self, widget: QWidget | None) -> str:
        """The help of the field that the widget belongs to."""
        fields = (
            field for field in self.findChildren(Field) if widget and field.isAncestorOf(widget)
        )
        return next((field.help for field in fields), "")

    def show_error(self, key: str | None, message: object = "") -> bool:
        """Show a message beside one field alone. False if there is no such field."""
        for name, field in self.fields.items():
            field.show_error(message if name == key else "")
        if key in self.fields and self._options.isAncestorOf(self.fields[key]):
            self.more.setChecked(True)
        return key in self.fields

    def offer_hosts(self) -> None:
        hosts = self._link.hosts
        self._offer_clusters()
        kinds = {(host.os, host.release) for host in hosts.values() if host.os}
        systems = {str(name) for name, _ in kinds} | {each for _, each in kinds if each}
        self._systems.offer(["any", *sorted(systems)])
        if len(hosts) + 1 != self._hosts.count():
            self._hosts.offer(sorted(hosts, key=natural_order))

    def _options_set(self) -> list[str]:
        return [
            f"{field.editor.accessibleName()}: {text}"
            for name, field in self.fields.items()
            if self._options.isAncestorOf(field) and (text := self._editor(name).text().strip())
        ]

    def _show_folded(self) -> None:
        self.folded.display("" if self.more.isChecked() else " · ".join(self._options_set()))
        self.folded.setToolTip(wording.tip(self.folded.text()))

    def _folder(self) -> str:
        return os.path.expanduser(self._editor("chdir").text().strip())

    def _offer_clusters(self) -> None:
        clusters = self._link.status.clusters if self._link.status else ()
        self._clusters.offer(clusters)
        # A template may name one that this pool lacks, and that must not be hidden.
        self.fields["cluster"].setVisible(bool(clusters or self._clusters.text()))

    def _editor(self, name: str) -> QLineEdit | EditableChoice:
        editor = self.fields[name].editor
        assert isinstance(editor, QLineEdit | EditableChoice)
        return editor

    def _make_fields(self) -> dict[str, Field]:
        def field(name: str, title: str, editor: QWidget, *beside: QWidget) -> tuple[str, Field]:
            return name, Field(title, editor, *beside, help=_HELP.get(name) or BY_NAME[name].help)

        output = line_edit("", "maxrm-ID.out")
        fields = dict(
            [
                field("command", "Co&mmand", self.command, button("Add a file…", self._add_file)),
                ("chdir", folder_field(line_edit(""))),
                field("at", "Not before", line_edit("", "22:00, tomorrow 06:00 or +2h")),
                field("os", "Operating system", self._systems),
                field("cluster", "Cluster", self._clusters),
                field("host", "Host", self._hosts),
                *(field(n, title, line_edit("", hint)) for n, title, hint in _NEEDS + _OPTIONS),
                field("output", "Output file", output, button("Browse…", self._choose_output)),
                field("more", "Other flags", line_edit("", "e.g. --env K=V --hold")),
            ]
        )
        fields |= self.sweep.fields
        for each in fields.values():
            if isinstance(each.editor, QLineEdit):
                each.editor.textChanged.connect(self.changed)
        return fields

    def _grid(self, names: list[str], *wide: str) -> QGridLayout:
        grid = QGridLayout()
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(10)
        for place, name in enumerate(names):
            grid.addWidget(self.fields[name], place // 4, place % 4)
            grid.setColumnStretch(place % 4, 1)
        span = 4 // len(wide)
        for place, name in enumerate(wide):
            grid.addWidget(self.fields[name], len(names) // 4, place * span, 1, span)
        return grid

    def _lay_out(self) -> None:
        fields = self.fields
        mode = Field("Run as", self.mode, help=_HELP["mode"])
        when = Field("Start", self.when, help=_HELP["when"])
        choices = row(mode, when, None, gap=16)
        layout = column(
            fields["command"],
            fields["chdir"],
            self.sweep,
            column(choices, self._advice, gap=5),
            fields["at"],
            self.recurrence,
            self._grid([name for name, *_ in _NEEDS], "os", "host"),
            fields["cluster"],
            row(self.more, (self.folded, 1)),
            self._options,
            gap=12,
        )
        layout.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.setLayout(layout)

    def _update_for_choices(self) -> None:
        batch = self.mode.value() == "batch"
        case = self.when.value() if batch else self.mode.value()
        self.when.setEnabled(batch)
        self.sweep.setEnabled(batch)
        self.fields["at"].setVisible(case == "at")
        self.recurrence.setVisible(case == "recurring")
        self._advice.display(_ADVICE[case])
        for name in self.fields.keys() & BATCH_ONLY:
            self.fields[name].setEnabled(batch)
        self.changed.emit()

    def _add_file(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "A file for the command", self._folder())[0]:
            path, before = short_path(path, self._folder()), self.command.text().rstrip()
            word = path if before else os.path.join(".", path)  # a program needs its folder
            self.command.setText(f"{before} {shlex.quote(word)}".lstrip())
            self.command.setFocus()

    def _choose_output(self) -> None:
        if path := QFileDialog.getSaveFileName(self, "The job's output", self._folder())[0]:
            self._editor("output").setText(short_path(path, self._folder()))
