"""The copy of a script that runs from beside the submitted file, so that it finds its own folder.

The submitted file itself is never run, since its user may have edited it since, or may do so while
the job runs. Only the folder of the copy gives `$0`, `__file__` and their like the right value in
every language.
"""

import os
import stat
import zlib
from contextlib import suppress

from maxrm.model.jobs import Outcome
from maxrm.wire.messages.orders import Launch

# After these, another attempt of the job may be reading the same copy on another host.
_NOT_THE_LAST = ("migrated", "lost", "restore_failed")


def place(launch: Launch, script_folder: str) -> str | None:
    """Write the copy and return its path, or None if the job needs none or the host allows none.

    The path is the same for every attempt, since a restored shell reopens its script by name.
    """
    if launch.script is None or launch.script_path is None or launch.spool:
        return None
    folder, name = os.path.split(launch.script_path)
    job, pool = os.path.basename(script_folder), zlib.crc32(os.fsencode(script_folder))
    path = f"{folder}/.maxrm-{job}-{pool:08x}-{name}"
    if _has_content(path, launch.script) and os.lstat(path).st_uid == os.geteuid():
        return path
    try:
        with suppress(FileNotFoundError):
            os.unlink(path)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o700), "wb") as file:
            file.write(launch.script)
    except OSError:
        with suppress(OSError):
            os.unlink(path)
        # A file that the user cannot edit is as good as a copy.
        fixed = not os.access(launch.script_path, os.W_OK)
        return (
            launch.script_path
            if fixed and _has_content(launch.script_path, launch.script)
            else None
        )
    return path


def remove(launch: Launch, path: str | None, outcome: Outcome) -> None:
    """Remove what `place` wrote, at the end of an attempt."""
    if path and path != launch.script_path and outcome not in _NOT_THE_LAST:
        with suppress(OSError):
            os.unlink(path)


def _has_content(path: str, script: bytes) -> bool:
    try:
        if not stat.S_ISREG(os.lstat(path).st_mode):
            return False
        with open(path, "rb") as file:
            return file.read(len(script) + 1) == script
    except OSError:
        return False
