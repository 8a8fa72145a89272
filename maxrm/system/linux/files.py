"""Locks, syncs and removes files and folders by their paths."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def flocked(path: str, operation: int) -> Iterator[None]:
    """Hold a `flock` on a file or a folder for the length of the block."""
    fd = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(fd, operation)
        yield
    finally:
        os.close(fd)


def sync_path(path: str) -> None:
    """Call `fsync` on a file or a folder."""
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def remove_folder(folder: str) -> None:
    """Remove a folder with all that is in it, even folders that were made read-only.

    This takes one system call if the folder is absent or empty.
    """
    try:
        os.rmdir(folder)
    except FileNotFoundError:
        return
    except OSError:
        import shutil

        for parent, names, _ in os.walk(folder):
            for path in (f"{parent}/{name}" for name in names):
                with suppress(OSError):
                    if not os.path.islink(path):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)
