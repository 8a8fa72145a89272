import json
import re
import sys
from pathlib import Path

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAccessible, QColor
from PySide6.QtWidgets import QApplication, QHeaderView, QWidget

from benchmarks.fake_pool import FakePool
from maxrm.gui.kit import icons
from maxrm.gui.kit.settings import Settings
from maxrm.gui.kit.theme import COLOURS, is_dark
from maxrm.gui.sidebar import VIEWS

ROOT = Path(__file__).parents[2]


def test_every_view_is_reached_and_crossed_by_keys_and_fits_a_small_screen(account, open_window):
    ui = open_window(FakePool(hosts=8, jobs=8))
    ui.space.jobs.whose.choose("all")
    ui.space.jobs.table.select("8")
    ui.space.hosts.table.select("ws1")
    for number, view in enumerate(VIEWS, 1):
        ui.press(f"Ctrl+{number}")
        assert ui.window.view == view
        first, seen = QApplication.focusWidget(), []
        while not seen or seen[-1] is not first:
            ui.press("Tab")
            seen.append(QApplication.focusWidget())
            assert len(seen) < 80, f"Tab is caught in {seen[-1]}"
        assert ui.window.sidebar.views in seen
        unnamed = [widget for widget in seen if not _name(widget)]
        assert not unnamed, view
        least = ui.window.minimumSizeHint()
        assert least.width() <= 1200
        assert least.height() <= 640


def _name(widget: QWidget):
    return QAccessible.queryAccessibleInterface(widget).text(QAccessible.Text.Name)


def test_the_layout_is_remembered(ui, open_window):
    ui.window.resize(790, 600)
    table = ui.go("Hosts").table
    menu = table.column_menu()
    menu.aboutToShow.emit()
    next(entry for entry in menu.actions() if entry.text() == "Address").trigger()
    table.sortByColumn(2, Qt.SortOrder.DescendingOrder)
    ui.click("Tiles")
    ui.window.close()
    again = open_window()
    header: QHeaderView = again.space.hosts.table.horizontalHeader()
    address = [column.title for column in table.rows.columns].index("Address")
    assert (again.window.view, again.window.height()) == ("Hosts", 600)
    assert again.space.hosts.tiles.isVisible()
    assert not header.isSectionHidden(address)
    assert header.sortIndicatorSection() == 2


@pytest.mark.parametrize("text", ['{"version": 2, "history": 7}', "{", '{"version":1,"history":7}'])
def test_settings_that_are_newer_or_damaged_are_left_alone(account, qapp, text):
    path = Settings().path
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    settings = Settings()
    settings.change(history=["true"])
    assert str(path) in settings.problem
    assert (settings.now.history, path.read_text()) == (["true"], text)


def test_two_windows_keep_each_others_templates(account, qapp):
    one, two = Settings(), Settings()
    one.change(templates={"a": {"command": "true"}})
    two.change(templates={"b": {"command": "false"}})
    assert list(json.loads(one.path.read_text())["templates"]) == ["a", "b"]
    assert one.path.stat().st_mode & 0o077 == 0


def test_the_theme_follows_the_desktop(theme):
    theme.choice = "desktop"
    seen = []
    for scheme in (Qt.ColorScheme.Dark, Qt.ColorScheme.Light):
        QApplication.styleHints().colorSchemeChanged.emit(scheme)
        seen.append(is_dark())
    assert seen == [True, False]


@pytest.mark.parametrize("dark", [False, True])
def test_text_has_the_contrast_that_wcag_asks_for(dark):
    def luminance(name):
        parts = QColor(COLOURS[name][dark]).getRgbF()[:3]
        linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in parts]
        return 0.05 + sum(w * c for w, c in zip((0.2126, 0.7152, 0.0722), linear, strict=True))

    for tone in {"text"} | {tone for _, tone in icons.STATES.values()}:
        for ground in ("base", "window", "stripe"):
            low, high = sorted((luminance(tone), luminance(ground)))
            assert high / low >= 4.5, (tone, ground)


def test_the_documented_example_embeds_the_widgets(account, qapp, display):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/gui.md").read_text(), re.DOTALL)
    assert len([line for line in example.splitlines() if line]) <= 10
    check = """
from PySide6.QtCore import QTimer
from maxrm.gui.widgets import HostTable, JobTable, LoadChart, SubmitForm
def look():
    form, jobs, chart = (window.findChild(kind) for kind in (SubmitForm, JobTable, LoadChart))
    hosts = window.findChild(HostTable)
    if hosts.rows.rowCount() and not hosts.current():
        hosts.selectRow(0)
        form.fill({"command": "true", "name": "embedded"})
        form.submit()
    if chart.forecast and any(j.name == "embedded" and j.ended for j in jobs.rows.items.values()):
        print("all four work")
        app.quit()
timer = QTimer(interval=50, timeout=look)
timer.start()
app.exec()
"""
    source = example.replace("app.exec()", check)
    done = account.run(sys.executable, "-c", source, env={"DISPLAY": display})
    assert (done.stdout, "Traceback" in done.stderr) == ("all four work\n", False)
