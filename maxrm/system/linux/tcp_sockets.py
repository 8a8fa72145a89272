"""The TCP sockets of this network namespace, from /proc."""

import ipaddress
import os
import struct
from typing import NamedTuple

Address = tuple[str, int]


class TcpEntry(NamedTuple):
    local: Address
    remote: Address
    is_listening: bool
    uid: int
    inode: int  # 0 if no process has it, as before it is accepted and after it is closed


def tcp_sockets() -> list[TcpEntry]:
    found = []
    for table in filter(os.path.exists, ("/proc/self/net/tcp", "/proc/self/net/tcp6")):
        with open(table) as file:
            for row in map(str.split, file.readlines()[1:]):
                ends = _address(row[1]), _address(row[2])
                found.append(TcpEntry(*ends, row[3] == "0A", int(row[7]), int(row[9])))
    return found


def plain_host(host: str | bytes) -> str:
    """An IPv6 socket that speaks IPv4 has addresses such as ::ffff:127.0.0.1."""
    address = ipaddress.ip_address(host)
    return str(getattr(address, "ipv4_mapped", None) or address)


def _address(text: str) -> Address:
    host, port = text.split(":")
    words = (int(host[at : at + 8], 16) for at in range(0, len(host), 8))
    return plain_host(b"".join(struct.pack("I", word) for word in words)), int(port, 16)
