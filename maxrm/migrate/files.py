"""The files that a job holds. maxrm never rolls them back, so an image needs them as they were."""

import fcntl
import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from maxrm.migrate import grant
from maxrm.migrate.checksums import size_and_crc
from maxrm.migrate.errors import CheckpointError
from maxrm.migrate.manifest import HeldFile
from maxrm.migrate.processes import DELETED, Holdings, Mapping

# Files are compared by content, smallest first, until this is spent; the rest by size and date.
_CHECKSUM_BUDGET_BYTES = 64 << 20
_NOT_ON_DISK = ("/proc/", "/sys/")
# Shared memory that was never on a disk, which CRIU saves by itself.
_ANONYMOUS = ("/dev/zero", "/memfd:", "/SYSV", "/anon_hugepage", "/[aio]")

Lock = tuple[str, bool, int, int]


def record(held: Holdings, tmpdir: str | None) -> tuple[HeldFile, ...]:
    """Describe the files, having made what the job wrote to them durable and visible on NFS."""
    code = {mapping.path for mapping in held.mappings if "x" in mapping.permissions}
    written = {m.path for m in held.mappings if m.permissions[1::2] == "ws"}
    locks: dict[str, set[Lock]] = defaultdict(set)
    for descriptor in held.descriptors:
        if os.lstat(descriptor.link).st_mode & stat.S_IWUSR:
            written.add(descriptor.target)
        locks[descriptor.target].update(_locks(descriptor.link))
    budget = _CHECKSUM_BUDGET_BYTES
    carried = (os.path.realpath(tmpdir) + "/",) if tmpdir else ()
    files = []
    for path, status in _regular_files({*locks, *(mapping.path for mapping in held.mappings)}):
        if path.startswith(carried):
            continue
        if path in written:
            status = _flushed(path)
        crc = mtime_ns = None
        if path not in code:  # CRIU compares build ids
            if status.st_size <= budget and os.access(path, os.R_OK):
                budget -= status.st_size
                crc = size_and_crc(path)[1]
            elif path in locks or status.st_uid == os.geteuid():
                # Left out are the system's mapped files, such as locales, dated by each host.
                mtime_ns = status.st_mtime_ns
        held_locks = tuple(sorted(locks.get(path, ())))
        files.append(HeldFile(path, status.st_size, crc, mtime_ns, path in code, held_locks))
    return tuple(files)


def require_unchanged(files: Iterable[HeldFile]) -> None:
    for file in files:
        try:
            # Opening makes an NFS client ask the server, where a stat could answer from its cache.
            with suppress(PermissionError):
                os.close(os.open(file.path, os.O_RDONLY | os.O_NONBLOCK))
            status = os.stat(file.path)
        except (FileNotFoundError, NotADirectoryError):
            raise CheckpointError(f"{file.path}, which the job uses, is not on this host") from None
        if (
            status.st_size != file.size
            or file.mtime_ns not in (None, status.st_mtime_ns)
            or (file.crc is not None and size_and_crc(file.path)[1] != file.crc)
        ):
            raise CheckpointError(other_build(file.path) if file.code else _changed(file.path))
        for lock in file.locks:
            _require_free(file.path, lock)


def other_build(path: str) -> str:
    name = os.path.basename(path)
    if name.startswith(("libc.so", "libc-", "ld-")):
        return f"this host has another libc than the job was started with ({path})"
    return f"this host has another version of {path} than the job was started with"


def _changed(path: str) -> str:
    return f"{path} has changed since the checkpoint, and maxrm never rolls back your files"


def _regular_files(paths: set[str]) -> list[tuple[str, os.stat_result]]:
    """Smallest first. Deleted files are left out, as they travel in the image."""
    found = []
    for path in paths:
        if (
            path.startswith("/")
            and not path.startswith(_NOT_ON_DISK)
            and not path.endswith(DELETED)
        ):
            with suppress(OSError):
                if stat.S_ISREG((status := os.stat(path)).st_mode):
                    found.append((path, status))
    return sorted(found, key=lambda item: item[1].st_size)


def _flushed(path: str) -> os.stat_result:
    fd = os.open(path, os.O_RDONLY if os.access(path, os.R_OK) else os.O_WRONLY)
    try:
        os.fsync(fd)
        return os.fstat(fd)
    except OSError as error:
        raise CheckpointError(f"{path} cannot be written out: {error.strerror}") from None
    finally:
        os.close(fd)


def _locks(link: str) -> Iterator[Lock]:
    with open(link.replace("/fd/", "/fdinfo/")) as file:
        for line in file:
            if line.startswith("lock:"):
                *_, kind, _, access, _, _, start, end = line.split()
                length = 0 if end == "EOF" else int(end) - int(start) + 1
                yield kind, access == "WRITE", int(start), length


def _require_free(path: str, lock: Lock) -> None:
    """CRIU would wait without end for a lock that is taken."""
    kind, exclusive, start, length = lock
    how = (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB
    fd = os.open(path, os.O_RDWR if exclusive and os.access(path, os.W_OK) else os.O_RDONLY)
    try:
        if kind == "FLOCK":
            fcntl.flock(fd, how)
        else:
            fcntl.lockf(fd, how, length, start)
    except (BlockingIOError, PermissionError):
        raise CheckpointError(f"the job needs its lock on {path}, which is still taken") from None
    finally:
        os.close(fd)


@contextmanager
def deleted_mappings_reachable(held: Holdings) -> Iterator[None]:
    """Let a CRIU without privileges read the mapped files that have been deleted.

    It opens a mapping by the name that /proc shows, "PATH (deleted)". For the while, that name is
    a link to a descriptor of the file: the job's own, or else one from the broker.
    """
    deleted = {
        mapping.path: mapping
        for mapping in held.mappings
        if mapping.path.endswith(DELETED) and not mapping.path.startswith(_ANONYMOUS)
    }
    with ExitStack() as cleanup:
        for path, mapping in deleted.items() if os.geteuid() else ():
            if not os.path.exists(path):
                target = _descriptor_for(mapping, held, cleanup)
                with suppress(FileNotFoundError):
                    os.unlink(path)  # a link left by a power cut
                os.symlink(target, path)
                cleanup.callback(os.unlink, path)
        yield


def _descriptor_for(mapping: Mapping, held: Holdings, cleanup: ExitStack) -> str:
    path = mapping.path.removesuffix(DELETED)
    if not os.access(os.path.dirname(path), os.W_OK):
        raise CheckpointError(f"{path}, which it uses, has been replaced since it started")
    for descriptor in held.descriptors:
        if descriptor.target == mapping.path and os.stat(descriptor.link).st_ino == mapping.inode:
            return descriptor.link
    fd = grant.open_mapped(mapping.pid, mapping.addresses)
    if fd is None:
        what = f"the deleted file {path}"
        if path.startswith("/dev/shm/sem."):
            what = "shared semaphores, as multiprocessing does"
        raise CheckpointError(
            f"it uses {what}; saving that needs a capability from an admin (see maxrm doctor)"
        )
    cleanup.callback(os.close, fd)
    return f"/proc/1/fd/{fd}"
