"""inotify watches. The kernel names a watched file by its inode, and CRIU needs its path."""

import fcntl
import os
import termios
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from maxrm.migrate.inventory import Inventory
from maxrm.system.linux import libc, proc
from maxrm.system.linux.proc import Descriptor

UNKNOWN_FILE = (
    "it watches a file (inotify) that is deleted, or is not in or near its folder; "
    "have it poll the file instead"
)

_MAX_ENTRIES = 100_000
_USUAL_FOLDERS = ("/tmp", "/dev/shm", "/etc")


class Watches:
    """Finds watched files, and remembers them."""

    def __init__(self) -> None:
        self._paths: dict[tuple[int, int], str | None] = {}  # by device and inode

    def paths(self, held: Inventory, *, try_again: bool = True) -> list[str] | None:
        """The watched paths, deepest first. Return None if one cannot be found."""
        wanted = {watch for each in _instances(held) for watch in _watched(each)}
        self._paths = {
            key: path
            for key, path in self._paths.items()
            if key in wanted and (_identity(path) == key if path else not try_again)
        }
        missing = wanted - self._paths.keys()
        for path in islice(_candidates(held), _MAX_ENTRIES) if missing else ():
            if (key := _identity(path)) in missing:
                self._paths[key] = path
                missing.remove(key)
                if not missing:
                    break
        self._paths |= dict.fromkeys(missing)
        found = [path for path in self._paths.values() if path]
        return sorted(found, key=len, reverse=True) if len(found) == len(wanted) else None


def transient_blocker(held: Inventory) -> str | None:
    """Unread events block a dump, since they cannot be put back into a queue."""
    for descriptor in _instances(held):
        copy = libc.copy_descriptor(descriptor.pid, descriptor.fd)
        try:
            if any(fcntl.ioctl(copy, termios.FIONREAD, bytes(4))):
                return "it leaves inotify events unread, which cannot be saved"
        finally:
            os.close(copy)
    return None


def _instances(held: Inventory) -> list[Descriptor]:
    return [each for each in held.descriptors if each.target == "anon_inode:inotify"]


def _watched(instance: Descriptor) -> Iterator[tuple[int, int]]:
    for key, value in instance.details():
        if key == "inotify wd":
            fields = dict(word.split(":") for word in value.split()[1:])
            yield os.makedev(*divmod(int(fields["sdev"], 16), 1 << 20)), int(fields["ino"], 16)


def _identity(path: str) -> tuple[int, int]:
    try:
        status = os.lstat(path)
    except OSError:
        return -1, -1
    return status.st_dev, status.st_ino


def _candidates(held: Inventory) -> Iterator[str]:
    """What the job has open or was given as an argument, and then whatever lies around that."""
    folders = held.working_folders()
    named = [descriptor.target for descriptor in held.descriptors]
    for pid in {instance.pid for instance in _instances(held)}:
        folder = os.readlink(f"/proc/{pid}/cwd")
        named += (os.path.realpath(os.path.join(folder, word)) for word in proc.arguments(pid))
        with open(f"/proc/{pid}/environ", "rb") as file:
            variables = os.fsdecode(file.read()).split("\0")
        folders += (os.path.realpath(v[7:]) for v in variables if v.startswith("TMPDIR=/"))
    named = [path for path in named if path.startswith("/")]
    for path in chain(folders, named):
        while path != "/":
            yield path
            path = os.path.dirname(path)
    yield "/"
    yield from _breadth_first([*folders, *_USUAL_FOLDERS, *map(os.path.dirname, named)])


def _breadth_first(folders: list[str]) -> Iterator[str]:
    waiting, seen = deque(folders), {"/", "/proc", "/sys", "/dev"}
    while waiting:
        if (folder := waiting.popleft()) not in seen:
            seen.add(folder)
            yield folder
            with suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    yield entry.path
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)
