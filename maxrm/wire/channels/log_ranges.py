"""Reads part of a log, for a client on the same host or for a runner that serves one."""

import errno
import os
import stat

from maxrm.wire.messages.streams import Range

MAX_RANGE_BYTES = 1024 * 1024


def read_range(path: str, offset: int, size: int) -> Range:
    """Read at most MAX_RANGE_BYTES. Raises OSError, also for a pipe or device, to keep its data."""
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        found = os.fstat(fd)
        if not stat.S_ISREG(found.st_mode):
            raise OSError(errno.EINVAL, "Not a regular file", path)
        size = min(size, MAX_RANGE_BYTES, found.st_size - offset)
        return Range(os.pread(fd, size, offset) if size > 0 else b"", found.st_size)
    finally:
        os.close(fd)
