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
from maxrm.wire.codec import Malformed
from maxrm.wire.frames import FrameReader, frame
from maxrm.wire.orders import AttemptEnded, AttemptKey
from maxrm.wire.stored import refuse_newer

VERSION = 1


class _Begun(Struct, frozen=True, tag="Begun"):
    version: int
    supervisor: int = 0


class Record(NamedTuple):
    supervisor: int | None  # None if a power cut took the file's content
    end: AttemptEnded | None


def begin(layout: Layout, key: AttemptKey, supervisor: int, *, sync: bool) -> None:
    _write(layout.record(*key), os.O_CREAT | os.O_TRUNC, frame(_Begun(VERSION, supervisor)), sync)
    if sync:
        folder = os.open(layout.records, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def finish(layout: Layout, end: AttemptEnded, *, sync: bool) -> None:
    """If this fails, the report to the runner still stands."""
    with suppress(OSError):
        _write(layout.record(end.job, end.attempt), os.O_APPEND, frame(end), sync)


def read(layout: Layout, key: AttemptKey) -> Record:
    """Raises NewerFormat. What is damaged counts as never written."""
    path = layout.record(*key)
    entries: list[_Begun | AttemptEnded] = []
    with suppress(OSError, Malformed), open(path, "rb") as file:
        reader: FrameReader[_Begun | AttemptEnded] = FrameReader(_Begun | AttemptEnded)
        length = file.read(4)
        entries += reader.feed(length + file.read(min(int.from_bytes(length, "big"), 4096)))
        entries += reader.feed(file.read())
    if not entries or not isinstance(entries[0], _Begun):
        return Record(None, None)
    refuse_newer(path, entries[0].version, VERSION)
    ends = (entry for entry in entries if isinstance(entry, AttemptEnded))
    return Record(entries[0].supervisor, next(ends, None))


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
