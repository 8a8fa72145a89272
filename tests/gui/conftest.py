import shlex
from types import SimpleNamespace

import pytest
from PySide6.QtCore import QEvent
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QApplication

from maxrm.gui.kit.settings import Settings
from maxrm.gui.kit.theme import Theme
from maxrm.gui.window import MainWindow
from tests.gui.driving import Driver, virtual_display
from tests.rig import Embedded


@pytest.fixture(scope="session")
def display(require):
    with virtual_display(require) as name:
        yield name


@pytest.fixture(scope="session")
def qapp_args():
    """Qt ends the process when its X server goes, so windows in this one are off screen."""
    return ["maxrm", "-platform", "offscreen"]


@pytest.fixture(scope="session")
def theme(qapp):
    theme = Theme(qapp)
    theme.choose("light")
    return theme


@pytest.fixture(autouse=True)
def no_desktop(monkeypatch):
    for name in ("DBUS_SESSION_BUS_ADDRESS", "DISPLAY", "WAYLAND_DISPLAY", "MAXRM_POOL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="package")
def shared_account():
    with Embedded() as account:
        yield account


@pytest.fixture
def account(shared_account):
    """One pool of this machine for all the tests, with no remembered settings."""
    with shared_account.current():
        Settings().path.unlink(missing_ok=True)
        yield shared_account


@pytest.fixture
def open_window(qtbot, theme):
    windows = []

    def opened(pool=None):
        window = MainWindow(theme, Settings(), pool)
        windows.append(window)
        window.show()
        window.activateWindow()
        driver = Driver(qtbot, window)
        driver.until(lambda: window.space.link.status and window.space.link.hosts)
        return driver

    yield opened
    for window in windows:
        window.close()
        window.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


@pytest.fixture
def ui(account, open_window):
    driver = open_window()
    driver.until(lambda: all(host.cpus for host in driver.link.hosts.values()))
    driver.go("Submit")
    return driver


@pytest.fixture
def urls(monkeypatch):
    """What the desktop is asked to open."""
    opened = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: not opened.append(url.toString()))
    return opened


@pytest.fixture
def terminal(tmp_path, monkeypatch):
    """Stands in for a terminal emulator, in which a line is typed."""

    def types(line):
        program = tmp_path / "emulator"
        program.write_text(f'#!/bin/sh\nshift\n(echo {shlex.quote(line)}; sleep 5) | "$@"\n')
        program.chmod(0o755)
        monkeypatch.setenv("TERMINAL", str(program))

    return SimpleNamespace(types=types)
