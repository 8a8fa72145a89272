"""A job's temporary files, which travel in its images.

Programs close such files and come back to them later, so nothing would notice one that was left
behind. The job's own TMPDIR is saved whole.

A job starts with its host's /tmp and /dev/shm, as in a plain shell. Linux does not record which
process made a file, so an image takes every file of the user's there that has changed since the
job began. A restore puts them in a private folder, where they can disturb nobody else, and the
end of the job hands what it wrote there to its last host.
"""

import fcntl
import os
import shutil
import signal
import stat
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from maxrm.migrate.resources import archives
from maxrm.sandbox.private_folder import PrivateFolder
from maxrm.system.linux import libc

SHARED_FOLDERS = ("/dev/shm", "/tmp")

_TMPDIR_ARCHIVE = "temporary.tar"
_LARGEST_INPUT_BYTES = 256 << 20  # a larger file that the job only reads must be on the next host

Stamp = tuple[int, int]  # a file's size and the time of its last change; zeros for other kinds


class SavedFolder(Struct):
    was_private: bool = False
    names: set[str] = set()  # of all that it has ever carried, which no host's file may replace
    copied: dict[str, Stamp] = {}  # the files that are as they were in some host's own folder
    written: set[str] = set()  # those of them that the job was writing, so that they are its own


class Use(NamedTuple):
    """What is known of the job's use of files, by their real paths."""

    since: float
    named: Collection[str]  # it has them open or mapped, works in them, or was given them
    written: Collection[str]
    excluded: Collection[str]


class _Entry(NamedTuple):
    name: str  # within the folder
    source: str
    status: os.stat_result
    is_hosts: bool


def pack_tmpdir(folder: str, draft: str) -> None:
    if os.path.isdir(folder) and os.listdir(folder):
        names = [(".", folder)]
        for parent, folders, files in os.walk(folder):
            paths = (os.path.join(parent, name) for name in (*folders, *files))
            names += ((os.path.relpath(path, folder), path) for path in paths)
        archives.write(os.path.join(draft, _TMPDIR_ARCHIVE), names)


def unpack_tmpdir(image: str, folder: str) -> None:
    """Make the folder what it was at the dump."""
    shutil.rmtree(folder, ignore_errors=True)
    os.makedirs(folder, 0o700, exist_ok=True)
    if os.path.exists(path := os.path.join(image, _TMPDIR_ARCHIVE)):
        archives.extract(path, folder)


