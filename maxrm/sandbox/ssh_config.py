"""Lets `ssh`, and so `git`, run inside a user namespace.

`ssh` refuses an included configuration file unless it belongs to root or to the user. In a user
namespace root's files seem to belong to nobody, so the job is shown the user's own copies of them.
"""

import glob
import os
import re
import shlex
import zlib
from contextlib import suppress

from maxrm.system.linux import libc
from maxrm.wire.stored import write_atomically

_SYSTEM_FILE = "/etc/ssh/ssh_config"
_INCLUDE = re.compile(rb"^[ \t]*include[ \t=]+(.*)", re.IGNORECASE | re.MULTILINE)


def copy_included_files(folder: str) -> dict[str, str]:
    """The copy of each file that `ssh` would accept on the host. Call it outside the namespace."""
    copies: dict[str, str] = {}
    waiting = [_SYSTEM_FILE]
    while waiting:
        path = waiting.pop()
        with suppress(OSError, ValueError), open(path, "rb") as file:
            status, content = os.fstat(file.fileno()), file.read()
            if path != _SYSTEM_FILE:
                if path in copies or status.st_uid != 0 or status.st_mode & 0o022:
                    continue
                copies[path] = _keep(folder, content)
            for line in _INCLUDE.findall(content):
                for pattern in shlex.split(os.fsdecode(line), comments=True):
                    waiting += glob.glob(os.path.join(os.path.dirname(_SYSTEM_FILE), pattern))
    return copies


def mount_copies(copies: dict[str, str]) -> None:
    for path, copy in copies.items():
        with suppress(OSError):  # only ssh is affected, and it prints its own error
            libc.bind_mount(copy, path)


def _keep(folder: str, content: bytes) -> str:
    """Store a copy, named by its content, because replacing a mounted file would unmount it."""
    copy = os.path.join(folder, f"{zlib.crc32(content):08x}-{len(content)}")
    if not os.path.exists(copy) or os.path.getsize(copy) != len(content):
        os.makedirs(folder, 0o700, exist_ok=True)
        write_atomically(copy, content, sync=False)
    return copy
