"""The list of views, under the name of the pool."""

from PySide6.QtCore import QEvent, QSize, Qt
from PySide6.QtWidgets import QFrame, QLabel, QListWidget

from maxrm.gui.kit import icons
from maxrm.gui.kit.controls import Text, column, row

VIEWS = {
    "Submit": "play",
    "Jobs": "list",
    "Sessions": "prompt",
    "Hosts": "screen",
    "Schedule": "calendar",
    "Admin": "chart",
    "Set up": "nodes",
}


class Sidebar(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("sidebar")
        self.pool, self.user = Text("maxrm", size=1.15, bold=True), Text(tone="muted", size=0.9)
        self.views = QListWidget()
        self.views.setAccessibleName("Views")
        self.views.setIconSize(QSize(18, 18))
        self.views.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.views.addItems([f" {name}" for name in VIEWS])
        logo = QLabel()
        logo.setPixmap(icons.program_icon().pixmap(QSize(32, 32), self.devicePixelRatio()))
        top = row(logo, (column(self.pool, self.user, gap=0), 1), margin=4)
        self.setLayout(column(top, (self.views, 1), gap=12, margin=10))
        self.setFixedWidth(self.fontMetrics().horizontalAdvance("0") * 14 + 58)
        self._draw_icons()

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.StyleChange and hasattr(self, "views"):
            self._draw_icons()
        return super().event(event)

    def _draw_icons(self) -> None:
        for place, drawing in enumerate(VIEWS.values()):
            self.views.item(place).setIcon(icons.icon(drawing))
