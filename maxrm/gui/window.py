"""The main window."""

import gc
from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtGui import QActionGroup, QCloseEvent, QKeySequence
from PySide6.QtWidgets import QApplication, QMainWindow, QMenu, QStackedWidget

from maxrm.client import Client
from maxrm.client.pools import pool_names
from maxrm.gui.first_start.view import FirstStart
from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import Text, column, every, holder, row
from maxrm.gui.kit.overlays import Dimmer, FloatingNotice
from maxrm.gui.kit.settings import Settings
from maxrm.gui.kit.theme import Theme
from maxrm.gui.kit.workers import Workers
from maxrm.gui.link import PoolLink
from maxrm.gui.pool_views import PoolViews
from maxrm.gui.sidebar import VIEWS, Sidebar
from maxrm.model.pools.config import EMBEDDED_NAME
from maxrm.model.units import format_duration

_THEMES = {"desktop": "As the desktop", "light": "Light", "dark": "Dark"}
_NOTICE_MS = 15_000


class MainWindow(QMainWindow):
    def __init__(self, theme: Theme, settings: Settings, pool: str | Client | None = None) -> None:
        super().__init__()
        self._theme, self._settings, self._workers = theme, settings, Workers(self)
        self.sidebar, self._pages = Sidebar(), QStackedWidget()
        self.banner, self.dimmer = FloatingNotice(self, margin=2), Dimmer(self._pages)
        self.first_start, self.summary = FirstStart(self._workers), Text(tone="muted")
        self._pages.addWidget(self.first_start)
        content = column((self._pages, 1), margin=12)
        self.setCentralWidget(holder(row(self.sidebar, (content, 1), gap=0)))
        self.statusBar().addPermanentWidget(self.summary)
        self.statusBar().setSizeGripEnabled(False)
        self.resize(1200, 700)
        self.space = self._open(pool)
        self._pools_menu = self._make_menus()
        settings.restore_layout(self)
        self.space.hosts.shape.choose(settings.now.choices.get("hosts", ""))
        self.space.jobs.whose.choose(settings.now.choices.get("jobs", ""))
        self.sidebar.views.currentRowChanged.connect(self._turn_page)
        self.first_start.pool_added.connect(self.use_pool)
        self.first_start.pool_chosen.connect(self._begin_with)
        pools = pool_names()
        self._list_pools(pools)
        is_new = pool is None and pools == [EMBEDDED_NAME]
        self.show_view(settings.now.choices.get("view", "Set up" if is_new else "Submit"))
        every(1, self.banner, self._show_problem)
        self._show_problem()

    @property
    def view(self) -> str:
        return list(VIEWS)[self.sidebar.views.currentRow()]

    def show_view(self, name: str) -> None:
        self.sidebar.views.setCurrentRow(list(VIEWS).index(name) if name in VIEWS else 0)
        (self.space.first_stop(self.view) or self.first_start.alone).setFocus()

    def use_pool(self, name: str) -> None:
        if name != self.first_start.pool:
            self._remember()
            self.space.close()
            self.space = self._open(name)
            self._settings.restore_layout(self)
            self._turn_page()
        self._workers.call(self, pool_names, self._list_pools, self.banner.display)

    def closeEvent(self, event: QCloseEvent) -> None:
        self._remember()
        self.space.disconnect_pool()
        self._workers.stop()

    def _remember(self) -> None:
        self._settings.save_layout(self)
        hosts, jobs = self.space.hosts.shape.value(), self.space.jobs.whose.value()
        view = "Submit" if self.view == "Set up" else self.view
        self._settings.change(choices={"view": view, "hosts": hosts, "jobs": jobs})

    def _open(self, pool: str | Client | None) -> PoolViews:
        space = PoolViews(PoolLink(pool), self._settings, self)
        self.first_start.pool = pool if isinstance(pool, str) else None
        for view in space.views.values():
            self._pages.addWidget(view)
        space.notices.on_desktop = self._settings.now.choices.get("notices") != "off"
        space.notices.told.connect(self._announce)
        space.view_wanted.connect(self.show_view)
        space.link.problem_changed.connect(self._show_problem)
        space.link.status_changed.connect(self._show_status)
        self.setWindowTitle("maxrm")
        self.sidebar.pool.display(self.first_start.pool or "maxrm")
        self.sidebar.user.display("connecting…")
        self.summary.display("")
        return space

    def _make_menus(self) -> QMenu:
        pool, view = self.menuBar().addMenu("&Pool"), self.menuBar().addMenu("&View")
        pools = pool.addMenu("&Switch to")
        pool.addAction("&Join or build a pool…", partial(self.show_view, "Set up"))
        pool.addSeparator()
        pool.addAction("&Quit", QKeySequence("Ctrl+Q"), self.close)
        for number, name in enumerate(VIEWS, 1):
            view.addAction(name, QKeySequence(f"Ctrl+{number}"), partial(self.show_view, name))
        view.addSeparator()
        colours, group = view.addMenu("&Colours"), QActionGroup(self)
        for choice, title in _THEMES.items():
            entry = group.addAction(colours.addAction(title, partial(self._choose_theme, choice)))
            entry.setCheckable(True)
            entry.setChecked(choice == self._theme.choice)
        notices = view.addAction("Desktop &notices when my jobs end")
        notices.setCheckable(True)
        notices.setChecked(self.space.notices.on_desktop)
        notices.toggled.connect(self._choose_notices)
        return pools

    def _list_pools(self, names: list[str]) -> None:
        self._pools_menu.clear()
        for name in names:
            self._pools_menu.addAction(
                wording.menu_text(_title(name)), partial(self.use_pool, name)
            )

    def _choose_theme(self, choice: str) -> None:
        self._theme.choose(choice)
        self._settings.change(choices={"theme": choice})

    def _choose_notices(self, on: bool) -> None:
        self.space.notices.on_desktop = on
        self._settings.change(choices={"notices": "on" if on else "off"})

    def _begin_with(self, pool: str) -> None:
        self.use_pool(pool)
        self.show_view("Submit")

    def _turn_page(self) -> None:
        self._pages.setCurrentWidget(self.space.views.get(self.view, self.first_start))
        self._show_problem()

    def _announce(self, text: str) -> None:
        self.statusBar().showMessage(text, _NOTICE_MS)
        QApplication.alert(self)

    def _show_problem(self) -> None:
        link = self.space.link
        age = wording.maybe(lambda seconds: format_duration(round(seconds)), link.stale_s)
        self.dimmer.dim(bool(age) and self.view not in ("Submit", "Set up"))
        if link.problem:
            stale = age and f" What you see is {age} old."
            self.banner.display(f"Reconnecting: {link.problem}.{stale}", "warn")
        else:
            self.banner.display((link.status and link.status.problem) or self._settings.problem)

    def _show_status(self) -> None:
        if status := self.space.link.status:
            self.first_start.pool = status.pool
            self.setWindowTitle(f"{_title(status.pool)} \N{EN DASH} maxrm")
            self.sidebar.pool.display(status.pool)
            self.sidebar.user.display(status.user + (", admin" if status.admin else ""))
            waiting = sum(status.jobs.get(state, 0) for state in ("queued", "deferred", "held"))
            self.summary.display(
                f"{wording.counted(len(status.hosts), 'host')} · {status.jobs.get('running', 0):,} "
                f"running · {waiting:,} waiting · scheduler on {status.master}  "
            )
        self._show_problem()


def _title(pool: str) -> str:
    return "This machine" if pool == EMBEDDED_NAME else pool


def run(app: QApplication, pool: str | None) -> int:
    settings, theme = Settings(), Theme(app)
    theme.choose(settings.now.choices.get("theme", "desktop"))
    window = MainWindow(theme, settings, pool)
    window.show()
    # A full collection would otherwise walk all of Qt's and numpy's objects, and be felt.
    QTimer.singleShot(0, gc.freeze)
    return app.exec()
