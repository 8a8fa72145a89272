"""Writes the desktop entries that put maxrm in the menu, or start it with each desktop session."""

import os
import sys
from collections.abc import Sequence

from maxrm.model.platforms import require_linux
from maxrm.wire.folders import config_folder
from maxrm.wire.stored import write_atomically

_WATCHER_FILE = "maxrm-owner-watch.desktop"


def install_menu_entry(icon: bytes) -> str:
    """Add `maxrm gui` to the desktop's menu, with this SVG icon. Returns the entry's path."""
    return _write_entry(
        os.path.join(_data_folder(), "applications", "maxrm.desktop"),
        ["gui"],
        "Name=maxrm",
        "GenericName=Job scheduler",
        "Comment=Run jobs on idle workstations",
        "Categories=System;Monitor;",
        "Keywords=batch;cluster;queue;",
        "StartupWMClass=maxrm",
        icon=icon,
    )


def install_tray(accounts: Sequence[str], icon: bytes) -> str:
    """Start `maxrm tray` with each desktop session. Returns the entry's path."""
    return _write_entry(
        _autostart_path("maxrm-tray.desktop"),
        ["tray", *(f"--account={account}" for account in accounts)],
        "Name=maxrm tray icon",
        "Comment=Shows this machine's guest jobs, and stops them when you use it",
        icon=icon,
    )


def install_watcher(accounts: Sequence[str]) -> str:
    """Start `maxrm owner watch` with each desktop session. Returns the entry's path."""
    return _write_entry(
        _autostart_path(_WATCHER_FILE),
        ["owner", "watch", *(f"--account={account}" for account in accounts)],
        "Name=maxrm idle watcher",
        "Comment=Stops guest jobs as soon as you use this machine",
        "NoDisplay=true",
    )


def uninstall_watcher() -> bool:
    """Remove the watcher's entry. Returns False if there was none."""
    try:
        os.unlink(_autostart_path(_WATCHER_FILE))
    except FileNotFoundError:
        return False
    return True


def _autostart_path(name: str) -> str:
    return os.path.join(os.path.dirname(config_folder()), "autostart", name)


def _data_folder() -> str:
    named = os.environ.get("XDG_DATA_HOME", "")
    return named if os.path.isabs(named) else os.path.expanduser("~/.local/share")


def _write_entry(path: str, arguments: list[str], *lines: str, icon: bytes | None = None) -> str:
    require_linux("a desktop entry", "start maxrm from a terminal instead")
    command = " ".join(map(_quoted, [sys.executable, "-P", "-m", "maxrm", *arguments]))
    entry = ["[Desktop Entry]", "Type=Application", *lines, f"Exec={command}"]
    if icon is not None:
        _write_file(os.path.join(_data_folder(), "icons/hicolor/scalable/apps/maxrm.svg"), icon)
        entry.append("Icon=maxrm")
    _write_file(path, os.fsencode("\n".join([*entry, ""])))
    return path


def _write_file(path: str, content: bytes) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    write_atomically(path, content)


def _quoted(argument: str) -> str:
    """Quote one argument of an Exec line, and then escape it as every value of the file must be."""
    quoted = "".join(f"\\{char}" if char in '"`$\\' else char for char in argument)
    return '"' + quoted.replace("\\", "\\\\").replace("\n", "\\n").replace("%", "%%") + '"'
