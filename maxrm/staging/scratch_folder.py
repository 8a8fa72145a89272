"""The scratch folder of one job on one host: filled from a store, and read back into it."""

import fcntl
import glob
import os
import stat
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from maxrm.model.errors import Refused
from maxrm.staging import job_paths, names, trees
from maxrm.staging.store import CONTENT_MTIME_NS, StagingStore
from maxrm.system.linux.files import remove_folder
from maxrm.wire import stored
from maxrm.wire.messages.orders import Launch
from maxrm.wire.messages.staging import Tree, TreeEntry

_LOGS = ("stdout", "stderr")


class ScratchFolder:
    def __init__(self, state: str, job: str, attempt: int, launch: Launch) -> None:
        self.root = os.path.join(state, names.scratch_path(job))
        self.folder = os.path.join(self.root, "work")
        self._inputs_file = os.path.join(self.root, "filled")  # which attempt, and from what tree
        self.unsent_path = os.path.join(state, names.FOLDER, "unsent", f"{job}-{attempt}")
        self._attempt = attempt
        self._launch = launch
        program = launch.command[0] if launch.script is None else None
        self._inputs = (*launch.stage_in, *job_paths.implied_inputs(program, launch.input))

    def moved_launch(self) -> Launch:
        """The launch with its paths changed to those in the scratch folder."""
        launch = self._launch

        def log(path: str | None, name: str) -> str | None:
            return path if path in (None, os.devnull) else os.path.join(self.root, name)

        def staged(path: str) -> str:
            return os.path.join(self.folder, self._name_of(path))

        program, *arguments = launch.command
        source = job_paths.source_of(program, launch.folder)
        if launch.script is None and "/" in program and source in self.sources():
            program = staged(program)
        piped = launch.input in (None, os.devnull)
        return replace(
            launch,
            command=(program, *arguments),
            folder=self.folder,
            input=launch.input if piped else staged(launch.input or ""),
            output=log(launch.output, "stdout"),
            error=log(launch.error, "stdout" if launch.error == launch.output else "stderr"),
            variables=launch.variables | {"PWD": self.folder},
        )

    def sources(self) -> tuple[str, ...]:
        """The submitter's paths that this job needs."""
        return tuple(job_paths.source_of(path, self._launch.folder) for path in self._inputs)

    def arrange(self, spooled: Tree) -> Tree:
        """Rename the spool's entries, which bear the submitter's paths, to their places here."""
        arranged: dict[str, TreeEntry] = {}
        for path, source in zip(self._inputs, self.sources(), strict=True):
            name = self._name_of(path)
            for entry in trees.select(spooled.entries, [source]):
                place = os.path.normpath(os.path.join(name, os.path.relpath(entry.path, source)))
                if place != ".":
                    arranged[place] = replace(entry, path=place)
        return replace(spooled, entries=tuple(arranged.values()))

    def fill(self, store: StagingStore, tree: Tree, inputs: Tree) -> None:
        """Make the folder afresh from `tree`. What differs from `inputs` will count as a result."""
        self.remove(whoever_filled=True)
        os.makedirs(self.folder)
        stored.save(self._inputs_file, replace(inputs, attempt=self._attempt), sync=False)
        trees.lay_out(tree.entries, self.folder, store.copy_out)
        trees.lay_out(tree.logs, self.root, store.copy_out)
        for pattern in self._patterns():
            if not glob.has_magic(parent := os.path.dirname(pattern)):
                os.makedirs(os.path.join(self.folder, parent), exist_ok=True)

    def inputs(self) -> Tree:
        return stored.load(self._inputs_file, Tree)

    def snapshot(self, store: StagingStore) -> Tree:
        """Everything in the folder, with its contents now in the store."""
        return self._read(store, {name: name for name in os.listdir(self.folder)}, unchanged=True)

    def results(self, store: StagingStore) -> Tree:
        """What is to be staged out, or if nothing is named, whatever is new or changed."""
        if not self._launch.stage_out:
            everything = {name: name for name in os.listdir(self.folder)}
            return self._read(store, everything, unchanged=False)
        wanted: dict[str, str] = {}
        missing = []
        for pattern in self._patterns():
            exact = os.path.lexists(os.path.join(self.folder, pattern))
            found = [pattern] if exact else sorted(glob.glob(pattern, root_dir=self.folder))
            if not found:
                missing.append(pattern)
            flat = self._launch.dialect == "condor"
            wanted |= {path: os.path.basename(path) if flat else path for path in found}
        return replace(self._read(store, wanted, unchanged=True), missing=tuple(missing))

    def remove(self, *, whoever_filled: bool = False) -> None:
        """Remove the folder. By default it stays if a later attempt has taken it over."""
        with suppress(OSError):
            if not whoever_filled and self.inputs().attempt != self._attempt:
                return
        remove_folder(self.root)

    def move_to_unsent(self) -> None:
        """Move the folder to `unsent_path`, which nothing tidies."""
        os.makedirs(os.path.dirname(self.unsent_path), 0o700, exist_ok=True)
        os.rename(self.root, self.unsent_path)

    def _name_of(self, path: str) -> str:
        return job_paths.scratch_name(path, self._launch.folder, self._launch.dialect)

    def _patterns(self) -> list[str]:
        launch = self._launch
        named = (path for path in launch.stage_out if path != os.devnull)  # which asks for nothing
        return [job_paths.scratch_name(path, launch.folder, None) for path in named]

    def _read(self, store: StagingStore, wanted: dict[str, str], *, unchanged: bool) -> Tree:
        """`wanted` maps paths in the folder to their names in the tree."""
        inputs = self.inputs()
        given = {entry.path: entry for entry in inputs.entries}
        entries: dict[str, TreeEntry] = {}
        for top, called in sorted(wanted.items()):
            start = os.path.normpath(os.path.join(self.folder, top))
            for path, found in trees.walk(start, follow=False):
                name = os.path.normpath(os.path.join(called, os.path.relpath(path, start)))
                before = given.get(os.path.relpath(path, self.folder))
                same = before is not None and _is_unchanged(before, path, found)
                if name != "." and (unchanged or not same):
                    known = replace(before, path=name) if before and same else None
                    entries[name] = _add_to_store(store, path, found, name, known)
                    trees.require_few(len(entries))
        return Tree(
            entries=tuple(entries.values()),
            logs=tuple(self._logs(store)),
            attempt=self._attempt,
            append=inputs.append,
        )

    def _logs(self, store: StagingStore) -> Iterable[TreeEntry]:
        for name in _LOGS:
            if os.path.exists(path := os.path.join(self.root, name)):
                yield _add_to_store(store, path, os.stat(path), name, None)


