"""Starts Qt, or says in one message why it cannot. This module itself needs no Qt."""

import ctypes
import os
import re
import shlex
import signal
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from maxrm.model.errors import Unavailable
from maxrm.model.platforms import is_linux, is_unix

if TYPE_CHECKING:
    from PySide6.QtWidgets import QApplication

ICON_FILE = Path(__file__).parent / "pictures" / "maxrm.svg"
# The requirements of the "gui" extra. PyPI's package named maxrm is not this one.
GUI_REQUIREMENTS = ("PySide6-Essentials>=6.6", "pyqtgraph>=0.13")

_PACKAGES = (
    "on Debian or Ubuntu, install libegl1 libgl1 libdbus-1-3 libfontconfig1 libglib2.0-0 "
    "libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0"
)


def application(*needed: str) -> "QApplication":
    """Start Qt. Raises Unavailable without Qt, a display or one of the `needed` modules."""
    if missing := [name for name in ("PySide6", *needed) if find_spec(name) is None]:
        raise Unavailable(
            f"the desktop program needs {' and '.join(missing)}; run: {_install_command()}"
        )
    named = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")))
    if is_linux() and not named:
        raise Unavailable(
            "there is no display to open a window on; run this on a desktop, or log in with ssh -X"
        )
    try:
        from PySide6.QtCore import QtMsgType, qInstallMessageHandler
        from PySide6.QtWidgets import QApplication

        from maxrm.gui.kit.icons import program_icon
    except ImportError as error:
        raise Unavailable(_missing_library(str(error)) or f"Qt cannot be loaded: {error}") from None

    def give_up(kind: QtMsgType, _context: object, _message: str) -> None:
        # Qt aborts the process as soon as this returns, so nothing can be raised.
        if kind == QtMsgType.QtFatalMsg:
            print(f"maxrm: {_why_no_window()}", file=sys.stderr, flush=True)
            os._exit(1)

    qInstallMessageHandler(give_up)
    app = QApplication(["maxrm"])
    qInstallMessageHandler(None)
    app.setDesktopFileName("maxrm")
    app.setWindowIcon(program_icon())
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return app


def _install_command() -> str:
    """The command names this very Python, since the user's `pip` may be that of another."""
    python = shlex.quote(sys.executable) if is_unix() else sys.executable
    return f"{python} -m pip install " + " ".join(f'"{each}"' for each in GUI_REQUIREMENTS)


def _missing_library(loader_error: str) -> str | None:
    library = re.search(r"(lib[\w+.-]+\.so[.0-9]*): ", loader_error)
    return f"Qt needs the system library {library[1]}; {_PACKAGES}" if library else None


def _why_no_window() -> str:
    from PySide6.QtCore import QLibraryInfo

    if platform := os.environ.get("QT_QPA_PLATFORM", "").removeprefix("xcb"):
        return f"Qt cannot start its {platform!r} platform; unset QT_QPA_PLATFORM"
    plugins = QLibraryInfo.path(QLibraryInfo.LibraryPath.PluginsPath)
    try:
        ctypes.CDLL(f"{plugins}/platforms/libqxcb.so")
    except OSError as error:
        return _missing_library(str(error)) or f"Qt cannot load its X11 plug-in: {error}"
    display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return f"cannot open the display {display}; run this on a desktop, or log in with ssh -X"
