"""The panel that shows what would happen if the form were submitted now."""

import re
import shlex

from PySide6.QtWidgets import QApplication, QPlainTextEdit, QWidget

from maxrm.client import Explanation
from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import Text, button, card, column, heading, row, scrolling
from maxrm.gui.kit.theme import fixed_font
from maxrm.gui.submit.placement import PlacementView, advantage, matching


class PreviewPanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.headline, self.detail = Text(size=1.35, bold=True, wrap=True), Text(wrap=True)
        self.count = Text(tone="muted")
        self.placement = PlacementView()
        self.line, self._line = QPlainTextEdit(), ""
        self.line.setReadOnly(True)
        self.line.setTabChangesFocus(True)
        self.line.setFont(fixed_font())
        self.line.setAccessibleName("The same as a command")
        self.line.setFixedHeight(self.line.fontMetrics().lineSpacing() * 5 + 20)
        self.copy = button("Copy", lambda: QApplication.clipboard().setText(self._line))
        where = column(
            column(self.count, self.headline, self.detail, gap=4), self.placement, None, gap=14
        )
        command = card(row((heading("As a command"), 1), self.copy), self.line)
        self._task_count, self.tasks = heading(""), Text(wrap=True)
        self.tasks.setFont(fixed_font())
        self._sweep = card(self._task_count, self.tasks)
        self._sweep.hide()
        self.setLayout(column((card(scrolling(where)), 1), self._sweep, command, gap=12))

    def show_tasks(self, count: int, commands: list[str]) -> None:
        self._sweep.setVisible(count > 0)
        first = ", which begin with" if count > len(commands) else ""
        self._task_count.display(wording.counted(count, "task") + first)
        self.tasks.display("\n".join(wording.one_line(command, 150) for command in commands))

    def show_command(self, command: list[str]) -> None:
        self._line = shlex.join(command)
        if (
            shown := wording.printable(self._folded(command[:500])[:5000])
        ) != self.line.toPlainText():
            self.line.setPlainText(shown)
        self.copy.setEnabled(bool(command))

    def _folded(self, command: list[str]) -> str:
        """Wrap the command as for a shell, but never between a flag and its value."""
        room = self.line.viewport().width() // self.line.fontMetrics().horizontalAdvance("0") - 6
        parts: list[str] = []
        for word in map(shlex.quote, command):
            if parts and re.fullmatch(r"--[\w-]*", parts[-1]) and not word.startswith("--"):
                word = f"{parts.pop()} {word}"
            parts.append(word)
        lines = parts[:1]
        for part in parts[1:]:
            if len(lines[-1]) + len(part) < room:
                lines[-1] += f" {part}"
            else:
                lines.append(f"  {part}")
        return " \\\n".join(lines)

    def show_advice(self, headline: str, detail: str) -> None:
        self.count.display("Where it would run")
        self.headline.display(headline)
        self.detail.display(wording.sentence(detail))
        self.placement.update_from(None)

    def update_from(self, preview: Explanation, later: bool) -> None:
        placement = preview.placement
        if placement is None:
            self.show_advice("It leaves this pool's hosts", f"{preview.summary}.")
            return
        if placement.best:
            host = placement.best[0].host
            headline = f"{host} would be picked" + (" now" if later else "")
            detail = advantage(placement)
        else:
            headline, detail = "It would have to wait", f"{preview.summary}."
        if preview.state == "deferred" and preview.expected_start_at:
            detail += f" Its earliest start is {wording.moment(preview.expected_start_at)}."
        elif preview.expected_start_at and not placement.best:
            detail += f" Its likely start is {wording.moment(preview.expected_start_at)}."
        self.headline.display(headline)
        self.detail.display(wording.sentence(detail))
        self.placement.update_from(placement)
        hosts = wording.counted(placement.hosts, "host")
        self.count.display(f"{matching(placement):,} of {hosts} can take it now")
