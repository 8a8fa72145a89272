"""Drafts that are kept under a name."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QInputDialog, QMenu, QPushButton

from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import confirm
from maxrm.gui.kit.settings import Settings
from maxrm.gui.submit.draft import Draft


class Templates(QPushButton):
    def __init__(
        self, settings: Settings, draft: Callable[[], Draft], fill: Callable[[Draft], None]
    ) -> None:
        super().__init__("Templates")
        self._settings, self._draft, self._fill = settings, draft, fill
        self._menu = QMenu(self)
        self._menu.aboutToShow.connect(self._list)
        self.setProperty("menu", True)
        self.setMenu(self._menu)

    def _list(self) -> None:
        self._menu.clear()
        templates = sorted(self._settings.now.templates.items())
        for name, draft in templates:
            self._menu.addAction(wording.menu_text(name), partial(self._fill, draft))
        self._menu.addSeparator()
        self._menu.addAction("Save this form as a template…", self._save)
        if templates:
            removal = self._menu.addMenu("Delete a template")
            for name, _ in templates:
                removal.addAction(wording.menu_text(name), partial(self._delete, name))

    def _save(self) -> None:
        draft = self._draft()
        name, agreed = QInputDialog.getText(
            self, "Save a template", "Name of the template:", text=draft.get("name", "")
        )
        if not agreed or not (name := name.strip()):
            return
        taken = name in self._settings.now.templates
        if not taken or confirm(self, f"Replace the template {name}?", "It is lost.", "Replace"):
            self._settings.change(templates={name: draft})

    def _delete(self, name: str) -> None:
        if confirm(self, f"Delete the template {name}?", "This cannot be undone.", "Delete"):
            self._settings.change(templates={name: None})