class SharedFolder:
    """Saves and restores what one attempt has in /tmp, or in /dev/shm."""

    def __init__(self, path: str, workspace: str) -> None:
        self.path = path
        name = os.path.basename(path)
        self._archive = f"{name}.tar"
        self._private = PrivateFolder(path, f"{workspace}/{name}", in_memory=name == "shm")
        self._saved = SavedFolder()
        self._packed: set[str] = set()
        self._created_by_job: dict[str, Stamp] = {}  # by path on the host

    def as_seen_by_job(self, path: str) -> str:
        """Turn a path from /proc, which has followed the private folder's links, into the job's."""
        hosts_own = self._private.hosts_own
        return self.path + path.removeprefix(hosts_own) if path.startswith(hosts_own) else path

    def has_packed(self, path: str) -> bool:
        return self.as_seen_by_job(path) in self._packed

    def pack(self, draft: str, use: Use) -> SavedFolder | None:
        """Write the job's files into the draft. Return None if there are none."""
        use = use._replace(
            named=set(map(self.as_seen_by_job, use.named)),
            written=set(map(self.as_seen_by_job, use.written)),
        )
        entries = self._below("", self.path, not self._private.is_mounted, use)
        self._packed = {os.path.join(self.path, entry.name) for entry in entries}
        saved = SavedFolder(self._private.is_mounted, self._saved.names | {e.name for e in entries})
        saved.written, self._created_by_job = set(self._saved.written), {}
        for entry in entries:
            if entry.is_hosts and self._is_created_by_job(entry, use):
                self._created_by_job[entry.source] = _stamp(entry.status)
                saved.written.add(entry.name)
            if entry.is_hosts or self._saved.copied.get(entry.name) == _stamp(entry.status):
                saved.copied[entry.name] = _stamp(entry.status)
        if not entries and not saved.was_private:
            return None
        archives.write(os.path.join(draft, self._archive), [e[:2] for e in entries])
        return saved

    def is_unchanged_on_host(self, saved: SavedFolder) -> bool:
        """Whether the job can go on with the host's own folder, as if it had never left."""
        return not saved.was_private and all(
            _stamp_of(os.path.join(self.path, name)) == stamp
            for name, stamp in saved.copied.items()
        )

    def set_saved(self, saved: SavedFolder) -> None:
        self._saved = saved

    def unpack(self, image: str, kept: str) -> None:
        """Give the job a private folder with its files. `kept` is maxrm's own state folder."""
        self._private.make()
        archives.extract(os.path.join(image, self._archive), self._private.files)
        self._private.mount(self._saved.names, kept)

    def hand_over(self, excluded: Collection[str]) -> None:
        """After the job's end, apply its changes in the private folder to the host's folder."""
        if not self._private.is_mounted:
            return
        for entry in self._below("", self.path, False, Use(float("inf"), (), (), excluded)):
            is_changed = self._saved.copied.get(entry.name) != _stamp(entry.status)
            if not entry.is_hosts and (is_changed or entry.name in self._saved.written):
                _copy_unless_older(entry, os.path.join(self._private.hosts_own, entry.name))
        for name, stamp in self._saved.copied.items():
            original = os.path.join(self._private.hosts_own, name)
            is_deleted = not os.path.lexists(os.path.join(self.path, name))
            if is_deleted and any(stamp) and _stamp_of(original) == stamp:
                os.unlink(original)

    def remove_left_behind(self) -> None:
        """After a move, remove the files that the job made here, unless a program has them open."""
        for path, stamp in self._created_by_job.items():
            with suppress(OSError), open(path, "rb") as file:
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # which does nothing by default
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
                if _stamp_of(path) == stamp:
                    os.unlink(path)

    def _is_created_by_job(self, entry: _Entry, use: Use) -> bool:
        if os.path.join(self.path, entry.name) in use.written and any(_stamp(entry.status)):
            with suppress(OSError):
                return (libc.created_at(entry.source) or 0.0) >= use.since
        return False

    def _below(self, name: str, source: str, is_hosts: bool, use: Use) -> list[_Entry]:
        """What an image must hold of a folder's content, each folder before what is in it."""
        try:
            device, children = os.stat(source).st_dev, os.listdir(source)
        except OSError:
            if not is_hosts:
                raise
            return []
        found: list[_Entry] = []
        for child in children:
            path = os.path.join(source, child)
            if is_linked := not is_hosts and self._private.is_link_to_host(path):
                path = os.readlink(path)
            try:
                entry = _Entry(
                    os.path.join(name, child), path, os.lstat(path), is_hosts or is_linked
                )
            except OSError:  # another program has removed it
                continue
            is_mount = stat.S_ISDIR(entry.status.st_mode) and entry.status.st_dev != device
            if not (is_mount and is_hosts):
                found += self._with_content(entry, use)
        return found

    def _with_content(self, entry: _Entry, use: Use) -> list[_Entry]:
        path, status = os.path.join(self.path, entry.name), entry.status
        if path in use.excluded or not archives.can_hold(status):
            return []
        is_own = status.st_uid == os.geteuid()
        content = []
        if stat.S_ISDIR(status.st_mode):
            content = self._below(entry.name, entry.source, entry.is_hosts, use)
        is_wanted = (
            not entry.is_hosts
            or (is_own and (status.st_ctime >= use.since or entry.name in self._saved.names))
            or path in use.written
            or (path in use.named and status.st_size <= _LARGEST_INPUT_BYTES)
        )
        return [entry, *content] if is_wanted or content else []


def _stamp(status: os.stat_result) -> Stamp:
    return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else (0, 0)


def _stamp_of(path: str) -> Stamp | None:
    try:
        return _stamp(os.lstat(path))
    except OSError:
        return None


def _copy_unless_older(entry: _Entry, target: str) -> None:
    os.makedirs(os.path.dirname(target), 0o700, exist_ok=True)
    if stat.S_ISDIR(entry.status.st_mode):
        os.makedirs(target, stat.S_IMODE(entry.status.st_mode) | 0o700, exist_ok=True)
    elif not stat.S_ISFIFO(entry.status.st_mode):
        with suppress(FileNotFoundError):
            if os.lstat(target).st_mtime_ns >= entry.status.st_mtime_ns:
                return
            os.unlink(target)
        shutil.copy2(entry.source, target, follow_symlinks=False)
