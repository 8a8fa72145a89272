"""Puts maxrm in the desktop's menu, or its tray icon in the user's sessions. No Qt here."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from maxrm.client.desktop.owner import desktop_word

_ICON = Path(__file__).parent / "pictures" / "maxrm.svg"


def install_launcher() -> Path:
    data = _folder("XDG_DATA_HOME", ".local/share")
    return _write(
        data / "applications" / "maxrm.desktop",
        ["gui"],
        "Name=maxrm",
        "GenericName=Job scheduler",
        "Comment=Run jobs on idle workstations",
        "Categories=System;Monitor;",
        "Keywords=batch;cluster;queue;",
        "StartupWMClass=maxrm",
    )


def install_tray(accounts: Sequence[str]) -> Path:
    return _write(
        _folder("XDG_CONFIG_HOME", ".config") / "autostart" / "maxrm-tray.desktop",
        ["tray", *(f"--account={account}" for account in accounts)],
        "Name=maxrm tray icon",
        "Comment=Shows this machine's guest jobs, and stops them when you use it",
    )


def _folder(variable: str, usual: str) -> Path:
    named = os.environ.get(variable, "")
    return Path(named) if os.path.isabs(named) else Path.home() / usual


def _write(path: Path, words: list[str], *lines: str) -> Path:
    icon = _folder("XDG_DATA_HOME", ".local/share") / "icons/hicolor/scalable/apps/maxrm.svg"
    command = " ".join(map(desktop_word, [sys.executable, "-P", "-m", "maxrm", *words]))
    entry = ["[Desktop Entry]", "Type=Application", *lines, f"Exec={command}", "Icon=maxrm", ""]
    for file, content in ((icon, _ICON.read_bytes()), (path, os.fsencode("\n".join(entry)))):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    return path
