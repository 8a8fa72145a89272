"""Trees of staged files, and the messages of the Spool service that stores them.

A spool host is a scheduler host on which the user's own runner stores these files. Every spool
host that can be reached gets a copy, so a spare that takes over has one. The tags `ChooseKeeper`
and `Keepers` refer to spool hosts.
"""

from typing import Literal

from msgspec import Struct


class TreeEntry(Struct, frozen=True, array_like=True, gc=False):
    path: str
    kind: Literal["file", "folder", "link"]
    mode: int = 0o700
    mtime_ns: int = 0
    size: int = 0
    content: str = ""  # a file's SHA-256, or a link's target
    shared: bool = False  # jobs get the cache's own copy, read-only


class Tree(Struct, frozen=True, kw_only=True, omit_defaults=True):
    entries: tuple[TreeEntry, ...] = ()  # a folder comes before what it holds
    logs: tuple[TreeEntry, ...] = ()  # named "stdout" and "stderr"
    missing: tuple[str, ...] = ()
    attempt: int = 0
    append: bool = False  # the logs go after what their files already hold

    def contents(self) -> dict[str, int]:
        """The size of each distinct content."""
        return {e.content: e.size for e in (*self.entries, *self.logs) if e.kind == "file"}


class _SpoolMessage(Struct, frozen=True, tag=True, array_like=True, gc=False):
    pass


class ChooseKeeper(_SpoolMessage, frozen=True):
    """A job's host opens its channel with this, to the launcher. Answered by Keepers."""

    index: int  # 0 is the master's host


class Keepers(_SpoolMessage, frozen=True):
    count: int


class PutTree(_SpoolMessage, frozen=True):
    """Answered by Wanted; those contents are then streamed, and answered by Stored."""

    name: str
    tree: Tree


class Wanted(_SpoolMessage, frozen=True):
    """Asks for these contents to be streamed, one after another."""

    contents: tuple[str, ...]


class GetTree(_SpoolMessage, frozen=True):
    name: str
    under: tuple[str, ...] | None = None  # only these paths, and what they hold


class FoundTree(_SpoolMessage, frozen=True):
    tree: Tree | None


class DropTrees(_SpoolMessage, frozen=True):
    """Answered by Stored."""

    names: tuple[str, ...]


class Tidy(_SpoolMessage, frozen=True):
    """Delete what no job needs any more. Answered by Stored."""

    live: tuple[str, ...] | None = None  # the spools of all unfinished jobs, if known


StagingMessage = ChooseKeeper | Keepers | PutTree | Wanted | GetTree | FoundTree | DropTrees | Tidy
