"""Finds the desktops of this host by their sockets, which any account can list."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from maxrm.monitor_slave.metrics.processes import ProcessTable
from maxrm.system.linux import proc
from maxrm.system.linux.unix_sockets import peer_credentials
from maxrm.wire.messages.owner import dial

_X_SOCKET = re.compile(r"@?/tmp/\.X11-unix/X(\d+)")
_WAYLAND_SOCKET = re.compile(r"/.*/wayland-\d+")


class Display(NamedTuple):
    name: str  # ":0", or the path of a Wayland socket
    uid: int | None  # of its server
    authority: str | None = None  # the X server's own file of cookies

    @property
    def wayland(self) -> bool:
        return self.name.startswith("/")


class DisplayFinder:
    def __init__(self) -> None:
        self._servers: dict[tuple[str, int], tuple[int, Display]] = {}  # by path and inode

    def find(self, table: ProcessTable, roots: frozenset[int]) -> tuple[Display, ...]:
        """List the displays, except those of guests below `roots` and Xwayland's."""
        sockets = proc.listening_unix_sockets()
        guests = table.tree(roots)
        found = {
            path: Display(path, _uid(path))
            for path, _ in sockets
            if _WAYLAND_SOCKET.fullmatch(path)
        }
        # Connecting would start Xwayland, whose idle time leaves out input to Wayland's programs.
        compositors = {display.uid for display in found.values()}
        self._servers = {
            key: self._servers.get(key) or _x_server(key[0])
            for key in sockets
            if _X_SOCKET.fullmatch(key[0]) and _uid(key[0].lstrip("@")) not in compositors
        }
        found |= {each.name: each for pid, each in self._servers.values() if pid not in guests}
        return tuple(found[name] for name in sorted(found))


def _uid(path: str) -> int | None:
    """The owner of a socket or, for one in a private runtime folder, of that folder."""
    with suppress(OSError):
        try:
            return os.lstat(path).st_uid
        except PermissionError:
            return os.lstat(os.path.dirname(path)).st_uid
    return None


def _x_server(path: str) -> tuple[int, Display]:
    """The pid that listens on an X socket, or 0, and its display."""
    name = f":{path.rpartition('X')[2]}"
    link = dial(f"\0{path[1:]}" if path.startswith("@") else path)
    if link is None:
        return 0, Display(name, _uid(path.lstrip("@")))
    with link:
        pid, uid = peer_credentials(link)
    words = []
    with suppress(OSError):
        words = proc.arguments(pid)
    return pid, Display(
        name, uid, words[words.index("-auth") + 1] if "-auth" in words[:-1] else None
    )
