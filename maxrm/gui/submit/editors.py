"""The fields of the submit form."""

import os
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
from maxrm.gui.submit.draft import BATCH_ONLY, BY_NAME, Draft
from maxrm.gui.submit.recurrence import Recurrence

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
    ("array", "Array of tasks", "e.g. 1-100%8"),
    ("after", "After job", "its id"),
    ("retries", "Retries", "0"),
    ("tag", "Host tags", "e.g. matlab"),
    ("priority", "Priority", "0"),
    ("queue", "Queue", "the default"),
    ("account", "Account", "your own"),
)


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
        self.recurrence = Recurrence()
        self.more = button("More options")
        self.more.setCheckable(True)
        self.fields = self._make_fields()
        self._options = holder(self._grid([name for name, *_ in _OPTIONS], "more"))
        self._lay_out()
        self._systems.currentTextChanged.connect(self.changed)
        self._hosts.currentTextChanged.connect(self.changed)
        self.recurrence.changed.connect(self.changed)
        self._clusters.currentTextChanged.connect(self.changed)
        self.command.returnPressed.connect(self.entered)
        self.more.toggled.connect(self._options.setVisible)
        for choice in (self.mode, self.when):
            choice.changed.connect(self._update_for_choices)
        self.fill({})

    def draft(self) -> Draft:
        draft = {name: self._editor(name).text() for name in self.fields} | self.recurrence.values()
        draft |= {"mode": self.mode.value(), "when": self.when.value(), "job_file": self.job_file}
        return {name: text for name, text in draft.items() if text}

    def fill(self, draft: Draft) -> None:
        draft = {"chdir": self._editor("chdir").text() or _here()} | draft
        self.recurrence.fill(draft)
        self.job_file = draft.get("job_file", "")
        for name in self.fields:
            self._editor(name).setText(draft.get(name, ""))
        self.mode.choose(draft.get("mode", "batch"))
        self.when.choose(draft.get("when", "now"))
        self.more.setChecked(any(draft.get(name) for name, *_ in (*_OPTIONS, ("more",))))
        self._options.setVisible(self.more.isChecked())
        self._offer_clusters()
        self._update_for_choices()

    def pin(self, host: str) -> None:
        self._hosts.setText(host)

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
            self._hosts.offer(sorted(hosts, key=wording.natural))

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
        fields = {
            "command": Field("Co&mmand", self.command),
            "chdir": Field("Folder", line_edit(""), button("Browse…", self._browse)),
            "at": Field("Not before", line_edit("", "22:00, tomorrow 06:00 or +2h")),
            "os": Field("Operating system", self._systems),
            "cluster": Field("Cluster", self._clusters),
            "host": Field("Host", self._hosts),
            "more": Field("Other flags", line_edit("", "e.g. --env K=V --hold")),
        }
        fields |= {
            name: Field(title, line_edit("", hint)) for name, title, hint in _NEEDS + _OPTIONS
        }
        for name, field in fields.items():
            if name in BY_NAME:
                field.editor.setToolTip(wording.tip(BY_NAME[name].help))
            if isinstance(field.editor, QLineEdit):
                field.editor.textChanged.connect(self.changed)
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
        choices = row(Field("Run as", self.mode), Field("Start", self.when), None, gap=16)
        layout = column(
            fields["command"],
            fields["chdir"],
            column(choices, self._advice, gap=5),
            fields["at"],
            self.recurrence,
            self._grid([name for name, *_ in _NEEDS], "os", "host"),
            fields["cluster"],
            row(self.more, None),
            self._options,
            gap=12,
        )
        layout.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.setLayout(layout)

    def _update_for_choices(self) -> None:
        batch = self.mode.value() == "batch"
        case = self.when.value() if batch else self.mode.value()
        self.when.setEnabled(batch)
        self.fields["at"].setVisible(case == "at")
        self.recurrence.setVisible(case == "recurring")
        self._advice.display(_ADVICE[case])
        for name in self.fields.keys() & BATCH_ONLY:
            self.fields[name].setEnabled(batch)
        self.changed.emit()

    def _browse(self) -> None:
        editor = self._editor("chdir")
        if folder := QFileDialog.getExistingDirectory(self, "The job's folder", editor.text()):
            editor.setText(folder)


def _here() -> str:
    try:
        return os.getcwd()
    except OSError:
        return os.path.expanduser("~")
