"""The part of the form that repeats the command, for numbers, files, lines or a grid of values."""

import glob
import json
import os
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFileDialog, QLineEdit, QWidget

from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import Field, button, chooser, column, line_edit, row
from maxrm.gui.submit.draft import Draft

_KINDS = {
    "Once": "",
    "For a range of numbers": "array",
    "For each file": "each-file",
    "For each line of a file": "each-line",
    "For a grid of values": "grid",
}
_EARLIER = "earlier_tasks"


class SweepEditor(QWidget):
    """Only the chosen kind's field is shown and filled, unless a draft came with several."""

    changed = Signal()

    def __init__(self, folder: Callable[[], str]) -> None:
        super().__init__()
        self._folder, self.earlier_tasks = folder, ""
        self.kind = chooser("Repeat", _KINDS)
        self.fields = {
            "array": Field(
                "Numbers, as {task}",
                line_edit("", "e.g. 1-100"),
                help="Ranges such as 1-100 or 0-15:4. With %8 at the end, eight tasks run at once.",
            ),
            "each-file": Field(
                "Files, as {file} and {stem}",
                line_edit("", "e.g. data/*.csv"),
                button("Browse…", self._choose_files),
                help="A pattern of files in the job's folder. {stem} is a name without its ending.",
            ),
            "each-line": Field(
                "File of lines, as {line}",
                line_edit("", "e.g. samples.txt"),
                button("Browse…", self._choose_lines),
                help="A file in the job's folder. Each line that is not blank makes a task.",
            ),
            "grid": Field(
                "Values, as {NAME}",
                line_edit("", "e.g. rate=0.1,0.01 seed=1,2,3"),
                help="Names with their values. There is a task for each combination.",
            ),
        }
        about = "Run the command many times, as the tasks of one array."
        self.kind_field = Field("Repeat", self.kind, help=about)
        values = column(*self.fields.values(), None, gap=6)
        self.setLayout(row(column(self.kind_field, None), (values, 1), gap=10))
        self.kind.activated.connect(self._choose)

    def fill(self, draft: Draft) -> None:
        """Call this after the fields have their texts."""
        self.earlier_tasks = draft.get(_EARLIER, "")
        self.kind.removeItem(len(_KINDS))
        if self.earlier_tasks:
            count = wording.counted(len(json.loads(self.earlier_tasks)["tasks"]), "earlier task")
            self.kind.addItem(f"For {count}", _EARLIER)
        given = [name for name in (*self.fields, _EARLIER) if draft.get(name)]
        self.kind.setCurrentIndex(self.kind.findData(given[0] if given else ""))
        self._show(given)

    def _choose(self) -> None:
        kind = self.kind.currentData()
        if kind != _EARLIER:
            self.earlier_tasks = ""
            self.kind.removeItem(len(_KINDS))
        for name in self.fields.keys() - {kind}:
            self._editor(name).clear()
        self._show([kind])
        if kind in self.fields:
            self._editor(kind).setFocus()
        self.changed.emit()

    def _show(self, kinds: list[str]) -> None:
        for name, field in self.fields.items():
            field.setVisible(name in kinds)

    def _editor(self, name: str) -> QLineEdit:
        editor = self.fields[name].editor
        assert isinstance(editor, QLineEdit)
        return editor

    def _choose_files(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "The files' folder", self._folder()):
            pattern = os.path.join(glob.escape(short_path(folder, self._folder())), "*")
            self._editor("each-file").setText(pattern.removeprefix("./"))

    def _choose_lines(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "The file of lines", self._folder())[0]:
            self._editor("each-line").setText(short_path(path, self._folder()))


def short_path(path: str, folder: str) -> str:
    """Relative to the folder, if it lies within that."""
    return str(Path(path).relative_to(folder)) if Path(path).is_relative_to(folder) else path
