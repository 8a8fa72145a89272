"""Keeps a deleted state folder from hiding attempts that still run.

A runner that knew nothing of them would report that they are gone, and the scheduler would start
them a second time. So each supervisor writes its record and its socket again, a runner whose
folder is gone exits, and a new runner waits until it knows every supervisor.
"""

import os
from contextlib import suppress

from maxrm.runner.layout import Layout
from maxrm.system.linux import proc
from maxrm.system.linux.tmpfiles import protect_from_tmpfiles
from maxrm.wire.folders import state_folder

SUPERVISOR_NAME = "maxrm-super"


def recreate_folders(pool_id: str, layout: Layout) -> None:
    """Raises OSError or Refused."""
    state_folder(pool_id, os.path.dirname(os.path.dirname(layout.state)))
    layout.make()
    protect_from_tmpfiles(layout.state)


def living_supervisors(pool_id: str) -> set[int]:
    """The pids of this user's supervisors for the pool, found through /proc alone."""
    found = {}
    for pid in proc.pids():
        with suppress(OSError):
            is_own = os.stat(f"/proc/{pid}").st_uid == os.geteuid()
            process = proc.read_process(pid) if is_own else None
            if process and process.name == SUPERVISOR_NAME and pool_id in proc.arguments(pid):
                found[pid] = process.parent
    return {pid for pid, parent in found.items() if parent not in found}  # without their forks


class FileIdentity:
    """Tells whether a path still leads to the same file as when this object was made."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._fd = os.open(path, os.O_PATH)  # keeps its inode number from being used again

    def is_lost(self) -> bool:
        try:
            return not os.path.samestat(os.fstat(self._fd), os.stat(self._path))
        except (FileNotFoundError, NotADirectoryError):
            return True
