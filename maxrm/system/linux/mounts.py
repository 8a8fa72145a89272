"""Which file system holds a path."""

import os
import re
from contextlib import suppress

_REMOTE_KINDS = ("nfs", "cifs", "smb", "afs", "lustre", "ceph", "gpfs", "beegfs", "fuse.")


def mount_of(path: str) -> tuple[str, str]:
    """The kind and the options of the file system that holds a path, which need not exist."""
    path, found, longest = os.path.realpath(path) + "/", ("", ""), 0
    with suppress(OSError), open("/proc/self/mounts", errors="surrogateescape") as mounts:
        for _, place, kind, options, *_ in map(str.split, mounts):
            place = re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), place).rstrip("/") + "/"
            if path.startswith(place) and len(place) >= longest:
                found, longest = (kind, options), len(place)
    return found


def is_remote(path: str) -> bool:
    return mount_of(path)[0].startswith(_REMOTE_KINDS)
