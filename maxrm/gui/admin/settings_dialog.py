"""A dialog for the attributes of one element of the pool file."""

from collections.abc import Mapping
from typing import NamedTuple

from PySide6.QtWidgets import QGridLayout, QWidget

from maxrm.gui.kit.controls import Field, Text, line_edit
from maxrm.gui.kit.dialogs import FormDialog


class Setting(NamedTuple):
    title: str
    hint: str  # shown while it is empty
    help: str


HOST_SETTINGS = {
    "owner": Setting("Owner", "whoever is there", "The account of the person whose desktop it is."),
    "dedicated": Setting(
        "Dedicated", "no", "Yes if it has no owner, so that its jobs never give way."
    ),
    "tags": Setting("Tags", "none", "Words that jobs can ask for, with commas between them."),
    "cpus": Setting("CPUs", "all", "How many of its CPUs jobs may use."),
    "memory": Setting("Memory", "all", "How much of its memory jobs may use, such as 16G."),
    "ip": Setting("IP address", "by its name", "The address at which the pool reaches it."),
}
OWNER_RULES = {
    "idle": Setting("Lend a desktop after", "10m", "This long with no input, such as 20m."),
    "grace": Setting("Move guests away after", "2m", "This long since the owner came back."),
    "cpu": Setting("Load that counts as an owner", "30%", "A share of the CPUs, or off."),
    "open-patterns": Setting(
        "Show owners' weekly patterns to all",
        "no",
        "Yes lets every user see when owners are there.",
    ),
}


class SettingsDialog(FormDialog):
    def __init__(
        self,
        parent: QWidget,
        title: str,
        settings: Mapping[str, Setting],
        values: Mapping[str, str],
    ) -> None:
        super().__init__(parent, title, "OK")
        self._before = values
        self.editors = {
            key: line_edit("", s.hint, values.get(key, "")) for key, s in settings.items()
        }
        self.fields = {key: Field(s.title, self.editors[key]) for key, s in settings.items()}
        grid = QGridLayout()
        grid.setSpacing(10)
        for place, (key, setting) in enumerate(settings.items()):
            grid.addWidget(self.fields[key], place, 0)
            grid.addWidget(Text(setting.help, "muted", wrap=True), place, 1)
        for place in (0, 1):
            grid.setColumnStretch(place, 1)
        self.lay_out(grid)
        self.resize(self.minimumWidth(), self.heightForWidth(self.minimumWidth()))

    def changed_values(self) -> dict[str, str]:
        """An empty one is to be removed."""
        typed = {key: editor.text().strip() for key, editor in self.editors.items()}
        return {key: text for key, text in typed.items() if text != self._before.get(key, "")}
