"""What the kernel tells of Unix sockets: who is at the other end, and which ones listen."""

import socket
import struct
from typing import NamedTuple

from maxrm.system.linux.proc import listening_unix_sockets

_CREDENTIALS = struct.Struct("iII")  # pid, uid, gid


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
        addresses = {address for address, _ in listening_unix_sockets()}
    except OSError:
        return []
    return sorted(f"\0{address[1:]}" for address in addresses if address.startswith(f"@{prefix}"))
