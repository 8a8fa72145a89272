"""Sends a sleeping host its Wake-on-LAN packet."""

import ipaddress
import logging
import re
import socket

from maxrm.wire.messages.launcher import WakeHost

log = logging.getLogger(__name__)

PORT = 9
_COPIES = 3  # nothing acknowledges a packet


def wake(order: WakeHost) -> None:
    """Send the packet without blocking. A failure is only logged."""
    try:
        packet, target = magic_packet(order.mac), _target(ipaddress.IPv4Address(order.address))
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as sender:
            sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
            for _ in range(_COPIES):
                sender.sendto(packet, (target, PORT))
    except (OSError, ValueError) as error:
        log.warning("cannot wake %s (%s); give it an IPv4 IP and a mac", order.host, error)


def magic_packet(mac: str) -> bytes:
    address = bytes.fromhex(re.sub(r"[-:.]", "", mac))
    if len(address) != 6:
        raise ValueError(f"{mac!r} is not a MAC address")
    return b"\xff" * 6 + address * 16


def _target(host: ipaddress.IPv4Address) -> str:
    """The broadcast address of the host's subnet; its own address if this machine is not on it."""
    import psutil

    for addresses in psutil.net_if_addrs().values():
        for own in addresses:
            if own.family == socket.AF_INET and own.netmask and own.broadcast:
                subnet = ipaddress.IPv4Network(f"{own.address}/{own.netmask}", strict=False)
                if host in subnet:
                    return str(subnet.broadcast_address)
    return str(host)
