"""The files with which an owner keeps a host out of every pool."""

import fcntl
import os
import pwd
from contextlib import suppress

from maxrm.model.pools.lending import HOME_OPT_OUT_FILE, OPT_OUT_FILE, SYSTEM_OPT_OUT_FILE


class OptOut:
    """Looks for the files. Another thread may set `owner`, the host's named owner."""

    def __init__(self, owner: str | None) -> None:
        self.owner = owner
        self._held: int | None = None

    def find(self) -> str:
        """The path of a file that opts out; empty if there is none."""
        if os.path.lexists(SYSTEM_OPT_OUT_FILE):
            return SYSTEM_OPT_OUT_FILE
        owner = None
        with suppress(KeyError, ValueError):
            owner = pwd.getpwnam(self.owner) if self.owner else None
        with suppress(OSError):
            maker = os.lstat(OPT_OUT_FILE).st_uid
            if owner is None or maker in (0, owner.pw_uid, os.getuid()):
                self._hold(OPT_OUT_FILE)
                return OPT_OUT_FILE
        at_home = os.path.join(owner.pw_dir, HOME_OPT_OUT_FILE) if owner else ""
        return at_home if at_home and os.path.lexists(at_home) else ""

    def _hold(self, path: str) -> None:
        """Keep the file from systemd-tmpfiles, which spares what is locked or was lately read."""
        with suppress(OSError):
            held = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY)
            if self._held is not None:
                os.close(self._held)
            self._held = held
            fcntl.flock(held, fcntl.LOCK_SH | fcntl.LOCK_NB)
            os.read(held, 1)
