"""One small file for each attempt: who supervises it and, later, how it ended.

The runner makes it before the attempt starts, the supervisor appends the end, and the runner
removes it once the scheduler has acknowledged that. The end fits the disk block that the
beginning took, so it can be recorded on a disk that has filled meanwhile.
"""

import os
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from maxrm.runner.layout import Layout
from maxrm.system.linux.files import sync_path
from maxrm.wire.messages.orders import AttemptEnded, AttemptKey
from maxrm.wire.stored import refuse_newer
from maxrm.wire.transport.codec import Malformed
from maxrm.wire.transport.frames import FrameReader, frame

VERSION = 1

_MAX_CACHED = 64


class _Begun(Struct, frozen=True, tag="Begun"):
    version: int
    supervisor: int = 0


class AttemptRecord(NamedTuple):
    supervisor: int | None  # None if a power cut took the file's content
    end: AttemptEnded | None


class RecordFileCache:
    """Keeps the emptied files of forgotten records, since a rename costs less than a new file."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._count = 0

    def forget(self, key: AttemptKey) -> None:
        path = self._layout.record(*key)
        with suppress(OSError):
            if self._count < _MAX_CACHED:
                os.rename(path, cached := self._path(self._count))
                os.close(os.open(cached, os.O_WRONLY | os.O_TRUNC))
                self._count += 1
            else:
                os.unlink(path)

    def provide(self, key: AttemptKey) -> None:
        """Put a cached empty file where `begin` will write, if there is one."""
        if self._count:
            self._count -= 1
            with suppress(OSError):
                os.rename(self._path(self._count), self._layout.record(*key))

    def _path(self, number: int) -> str:
        return f"{self._layout.root}/spare-record-{number}"


def begin(layout: Layout, key: AttemptKey, supervisor: int, *, sync: bool) -> None:
    _write(layout.record(*key), os.O_CREAT, frame(_Begun(VERSION, supervisor)), sync)
    if sync:
        sync_path(layout.records)


def finish(layout: Layout, end: AttemptEnded, *, sync: bool) -> None:
    """Append the end to the record. Errors are ignored, since the runner also gets a report."""
    with suppress(OSError):
        _write(layout.record(end.job, end.attempt), os.O_APPEND, frame(end), sync)


def read(layout: Layout, key: AttemptKey) -> AttemptRecord:
    """A damaged entry counts as never written. Raises NewerFormat."""
    path = layout.record(*key)
    entries: list[_Begun | AttemptEnded] = []
    with suppress(OSError, Malformed), open(path, "rb") as file:
        reader: FrameReader[_Begun | AttemptEnded] = FrameReader(_Begun | AttemptEnded)
        length = file.read(4)
        entries += reader.feed(length + file.read(min(int.from_bytes(length, "big"), 4096)))
        entries += reader.feed(file.read())
    if not entries or not isinstance(entries[0], _Begun):
        return AttemptRecord(None, None)
    refuse_newer(path, entries[0].version, VERSION)
    # After a power cut, a file that was used before can have its old content under its new name.
    ends = (e for e in entries if isinstance(e, AttemptEnded) and (e.job, e.attempt) == key)
    return AttemptRecord(entries[0].supervisor, next(ends, None))


def keys(layout: Layout) -> list[AttemptKey]:
    names = (name.rpartition("@") for name in os.listdir(layout.records))
    return [(job, int(attempt)) for job, _, attempt in names if job and attempt.isdecimal()]


def _write(path: str, flags: int, data: bytes, sync: bool) -> None:
    fd = os.open(path, os.O_WRONLY | flags, 0o600)
    try:
        os.write(fd, data)
        if sync:
            os.fsync(fd)
    finally:
        os.close(fd)
