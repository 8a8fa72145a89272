"""What the program remembers between runs, in one versioned file in the user's config folder."""

import os
from base64 import b64decode, b64encode
from contextlib import suppress
from pathlib import Path

import msgspec
from PySide6.QtCore import QIODevice, QSaveFile, QStandardPaths
from PySide6.QtWidgets import QHeaderView, QSplitter, QTableView, QWidget

VERSION = 1


class StoredSettings(msgspec.Struct, kw_only=True):
    version: int = VERSION
    history: list[str] = []  # newest first
    templates: dict[str, dict[str, str]] = {}
    choices: dict[str, str] = {}
    layouts: dict[str, str] = {}  # Qt's own records, in base 64


class _FileVersion(msgspec.Struct):
    version: int


def config_folder() -> Path:
    base = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.GenericConfigLocation)
    return Path(base, "maxrm")


class Settings:
    """A file that is damaged or from a later release is left as it is, and `problem` says so."""

    def __init__(self) -> None:
        self.path = config_folder() / "gui.json"
        self.problem = ""
        self.now = self._read()

    def change(self, **fields: dict[str, object] | list[str]) -> None:
        """Store these entries on top of what other windows have stored. None removes an entry."""
        stored = self._read()
        self.now = self.now if self.problem else stored
        for name, value in fields.items():
            if isinstance(value, dict):
                merged = getattr(self.now, name) | value
                value = {key: each for key, each in merged.items() if each is not None}
            setattr(self.now, name, value)
        if not self.problem:
            self._write()

    def save_layout(self, window: QWidget) -> None:
        states = {name: part.saveState() for name, part in _parts(window).items()}
        states["window"] = window.saveGeometry()
        self.change(layouts={n: b64encode(state.data()).decode() for n, state in states.items()})

    def restore_layout(self, window: QWidget) -> None:
        restorers = {name: part.restoreState for name, part in _parts(window).items()}
        for name, restore in (restorers | {"window": window.restoreGeometry}).items():
            with suppress(KeyError, ValueError):
                restore(b64decode(self.now.layouts[name]))

    def _read(self) -> StoredSettings:
        self.problem = ""
        try:
            data = self.path.read_bytes().removeprefix(b"\xef\xbb\xbf")
            if msgspec.json.decode(data, type=_FileVersion).version <= VERSION:
                return msgspec.json.decode(data, type=StoredSettings)
            cause = "is from a later release of maxrm"
        except FileNotFoundError:
            return StoredSettings()
        except (OSError, ValueError, msgspec.DecodeError) as error:
            cause = f"cannot be read ({error})"
        self.problem = f"{self.path} {cause}, so nothing is remembered; move it away to start anew"
        return StoredSettings()

    def _write(self) -> None:
        with suppress(OSError):
            os.makedirs(self.path.parent, 0o700, exist_ok=True)
        file = QSaveFile(str(self.path))
        if file.open(QIODevice.OpenModeFlag.WriteOnly):
            file.setPermissions(file.Permission.ReadOwner | file.Permission.WriteOwner)
            file.write(msgspec.json.format(msgspec.json.encode(self.now)))
        if not file.isOpen() or not file.commit():
            self.problem = f"cannot write {self.path}: {file.errorString()}"


def _parts(window: QWidget) -> dict[str, QSplitter | QHeaderView]:
    """The parts whose layout is saved. A table's key includes its number of columns."""
    parts: dict[str, QSplitter | QHeaderView] = {}
    for splitter in window.findChildren(QSplitter):
        parts[splitter.objectName()] = splitter
    for table in window.findChildren(QTableView):
        header = table.horizontalHeader()
        parts[f"{table.accessibleName()}/{header.count()}"] = header
    return parts
