"""A dialog that stays open, with what was typed, until the pool has accepted it."""

from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QWidget

from maxrm.gui.kit.controls import Field, Item, Notice, button, column, row


class FormDialog(QDialog):
    """Connect to `go.clicked`, then call `accept` or `refuse`. It is deleted as it closes."""

    def __init__(self, parent: QWidget, title: str, verb: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(self.fontMetrics().horizontalAdvance("0") * 70)
        self.notice, self.go = Notice(), button(verb, primary=True)
        self.go.setDefault(True)
        self.fields: Mapping[str, Field] = {}

    def lay_out(self, *items: Item) -> None:
        buttons = row(None, button("Cancel", self.reject), self.go)
        self.setLayout(column(*items, None, self.notice, buttons, gap=12, margin=18))

    def begin(self) -> None:
        self.refuse("")
        self.go.setEnabled(False)

    def refuse(self, error: object) -> None:
        """Show the error beside the field that it names, or else above the buttons."""
        blamed = self.fields.get(getattr(error, "field", None) or "")
        for field in self.fields.values():
            field.show_error(error if field is blamed else "")
        self.notice.display("" if blamed else error)
        self.go.setEnabled(True)
        if blamed:
            blamed.editor.setFocus()
        self.resize(self.width(), max(self.height(), self.heightForWidth(self.width())))
