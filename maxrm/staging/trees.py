"""Describes files on disk as the entries of a tree, and creates files from such entries."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import BinaryIO

from maxrm.model.errors import InvalidInput
from maxrm.wire.messages.staging import TreeEntry
from maxrm.wire.stored import atomic_writer

MOST_FILES = 200_000


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def select(entries: Iterable[TreeEntry], paths: Iterable[str]) -> tuple[TreeEntry, ...]:
    """The entries at or below any of the paths."""
    exact = set(paths)
    prefixes = tuple(path.rstrip("/") + "/" for path in exact)
    return tuple(e for e in entries if e.path in exact or e.path.startswith(prefixes))


def walk(
    path: str, *, follow: bool, above: frozenset[tuple[int, int]] = frozenset()
) -> Iterator[tuple[str, os.stat_result]]:
    """The path and all below it, folders first. Sockets, pipes and devices are left out.

    With `follow`, links stand for their targets, except those that dangle or lead in a circle.
    """
    found = os.lstat(path)
    if follow and stat.S_ISLNK(found.st_mode):
        with suppress(OSError):
            target = os.stat(path)
            found = found if (target.st_dev, target.st_ino) in above else target
    if stat.S_IFMT(found.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
        yield path, found
    if stat.S_ISDIR(found.st_mode):
        above |= {(found.st_dev, found.st_ino)}
        for name in sorted(os.listdir(path)):
            yield from walk(os.path.join(path, name), follow=follow, above=above)


def describe(path: str, found: os.stat_result, name: str) -> TreeEntry:
    """Make an entry called `name` for a result of `walk`. A file is read for its hash."""
    mode = stat.S_IMODE(found.st_mode) & 0o777
    if stat.S_ISDIR(found.st_mode):
        return TreeEntry(name, "folder", mode)
    if stat.S_ISLNK(found.st_mode):
        return TreeEntry(name, "link", content=os.readlink(path))
    with open(path, "rb") as file:
        content = hashlib.file_digest(file, "sha256").hexdigest()
        return TreeEntry(name, "file", mode, found.st_mtime_ns, file.tell(), content)


def require_few(count: int) -> None:
    if count > MOST_FILES:
        raise InvalidInput(f"staging takes at most {MOST_FILES} files; pack them in an archive")


def lay_out(
    entries: Iterable[TreeEntry], root: str, make_file: Callable[[TreeEntry, str], None]
) -> None:
    """Make the entries below `root`, which none of them may leave."""
    # Links come last, so that nothing is written through one.
    for entry in sorted(entries, key=lambda entry: entry.kind == "link"):
        path = place_of(entry, root)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if entry.kind == "file":
            make_file(entry, path)
        elif entry.kind == "folder":
            if not os.path.isdir(path):
                os.mkdir(path)
                os.chmod(path, entry.mode | 0o700)
        else:
            with suppress(FileNotFoundError):
                os.unlink(path)
            os.symlink(entry.content, path)


def place_of(entry: TreeEntry, root: str) -> str:
    if "\0" in entry.path or {"", ".", ".."} & set(entry.path.split("/")):
        raise InvalidInput(f"the staged path {entry.path!r} leads out of its folder")
    return os.path.join(root, entry.path)


def replace_file(path: str, mode: int, mtime_ns: int, write: Callable[[BinaryIO], object]) -> None:
    """Write a file atomically, with this mode and date. `write` syncs it, if that is wanted."""
    try:
        with atomic_writer(path, sync=False) as file:
            write(file)
            file.flush()
            os.chmod(file.name, mode & 0o777)
            os.utime(file.name, ns=(os.stat(file.name).st_atime_ns, mtime_ns))
    except OSError as error:
        error.filename = error.filename or path
        raise
