"""What the kernel tells of Unix sockets: who is at the other end, and which ones listen."""

import socket
import struct
from typing import NamedTuple

_CREDENTIALS = struct.Struct("iII")  # pid, uid, gid
_LISTENING = "00010000"  # in the Flags column of /proc/net/unix


class PeerCredentials(NamedTuple):
    pid: int
    uid: int


def peer_credentials(connection: socket.socket) -> PeerCredentials:
    packed = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return PeerCredentials(*_CREDENTIALS.unpack(packed)[:2])


def abstract_listeners(prefix: str) -> list[str]:
    """The sorted names that begin with `prefix`, of the abstract sockets that listen here.

    Each name has a NUL before the prefix, as `connect` takes it.
    """
    try:
        with open("/proc/net/unix", encoding="utf-8", errors="replace") as table:
            rows = [line.split() for line in table if f" @{prefix}" in line]
    except OSError:
        return []
    return sorted({f"\0{row[7][1:]}" for row in rows if len(row) == 8 and row[3] == _LISTENING})
