"""Keeps systemd-tmpfiles, which deletes old files under /var/tmp, out of a folder."""

import fcntl
import os
from contextlib import suppress


def protect_from_tmpfiles(folder: str) -> int:
    """Protect the folder for as long as the returned descriptor is open.

    systemd-tmpfiles skips any folder on which a process holds a BSD lock, and all that is in it.
    """
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    # Some network file systems cannot lock a folder, but tmpfiles does not clean those.
    with suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor
