"""Why CRIU cannot dump or restore a job, in the words of its user."""

import os
import re

from maxrm.migrate import files
from maxrm.migrate.criu import CriuFailed
from maxrm.migrate.errors import DISK_FULL
from maxrm.migrate.processes import DELETED, Holdings

TOO_OLD = "this host's CRIU is too old for its kernel"

_GPU_DEVICES = ("/dev/nvidia", "/dev/dri/", "/dev/kfd", "/dev/dxg")
_DISPLAY_LIBRARIES = {"libX11.": "X11", "libxcb.": "X11", "libwayland-client.": "Wayland"}
_TCP_LISTEN, _TCP_CLOSE = "0A", "07"
_SIGNS = {
    "No space left on device": DISK_FULL,
    "Disk quota exceeded": DISK_FULL,
    "vDSO area bounds": TOO_OLD,
    "unrecognized option": TOO_OLD,
    "capabilities do not match": "this host's CPU lacks instructions that the job may be using",
    "FPU feature": "this host's CPU lacks registers that the job may be using",
    "Address already in use": "a port on which the job listens is taken on this host",
    "Cannot allocate memory": "this host has too little free memory",
    "fsnotify": "it watches files for changes (inotify), which cannot be saved",
    "Failed to resolve mapping": "it has mapped a file that was replaced, or lies on an overlay",
    "io_uring": "it uses io_uring, which cannot be saved",
    "SysVIPC": "it uses System V shared memory, which cannot be saved",
    "ghost file": "it holds a deleted file that is too big to save",
}


def obstacle(held: Holdings) -> str | None:
    """What is certain to defeat a move, so that CRIU need not touch the job."""
    targets = {descriptor.target for descriptor in held.descriptors}
    for path in targets | {mapping.path for mapping in held.mappings}:
        if path.startswith(_GPU_DEVICES):
            return f"it uses a GPU ({path}), whose state cannot be saved"
    sockets = {target[8:-1] for target in targets if target.startswith("socket:[")}
    if sockets and (port := _connected_port(sockets)):
        return _display(held) or f"it has a network socket open (TCP, to port {port})"
    return _unrestorable_without_root(held, targets) if os.geteuid() else None


def _unrestorable_without_root(held: Holdings, targets: set[str]) -> str | None:
    """CRIU would dump these without complaint, and then fail to restore them, or do so wrongly."""
    for mapping in held.mappings:
        # CRIU takes any such mapping for plain shared memory, and so parts it from its file.
        private = mapping.permissions.endswith("p")
        if mapping.path.startswith("/memfd:") and (private or mapping.path in targets):
            return f"it has mapped a memory file ({mapping.path[1:].removesuffix(DELETED)})"
    return None


def dump_failure(failure: CriuFailed, held: Holdings) -> str:
    if "External socket is used" in failure.log or "half of stream unix" in failure.log:
        return _display(held) or "it has a socket open to another program on this host"
    if known := _known(failure):
        return known
    if match := re.search(r"Can't dump file (\d+) of that type", failure.log):
        for descriptor in held.descriptors:
            if descriptor.link.endswith(f"/{match[1]}") and _is_exotic(descriptor.target):
                return f"it has {descriptor.target} open, which cannot be saved"
    return str(failure)


def restore_failure(failure: CriuFailed) -> str:
    if match := re.search(r"File (.*) has bad build-ID", failure.log):
        return files.other_build("/" + match[1].lstrip("/"))
    if match := re.search(r"Can't open file (.*) on restore: (.*)", failure.log):
        return f"/{match[1].lstrip('/')}, which the job uses, cannot be opened here: {match[2]}"
    return _known(failure) or str(failure)


def _known(failure: CriuFailed) -> str | None:
    errors = "\n".join(line for line in failure.log.splitlines() if "Warn " not in line)
    return next((reason for sign, reason in _SIGNS.items() if sign in errors), None)


def _is_exotic(target: str) -> bool:
    return target.startswith(("/dev/", "anon_inode:"))


def _display(held: Holdings) -> str | None:
    for mapping in held.mappings:
        for library, system in _DISPLAY_LIBRARIES.items():
            if os.path.basename(mapping.path).startswith(library):
                return f"it is connected to a display ({system}), which cannot move with it"
    return None


def _connected_port(sockets: set[str]) -> int | None:
    for table in filter(os.path.exists, ("/proc/self/net/tcp", "/proc/self/net/tcp6")):
        with open(table) as file:
            for fields in map(str.split, file):
                if fields[9] in sockets and fields[3] not in (_TCP_LISTEN, _TCP_CLOSE):
                    return int(fields[2].rpartition(":")[2], 16)
    return None
