"""Backup files: a gzip stream of a header, a snapshot, pages of history, and an empty page."""

import gzip
import os
import struct
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from io import BufferedIOBase

from maxrm.client import pools
from maxrm.model.errors import InvalidInput, MaxrmError
from maxrm.model.pools.backup import BackedUp, Restored
from maxrm.wire.rpc import replication
from maxrm.wire.rpc.admin import NoteBackup
from maxrm.wire.rpc.client import RpcClient
from maxrm.wire.rpc.replication import HistoryPage
from maxrm.wire.stored import StrPath, atomic_writer, refuse_newer
from maxrm.wire.transport.codec import Malformed, decode, encode
from maxrm.wire.transport.frames import MAX_FRAME_BYTES

FORMAT = 1
_MAGIC = b"maxrm backup\n"
_NUMBER = struct.Struct(">I")
_TIMEOUT_S = 60.0  # a restore ends with a change of master


def back_up(path: StrPath, pool: str | None = None) -> BackedUp:
    """Save a running pool's queue and history. Only the account that runs the pool may.

    The file appears whole or not at all, and replaces no file but an earlier backup.
    """
    _refuse_other_file(path)
    target = os.path.realpath(path)
    try:
        with closing(_connect(pool)) as connection:
            with atomic_writer(target) as file, gzip.GzipFile("", "wb", 3, file) as stream:
                made = _write(connection, stream)
            with suppress(MaxrmError):  # a pool whose disk is full needs a backup most of all
                connection.call(NoteBackup(target), None)
    except MaxrmError:
        raise
    except OSError as error:
        raise InvalidInput(f"cannot write {os.fspath(path)}: {error.strerror}") from None
    return made


def restore(path: StrPath, pool: str | None = None) -> Restored:
    """Bring a backup into a running pool. If this is interrupted, it can simply be done again."""
    for _ in _read(path):  # a damaged file must change nothing
        pass
    parts = _read(path)
    snapshot = next(parts)
    with closing(_connect(pool)) as connection:
        for index, part in enumerate(parts):
            page: HistoryPage = decode(part, HistoryPage)
            if index == 0:
                connection.call(replication.BeginRestore(snapshot, page), None)
            connection.call(replication.RestoreHistory(page), None)
        return connection.call(replication.FinishRestore(snapshot), Restored)


def _connect(pool: str | None) -> RpcClient:
    return RpcClient(pools.open_pool(pool), _TIMEOUT_S)


def _refuse_other_file(path: StrPath) -> None:
    if not os.path.exists(path):
        return
    if os.path.isfile(path):
        with suppress(OSError, EOFError, zlib.error), gzip.open(path) as stream:
            if not os.path.getsize(path) or stream.read(len(_MAGIC)) == _MAGIC:
                return
    raise InvalidInput(f"{os.fspath(path)} exists and is not a backup; name another file")


def _write(connection: RpcClient, stream: BufferedIOBase) -> BackedUp:
    def add(part: bytes) -> None:
        stream.write(_NUMBER.pack(len(part)) + part)

    made_at, ended_jobs, after = time.time(), 0, replication.FIRST_JOB
    stream.write(_MAGIC + _NUMBER.pack(FORMAT))
    add(connection.call(replication.BeginBackup(), bytes))
    while True:
        request = replication.ReadHistory(after, replication.LAST_NUMBER)
        page: HistoryPage = connection.call(request, HistoryPage)
        add(encode(page))
        if not page.jobs:
            name = connection.membership.address.name
            return BackedUp(pool=name, made_at=made_at, ended_jobs=ended_jobs)
        # The rows of the last number are the totals of jobs that the history has dropped.
        ended_jobs += sum(row[0] != replication.LAST_NUMBER for row in page.jobs)
        after = page.jobs[-1][:2]


def _read(path: StrPath) -> Iterator[bytes]:
    """Yield the snapshot, and then each page. gzip tests its checksum after the last one."""
    name = os.fspath(path)
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            raise InvalidInput(f"{name} is not a plain file; name one that 'admin backup' made")
        with open(path, "rb") as file, gzip.open(file) as stream:
            if file.peek(2)[:2] != b"\x1f\x8b" or stream.read(len(_MAGIC)) != _MAGIC:
                raise InvalidInput(f"{name} is not a backup; name one that 'admin backup' made")
            refuse_newer(name, _number(stream), FORMAT)
            yield _part(stream)
            more = True
            while more:
                part = _part(stream)
                more = bool(decode(part, HistoryPage).jobs)
                yield part
            if stream.read(1):
                raise EOFError("it goes on after its end")
    except (gzip.BadGzipFile, EOFError, zlib.error, struct.error, Malformed) as error:
        raise InvalidInput(f"{name} is damaged ({error}); use another backup") from None
    except OSError as error:
        raise InvalidInput(f"cannot read {name}: {error.strerror}") from None


def _number(stream: BufferedIOBase) -> int:
    return int(_NUMBER.unpack(stream.read(_NUMBER.size))[0])


def _part(stream: BufferedIOBase) -> bytes:
    return stream.read(min(_number(stream), MAX_FRAME_BYTES))