def _is_unchanged(before: TreeEntry, path: str, found: os.stat_result) -> bool:
    if before.kind == "folder":
        return stat.S_ISDIR(found.st_mode)
    if before.kind == "link":
        return stat.S_ISLNK(found.st_mode) and os.readlink(path) == before.content
    mode, mtime_ns = (0o500, CONTENT_MTIME_NS) if before.shared else (before.mode, before.mtime_ns)
    now = (found.st_mode, found.st_size, found.st_mtime_ns)
    return now == (stat.S_IFREG | mode, before.size, mtime_ns)


def _add_to_store(
    store: StagingStore, path: str, found: os.stat_result, name: str, known: TreeEntry | None
) -> TreeEntry:
    try:
        entry = known or trees.describe(path, found, name)
        if entry.kind == "file":
            store.add_file(path, entry)
    except PermissionError:
        raise Refused(f"the job left {name} unreadable") from None
    return entry


def hold_scratch(state: str) -> int:
    """Keep `clear_scratch` from running for as long as the returned descriptor is open."""
    folder = os.path.join(state, names.scratch_path(""))
    os.makedirs(folder, 0o700, exist_ok=True)
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    fcntl.flock(fd, fcntl.LOCK_SH)
    return fd


def clear_scratch(state: str) -> None:
    """Remove what dead supervisors have left, unless a staged attempt is alive."""
    folder = os.path.join(state, names.scratch_path(""))
    renamed = []
    with suppress(OSError):
        fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for name in os.listdir(folder):  # renaming is quick, and a supervisor may be waiting
                renamed.append(os.path.join(folder, f".{os.urandom(6).hex()}"))
                os.rename(os.path.join(folder, name), renamed[-1])
        finally:
            os.close(fd)
    for path in renamed:
        remove_folder(path)
