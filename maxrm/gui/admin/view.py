"""The Admin view."""

from PySide6.QtWidgets import QWidget

from maxrm.gui.kit.parts import tabs
from maxrm.gui.link import PoolLink


class AdminView(QWidget):
    def __init__(self, link: PoolLink) -> None:
        super().__init__()
        self.tabs = tabs("Admin", {})
