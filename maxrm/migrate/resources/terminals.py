"""Descriptors of /dev/tty, which shells, pagers and password prompts keep open.

CRIU saves one only in the first process that has the terminal itself open. So each is replaced,
for good, by a descriptor of the pseudo-terminal that it stands for.
"""

import fcntl
import os
import struct

from maxrm.migrate.inventory import Inventory
from maxrm.system.linux import libc, ptrace
from maxrm.system.linux.proc import Descriptor
from maxrm.system.linux.ptrace import Call, TracedProcess

_TIOCGDEV = 0x80045432
_PTS_MAJOR = 136


def name_controlling_terminals(held: Inventory) -> None:
    for descriptor in held.descriptors:
        if descriptor.target == "/dev/tty" and ptrace.IS_SUPPORTED:
            device = _device(descriptor)
            if os.major(device) == _PTS_MAJOR:
                _reopen(descriptor, f"/dev/pts/{os.minor(device)}")


def _device(descriptor: Descriptor) -> int:
    fd = libc.copy_descriptor(descriptor.pid, descriptor.fd)
    try:
        return int(struct.unpack("I", fcntl.ioctl(fd, _TIOCGDEV, bytes(4)))[0])
    finally:
        os.close(fd)


def _reopen(descriptor: Descriptor, path: str) -> None:
    flags, _ = descriptor.flags_and_offset()
    kept = flags & (os.O_ACCMODE | os.O_NONBLOCK | os.O_APPEND)
    with TracedProcess(descriptor.pid) as process:
        fd = process.call(Call.OPEN, process.put(f"{path}\0".encode()), kept | os.O_NOCTTY)
        try:
            process.call(Call.DUP3, fd, descriptor.fd, flags & os.O_CLOEXEC)
        finally:
            process.call(Call.CLOSE, fd)
