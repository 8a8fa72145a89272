"""The capability that an admin may grant, so that `multiprocessing` jobs can be dumped too."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache

from maxrm.migrate import linux, programs

REMEDY = (
    "sudo install /usr/bin/setpriv /usr/local/bin/maxrm-setpriv && "
    "sudo setcap cap_checkpoint_restore+p /usr/local/bin/maxrm-setpriv"
)
_PATIENCE_S = 20


@cache
def start_broker() -> socket.socket | None:
    """Start the broker, once, if this process holds the capability or a program can give it."""
    command = [sys.executable, "-I", "-S", os.path.join(os.path.dirname(__file__), "broker.py")]
    if os.geteuid() == 0:
        return None
    if not linux.capabilities() >> linux.CAP_CHECKPOINT_RESTORE & 1:
        setpriv = programs.find("maxrm-setpriv", "MAXRM_SETPRIV")
        if setpriv is None:
            return None
        wanted = f"+cap_{linux.CAP_CHECKPOINT_RESTORE}"
        command = [setpriv, "--inh-caps", wanted, "--ambient-caps", wanted, *command]
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    nowhere = subprocess.DEVNULL
    with theirs, suppress(OSError):
        if subprocess.call(command, stdin=theirs.fileno(), stdout=nowhere, stderr=nowhere) == 0:
            return ours
    ours.close()
    return None


def kept_fds() -> tuple[int, ...]:
    broker = start_broker()
    return (broker.fileno(),) if broker else ()


def open_mapped(pid: int, addresses: str) -> int | None:
    """A descriptor for the file mapped at `start-end`, or None without the capability."""
    broker = start_broker()
    if broker is None:
        return None
    folder = os.open(f"/proc/{pid}/map_files", os.O_PATH)
    ours, theirs = socket.socketpair()
    try:
        with theirs:
            socket.send_fds(broker, [addresses.encode()], [folder, theirs.fileno()])
        ours.settimeout(_PATIENCE_S)
        fds = socket.recv_fds(ours, 1, 1, socket.MSG_CMSG_CLOEXEC)[1]
    except OSError:
        return None
    finally:
        ours.close()
        os.close(folder)
    return fds[0] if fds else None
