"""The tray icon, its menu, and the idle watcher that runs behind it."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QIcon, QPainter
from PySide6.QtWidgets import QApplication, QMenu, QSystemTrayIcon

from maxrm.client import InvalidInput, MaxrmError
from maxrm.client.desktop import owner
from maxrm.gui.kit import icons, wording
from maxrm.gui.kit.theme import Theme, colours
from maxrm.gui.tray.panel import OwnerPanel

_MAX_LISTED = 8
_RETRY_S = 10.0


class Tray(QSystemTrayIcon):
    """`accounts` limits the pools that are told of input, as for `maxrm owner watch`."""

    def __init__(self, accounts: Sequence[str] = ()) -> None:
        super().__init__(icons.program_icon())
        self.panel, self.menu = OwnerPanel(), QMenu()
        self._shown: object = None
        self.setContextMenu(self.menu)
        self.activated.connect(self._clicked)
        self.panel.changed.connect(self._update)
        self.panel.refused.connect(self.open_panel)
        self.panel.workers.spawn(partial(self._watch, accounts))
        self._update()

    def open_panel(self) -> None:
        self.panel.show()
        self.panel.raise_()
        self.panel.activateWindow()

    def stop(self) -> None:
        self.panel.timer.stop()
        self.panel.workers.stop()

    def _watch(self, accounts: Sequence[str]) -> None:
        workers = self.panel.workers
        while not workers.stopped.is_set():
            ended: list[MaxrmError | None] = []
            try:
                with owner.watching(accounts, ended.append):
                    workers.post(self.panel.sensing.display)
                    while not (ended or workers.stopped.wait(0.5)):
                        pass
            except MaxrmError as error:
                ended = [error]
            cause = next(filter(None, ended), "the desktop session has ended")
            workers.post(
                partial(self.panel.sensing.display, f"your input is not sensed: {cause}", "warn")
            )
            if isinstance(cause, InvalidInput):
                workers.post(self.open_panel)
                return
            workers.stopped.wait(_RETRY_S)

    def _clicked(self, reason: QSystemTrayIcon.ActivationReason) -> None:
        if reason == QSystemTrayIcon.ActivationReason.Trigger:
            self.open_panel()

    def _update(self) -> None:
        pools, headline = self.panel.pools, self.panel.headline.text()
        guests = [f"{g.name} of {g.user}, {g.state}" for each in pools for g in each.guests]
        if (headline, guests) == self._shown:
            return
        self._shown = (headline, guests)
        self.menu.clear()
        more = [f"and {len(guests) - _MAX_LISTED} more"] if guests[_MAX_LISTED:] else []
        for line in (headline or "maxrm", *(guests[:_MAX_LISTED] or ["No guests"]), *more):
            self.menu.addAction(wording.menu_text(line)).setEnabled(False)
        self.menu.addSeparator()
        self.menu.addActions(list(self.panel.verbs.values()))
        self.menu.addSeparator()
        self.menu.addAction("Show details", self.open_panel)
        self.menu.addAction("Quit", QApplication.quit)
        self.setToolTip(f"{headline}: {wording.counted(len(guests), 'guest')}")
        state = pools[0].state if pools else "unknown"
        badge = {"claimed": "lock", "unknown": "question", "present": "person"}.get(state)
        self.setIcon(_badged(badge or ("play" if guests else "tick")))


def _badged(drawing: str) -> QIcon:
    pixmap, tones = icons.program_icon().pixmap(64, 64), colours()
    with QPainter(pixmap) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(tones["base"])
        painter.drawEllipse(QRectF(26, 26, 38, 38))
        icons.draw(painter, drawing, tones["text"], QRectF(32, 32, 26, 26))
    return QIcon(pixmap)


def run(app: QApplication, accounts: Sequence[str]) -> int:
    """Where the desktop has no tray, the window opens instead, and closing it quits."""
    Theme(app).choose("desktop")
    tray = Tray(accounts)
    tray.show()
    app.setQuitOnLastWindowClosed(not tray.isSystemTrayAvailable())
    if not tray.isSystemTrayAvailable():
        tray.open_panel()
    status = app.exec()
    tray.stop()
    return status
