"""One user's staged files on one host: contents by hash, and named trees that refer to them.

It is the spool on a scheduler host, and the cache on every other. Any number of processes may
use it at once.
"""

import fcntl
import os
import re
import shutil
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from maxrm.model.errors import InvalidInput, MaxrmError, Refused
from maxrm.staging import names
from maxrm.staging.transfer import Contents, ask_for, read_files
from maxrm.staging.trees import replace_file
from maxrm.system.linux.files import flocked, sync_path
from maxrm.wire import stored
from maxrm.wire.channels.blocking import BlockingChannel
from maxrm.wire.messages.staging import Tree, TreeEntry

UNUSED_S = 86_400.0  # unused contents, and the inputs of ended jobs, are removed after this
# Every content has this date, so a job's write to a shared content shows as a changed date.
CONTENT_MTIME_NS = 10**18

_NAME = re.compile(r"\w[\w.@-]*/\w[\w.@-]*", re.ASCII)
_CONTENT = re.compile(r"[0-9a-f]{64}")
_RELEASED = ".released"
_RESERVE_BYTES = 16 * 1024 * 1024
_FICLONE = 0x40049409


class StagingStore:
    def __init__(self, state: str) -> None:
        self._state = state
        self._root = os.path.join(state, names.FOLDER)
        self._contents = os.path.join(state, names.content_path(""))
        self._trees = os.path.join(self._root, "trees")
        for folder in (self._root, self._contents, self._trees):
            os.makedirs(folder, 0o700, exist_ok=True)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keep `tidy` from running during the block."""
        with flocked(self._root, fcntl.LOCK_SH):
            yield

    @contextmanager
    def pulling(self) -> Iterator[None]:
        """Let only one process at a time into the block."""
        with flocked(self._contents, fcntl.LOCK_EX):
            yield

    def path_of(self, content: str) -> str:
        if not _CONTENT.fullmatch(content):
            raise InvalidInput(f"{content!r} is not the hash of a staged file")
        return os.path.join(self._contents, content)

    def missing_contents(self, sizes: dict[str, int]) -> dict[str, int]:
        """The contents that are absent or damaged here. The others are marked as just used."""
        return {content: size for content, size in sizes.items() if not self._touch(content, size)}

    def pull(self, channel: BlockingChannel, tree: Tree) -> None:
        """Fetch the missing contents of a tree from the other end of the channel."""
        sizes = self.missing_contents(tree.contents())
        self._require_room(sum(sizes.values()))
        self._add(sizes, ask_for(channel, sizes))

    def add_file(self, path: str, entry: TreeEntry) -> None:
        """Copy in a local file, which `entry` describes."""
        sizes = self.missing_contents({entry.content: entry.size})
        if sizes:
            self._require_room(entry.size)
            self._add(sizes, Contents(read_files([path])))

    def copy_out(self, entry: TreeEntry, path: str) -> None:
        source = self.path_of(entry.content)
        with suppress(FileNotFoundError):
            os.unlink(path)  # it may be a link to a shared content
        if entry.shared:
            os.link(source, path)
            return
        with open(source, "rb") as original, open(path, "wb") as copy:
            try:
                fcntl.ioctl(copy.fileno(), _FICLONE, original.fileno())
            except OSError:
                shutil.copyfileobj(original, copy, 1024 * 1024)
        os.chmod(path, entry.mode)
        os.utime(path, ns=(entry.mtime_ns, entry.mtime_ns))

    def save(self, name: str, tree: Tree) -> None:
        path = self._tree_path(name)
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        for folder in (self._contents, self._trees, self._root, self._state):
            sync_path(folder)
        stored.save(path, tree)

    def load(self, name: str) -> Tree | None:
        try:
            return stored.load(self._tree_path(name), Tree)
        except FileNotFoundError:
            return None

    def drop(self, name: str) -> None:
        """Forget a tree. Its contents go at the next `tidy`, unless another needs them."""
        if tree := self.load(name):
            os.unlink(self._tree_path(name))
            for content in tree.contents():
                with suppress(FileNotFoundError):
                    if os.stat(self.path_of(content)).st_mtime_ns == CONTENT_MTIME_NS:
                        os.utime(self.path_of(content), ns=(0, CONTENT_MTIME_NS))

    def release(self, live: Collection[str]) -> None:
        """Mark every spool except those in `live` as unused. `tidy` removes it after UNUSED_S."""
        for group in set(os.listdir(self._trees)) - {"images"}:
            mark = os.path.join(self._trees, group, _RELEASED)
            with suppress(FileNotFoundError, FileExistsError):
                if group in live:
                    os.unlink(mark)
                else:
                    os.close(os.open(mark, os.O_CREAT | os.O_EXCL, 0o600))

    def tidy_if_short(self) -> None:
        if self._shortfall_bytes() > 0:
            self.tidy()

    def tidy(self, now: float | None = None) -> None:
        """Remove what is no longer needed, unless the store is in use. Results always stay."""
        now = time.time() if now is None else now
        with suppress(BlockingIOError), flocked(self._root, fcntl.LOCK_EX | fcntl.LOCK_NB):
            try:
                needed = {content for tree in self._kept_trees(now) for content in tree.contents()}
            except MaxrmError:
                return  # a tree that cannot be read may need anything
            shortfall_bytes = self._shortfall_bytes()
            unneeded = [entry for entry in os.scandir(self._contents) if entry.name not in needed]
            for entry in sorted(unneeded, key=lambda entry: entry.stat().st_atime):
                found = entry.stat()
                old = now - found.st_atime > UNUSED_S or entry.name.startswith(".")
                if found.st_nlink == 1 and (old or shortfall_bytes > 0):
                    os.unlink(entry.path)
                    shortfall_bytes -= found.st_size

    def _shortfall_bytes(self) -> int:
        """How far the disk is from having a tenth free."""
        disk = shutil.disk_usage(self._root)
        return disk.total // 10 - disk.free

    def _kept_trees(self, now: float) -> Iterable[Tree]:
        for group in os.listdir(self._trees):
            folder = os.path.join(self._trees, group)
            mark = os.path.join(folder, _RELEASED)
            expired = os.path.exists(mark) and now - os.stat(mark).st_mtime > UNUSED_S
            for name in set(os.listdir(folder)) - {_RELEASED}:
                if group == "images":
                    needed = os.path.exists(os.path.join(self._state, "images", name))
                else:
                    needed = not expired or name.startswith("results-")
                if not needed or name.endswith(".new"):
                    os.unlink(os.path.join(folder, name))
                elif tree := self.load(f"{group}/{name}"):
                    yield tree
            if expired and os.listdir(folder) == [_RELEASED]:
                shutil.rmtree(folder)

    def _add(self, sizes: dict[str, int], contents: Contents) -> None:
        for content, size in sizes.items():
            write = partial(contents.write_next, content, size)
            replace_file(self.path_of(content), 0o500, CONTENT_MTIME_NS, write)
        contents.finish()

    def _touch(self, content: str, size: int) -> bool:
        path = self.path_of(content)
        with suppress(FileNotFoundError):
            found = os.stat(path)
            if (found.st_size, found.st_mtime_ns) == (size, CONTENT_MTIME_NS):
                os.utime(path, ns=(time.time_ns(), CONTENT_MTIME_NS))
                return True
        return False

    def _require_room(self, size: int) -> None:
        free = shutil.disk_usage(self._root).free
        if size and free < size + _RESERVE_BYTES:
            raise Refused(
                f"{self._root} on {os.uname().nodename} has {free >> 20} MiB free, too little for "
                f'{(size >> 20) + 1} MiB of staged files; make room, or move <state dir="..."/>'
            )

    def _tree_path(self, name: str) -> str:
        if not _NAME.fullmatch(name):
            raise InvalidInput(f"{name!r} is not the name of staged files")
        return os.path.join(self._trees, name)
