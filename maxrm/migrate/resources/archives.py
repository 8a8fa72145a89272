"""Tar files of a job's temporary files, with their links, modes and exact times."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from typing import IO

_EXACT_TIME = "MAXRM.mtime_ns"


def can_hold(status: os.stat_result) -> bool:
    kinds = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK, stat.S_IFIFO)
    return stat.S_IFMT(status.st_mode) in kinds


def write(path: str, names_and_sources: Iterable[tuple[str, str]]) -> None:
    """Other programs may remove or shorten the files meanwhile."""
    import tarfile

    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    with open(fd, "wb") as file, tarfile.open(fileobj=file, mode="w") as archive:
        for name, source in names_and_sources:
            with suppress(FileNotFoundError, PermissionError):
                if can_hold(status := os.lstat(source)):
                    member = archive.gettarinfo(source, name)
                    member.uid, member.gid, member.uname, member.gname = *_own_ids(), "", ""
                    member.pax_headers = {_EXACT_TIME: str(status.st_mtime_ns)}
                    if member.isreg():
                        with open(source, "rb") as content:
                            archive.addfile(member, _Padded(content))
                    else:
                        archive.addfile(member)


def extract(path: str, folder: str) -> None:
    import tarfile

    with tarfile.open(path, "r:") as archive:
        # The archive is the user's own, and its links and modes must come back as they were.
        archive.extraction_filter = lambda member, _: member
        archive.extractall(folder)
        for member in archive:
            if time_ns := int(member.pax_headers.get(_EXACT_TIME, 0)):
                target = os.path.join(folder, member.name)
                os.utime(target, ns=(time_ns, time_ns), follow_symlinks=False)


def _own_ids() -> tuple[int, int]:
    return os.geteuid(), os.getegid()


class _Padded:
    """Reads as many bytes as are asked for, even from a file that has become shorter."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def read(self, size: int = -1, /) -> bytes:
        return self._file.read(size).ljust(size, b"\0")
