"""Runs `maxrm` commands that outlive the window: in a terminal emulator, or with X11 windows."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence

from PySide6.QtCore import QObject
from shiboken6 import isValid

from maxrm.gui.kit.workers import Failed
from maxrm.gui.link import PoolLink
from maxrm.model.errors import MaxrmError, Unavailable
from maxrm.model.platforms import require_unix

# Each with the words after which it takes a command and its arguments.
_EMULATORS = {
    "xdg-terminal-exec": (),
    "x-terminal-emulator": ("-e",),
    "gnome-terminal": ("--",),
    "ptyxis": ("--",),
    "konsole": ("-e",),
    "xfce4-terminal": ("-x",),
    "foot": (),
    "kitty": (),
    "alacritty": ("-e",),
    "xterm": ("-e",),
}
_STAY = 'printf "\\n[ended with status %s; Enter closes this window] " "$status"; read -r _'
_KEEP_OPEN = f'"$@"; status=$?; {_STAY}'
_KEEP_OPEN_ON_FAILURE = f'"$@"; status=$?; [ "$status" = 0 ] || {{ {_STAY}; }}'


def in_terminal(
    link: PoolLink, asker: QObject, words: Sequence[str], failed: Failed, *, stay: bool = False
) -> None:
    """Run `maxrm WORDS` in a new terminal, which stays open after a failure, or with `stay`."""
    script = _KEEP_OPEN if stay else _KEEP_OPEN_ON_FAILURE
    command = ["/bin/sh", "-c", script, "sh", *_maxrm(link, words)]
    link.workers.call(
        asker, lambda: _start(link, asker, [*_emulator(), *command], failed), lambda _: None, failed
    )


def detached(link: PoolLink, asker: QObject, words: Sequence[str], failed: Failed) -> None:
    """Run `maxrm WORDS` with no terminal. If it fails, `failed` gets the end of its stderr."""
    command = _maxrm(link, words)
    link.workers.call(asker, lambda: _start(link, asker, command, failed), lambda _: None, failed)


def _maxrm(link: PoolLink, words: Sequence[str]) -> list[str]:
    # Some emulators start commands from a server, which does not have this environment.
    pool = [f"MAXRM_POOL={link.status.pool}"] if link.status else []
    return ["env", *pool, sys.executable, "-P", "-m", "maxrm", *words]


def _emulator() -> list[str]:
    require_unix("opening a terminal", "submit a batch job instead")
    try:
        chosen = shlex.split(os.environ.get("TERMINAL", ""))
    except ValueError:
        chosen = []
    if chosen and shutil.which(chosen[0]):
        return [
            *chosen,
            *(() if chosen[1:] else _EMULATORS.get(os.path.basename(chosen[0]), ["-e"])),
        ]
    for name, words in _EMULATORS.items():
        if shutil.which(name):
            return [name, *words]
    raise Unavailable("no terminal emulator was found; install xterm, or name yours in TERMINAL")


def _start(link: PoolLink, asker: QObject, command: list[str], failed: Failed) -> None:
    require_unix("an interactive job", "submit a batch job instead")
    errors = tempfile.TemporaryFile()  # noqa: SIM115 (a pipe would break when this program quits)
    nothing = subprocess.DEVNULL
    process = subprocess.Popen(
        command, stdin=nothing, stdout=nothing, stderr=errors, start_new_session=True
    )

    def await_end() -> None:
        with errors:
            if process.wait():
                errors.seek(max(errors.seek(0, os.SEEK_END) - 500, 0))
                last = errors.read().decode(errors="replace").strip().removeprefix("maxrm: ")
                error = MaxrmError(last or f"it ended with status {process.returncode}")
                link.workers.post(lambda: failed(error) if isValid(asker) else None)

    threading.Thread(target=await_end, daemon=True).start()
