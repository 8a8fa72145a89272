"""Adds, edits and removes hosts and the owners' rules, and applies that to the pool."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QPlainTextEdit, QWidget

from maxrm.client import MaxrmError
from maxrm.gui.admin.settings_dialog import HOST_SETTINGS, OWNER_RULES, Setting, SettingsDialog
from maxrm.gui.first_start.pool_file import hosts_in
from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import Text, button, card, column, confirm, heading, row
from maxrm.gui.kit.list_view import action, button_for, split
from maxrm.gui.kit.overlays import notice_over
from maxrm.gui.kit.table import Table
from maxrm.gui.kit.table_model import Column
from maxrm.gui.kit.theme import fixed_font
from maxrm.gui.link import PoolLink
from maxrm.gui.pool_reports import ask_to_trust, remarks_of
from maxrm.model.pools.reports import PoolReport
from maxrm.model.units import natural_order

if TYPE_CHECKING:
    from maxrm.client.management.pool_editing import PoolEditor
    from maxrm.formats.pool_file_editing import PoolFileText

Values = Mapping[str, str]
HostRow = tuple[str, Values]
_NAMES = Setting("Hosts", "e.g. ws41 lab[01-20]", "The names that you would give to ssh.")


def _column(key: str, setting: Setting) -> Column[HostRow]:
    return Column(setting.title, lambda host: host[1].get(key, ""), 12)


_COLUMNS: list[Column[HostRow]] = [
    Column("Host", lambda host: host[0], 16, lambda host: natural_order(host[0])),
    *(_column(key, setting) for key, setting in HOST_SETTINGS.items()),
]


class _Shown(NamedTuple):
    """What the tab shows of an editor. It is gathered by a worker, as a file can be large."""

    editor: "PoolEditor"
    hosts: dict[str, Values]
    rules: Values
    changes: list[str]
    difference: str


def _gather(editor: "PoolEditor") -> _Shown:
    file = editor.file
    return _Shown(editor, file.hosts(), file.owner_rules(), editor.changes(), editor.difference())


def _load(pool: str) -> _Shown:
    from maxrm.client.management.pool_editing import PoolEditor

    return _gather(PoolEditor(pool))


class PoolEditorTab(QWidget):
    def __init__(self, link: PoolLink) -> None:
        super().__init__()
        self._link = link
        self._shown: _Shown | None = None
        self._busy = False
        self.hosts: Table[HostRow] = Table(
            "Hosts in the pool file", _COLUMNS, lambda h: h[0], tie=lambda h: natural_order(h[0])
        )
        self._verbs = {
            "add": action(self.hosts, "Add hosts…", self._add),
            "edit": action(self.hosts, "Edit…", self._edit),
            "remove": action(self.hosts, "Remove", self._remove, "Del"),
            "rules": action(self.hosts, "Rules for owners…", self._edit_rules),
        }
        self._path, self.changes = Text(tone="muted"), Text(wrap=True)
        self.difference = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.difference.setAccessibleName("Changed lines of the pool file")
        self.difference.setFont(fixed_font())
        self._discard, self._apply = (
            button("Discard", self._reload),
            button("Apply", self._up, True),
        )
        top = row((heading("What will change"), 1), self._discard, self._apply)
        below = card(top, self.changes, (self.difference, 1))
        bar = row((self._path, 1), *map(button_for, self._verbs.values()))
        self.setLayout(column(bar, (split("pool file", self.hosts, below), 1), gap=10))
        self.notice = notice_over(self)
        self.hosts.chosen.connect(self._enable)
        self.hosts.opened.connect(self._edit)
        link.status_changed.connect(self._load_if_missing)
        self._enable()

    def showEvent(self, event: QShowEvent) -> None:
        if not (self._shown and self._shown.difference):
            self._reload()

    def _load_if_missing(self) -> None:
        if self.isVisible() and not (self._shown or self.hosts.advice):
            self._reload()

    def _reload(self) -> None:
        if (status := self._link.status) and not self._busy:
            self._link.workers.call(self, partial(_load, status.pool), self._show, self._unloaded)

    def _unloaded(self, error: MaxrmError) -> None:
        self._shown, self.hosts.advice = None, wording.sentence(f"{error}.")
        self.hosts.rows.replace(())
        self._enable()

    def _show(self, shown: _Shown) -> None:
        self._shown = shown
        self.hosts.rows.replace(shown.hosts.items())
        self._path.display(shown.editor.path)
        self.changes.display("\n".join(shown.changes) or "Nothing. The pool is as its file says.")
        self.difference.setPlainText(wording.printable(shown.difference))
        self._enable()

    def _enable(self) -> None:
        shown = None if self._busy else self._shown
        for name, verb in self._verbs.items():
            verb.setEnabled(
                bool(shown and (name in ("add", "rules") or self.hosts.selected_count()))
            )
        self._apply.setEnabled(bool(shown and (shown.changes or shown.difference)))
        self._discard.setEnabled(bool(shown and shown.difference))

    def _change(
        self,
        change: Callable[["PoolFileText"], object],
        done: Callable[[], object] = lambda: None,
        failed: Callable[[MaxrmError], object] | None = None,
    ) -> None:
        assert self._shown
        editor = self._shown.editor

        def work() -> _Shown:
            editor.edit(change)
            return _gather(editor)

        def changed(shown: _Shown) -> None:
            self._show(shown)
            done()

        self.notice.display()
        self._link.workers.call(self, work, changed, failed or self.notice.display)

    def _ask(
        self, dialog: SettingsDialog, change: Callable[[Values, "PoolFileText"], object]
    ) -> None:
        def keep() -> None:
            dialog.begin()
            self._change(partial(change, dialog.changed_values()), dialog.accept, dialog.refuse)

        dialog.go.clicked.connect(keep)
        dialog.open()

    def _add(self) -> None:
        def add(values: Values, file: "PoolFileText") -> None:
            settings = dict(values)
            file.add_hosts(hosts_in(settings.pop("hosts", "")), settings)

        self._ask(SettingsDialog(self, "Add hosts", {"hosts": _NAMES} | HOST_SETTINGS, {}), add)

    def _edit(self) -> None:
        if not self._verbs["edit"].isEnabled():
            return
        names, (first, *others) = zip(*self.hosts.selected(), strict=True)
        alike = {
            key: text for key, text in first.items() if all(o.get(key) == text for o in others)
        }
        dialog = SettingsDialog(self, f"Edit {wording.few(names, 3)}", HOST_SETTINGS, alike)
        self._ask(dialog, lambda values, file: file.change_hosts(names, values))

    def _remove(self) -> None:
        names = [name for name, _ in self.hosts.selected()]
        self._change(lambda file: file.change_hosts(names, None))

    def _edit_rules(self) -> None:
        assert self._shown
        dialog = SettingsDialog(self, "Rules for owners", OWNER_RULES, self._shown.rules)
        self._ask(dialog, lambda values, file: file.set_owner_rules(values))

    def _up(self) -> None:
        assert self._shown
        editor, workers = self._shown.editor, self._link.workers
        if not confirm(self, "Change the pool?", self.changes.text(), "Apply"):
            return

        def progress(line: str) -> None:
            workers.post(partial(self.notice.display, f"{line}…", "accent"))

        self._busy = True
        self._enable()
        work = partial(editor.apply, partial(ask_to_trust, workers, self), progress)
        workers.call(self, work, self._applied, self._not_applied)

    def _applied(self, report: PoolReport) -> None:
        self._busy = False
        tone = "bad" if report.failures else "warn" if report.warnings else "good"
        self.notice.display("\n".join(["The pool is changed.", *remarks_of(report)]), tone)
        self._reload()

    def _not_applied(self, error: MaxrmError) -> None:
        self._busy = False
        self.notice.display(error)
        self._enable()
