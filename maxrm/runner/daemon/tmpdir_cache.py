"""Reuses the temporary folders that jobs left empty.

Most short jobs never touch theirs, and one rename costs a disk much less than making a folder and
removing it again.
"""

import os
from contextlib import suppress

from maxrm.system.linux.files import remove_folder

_MAX_CACHED = 64


class TmpdirCache:
    def __init__(self) -> None:
        self._paths: dict[str, None] = {}

    def give_back(self, folder: str) -> None:
        """Keep the folder of an ended job if it is empty and private, or else remove it."""
        with suppress(OSError):
            is_private_folder = os.lstat(folder).st_mode == 0o040700
            if is_private_folder and len(self._paths) < _MAX_CACHED and not os.listdir(folder):
                self._paths[folder] = None
                return
        remove_folder(folder)

    def provide(self, folder: str) -> None:
        """Move a cached folder to this path, if there is one. The supervisor makes it otherwise."""
        if folder in self._paths:
            del self._paths[folder]
        elif self._paths:
            cached = self._paths.popitem()[0]
            try:
                os.rename(cached, folder)
            except OSError:
                remove_folder(cached)

    def remove_all(self) -> None:
        while self._paths:
            remove_folder(self._paths.popitem()[0])
