"""The frame of a view that has a searchable list above, and the chosen row's details below."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence, QShortcut
from PySide6.QtWidgets import QLineEdit, QMenu, QPushButton, QSplitter, QWidget

from maxrm.gui.kit.controls import button, line_edit

_WITHIN = Qt.ShortcutContext.WidgetWithChildrenShortcut


def search_box(view: QWidget, name: str, keys: str = "Ctrl+F") -> QLineEdit:
    box = line_edit(name, name)
    box.setClearButtonEnabled(True)
    box.setMinimumWidth(130)
    QShortcut(QKeySequence(keys), view, box.setFocus).setContext(_WITHIN)
    return box


def menu_button(title: str, menu: QMenu) -> QPushButton:
    made = button(title)
    made.setProperty("menu", True)
    made.setMenu(menu)
    return made


def split(name: str, above: QWidget, below: QWidget) -> QSplitter:
    splitter = QSplitter(Qt.Orientation.Vertical)
    splitter.setObjectName(name)
    splitter.setChildrenCollapsible(False)
    splitter.setHandleWidth(10)
    splitter.addWidget(above)
    splitter.addWidget(below)
    splitter.setSizes([1000, 1000])
    return splitter


def action(owner: QWidget, title: str, act: Callable[[], object], keys: str = "") -> QAction:
    """An entry of the owner's context menu, whose keys work while the owner has the focus."""
    made = QAction(title, owner)
    made.setShortcut(keys)
    made.setShortcutContext(_WITHIN)
    made.triggered.connect(lambda: act())
    owner.addAction(made)
    owner.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
    return made


def button_for(entry: QAction) -> QPushButton:
    made = button(entry.text(), entry.trigger)
    made.setToolTip(entry.shortcut().toString())
    made.setEnabled(entry.isEnabled())
    entry.enabledChanged.connect(made.setEnabled)
    return made
