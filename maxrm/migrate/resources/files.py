"""The files that a job has open or mapped, which a restore needs as they were at the dump.

An image carries copies of programs, libraries and the system's own data, and a restore uses those
that differ on its host. The user's other files are only compared.
"""

import fcntl
import os
import shutil
import stat
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress

from maxrm.migrate.errors import CheckpointError
from maxrm.migrate.images.checksums import remembered_crc, size_and_crc
from maxrm.migrate.images.manifest import HeldFile
from maxrm.migrate.images.store import ImageStore
from maxrm.migrate.inventory import Inventory
from maxrm.system.linux.proc import DELETED, Descriptor

# Files are compared by content, smallest first, until this is spent; the rest by size and date.
_CHECKSUM_BUDGET_BYTES = 64 << 20
# Likewise for copies. A program or library that is left out is still compared by content.
_COPY_BUDGET_BYTES = 2 << 30
_LARGEST_SYSTEM_FILE_BYTES = 256 << 20
_SYSTEM_FOLDERS = ("/usr/", "/lib", "/etc/", "/var/cache/", "/var/lib/sss/")
_NOT_ON_DISK = ("/proc/", "/sys/")

Lock = tuple[str, bool, int, int]


def written_paths(held: Inventory) -> set[str]:
    written = {m.path for m in held.mappings if m.permissions[1::2] == "ws"}
    return written | {each.target for each in held.descriptors if is_writable(each)}


def is_writable(descriptor: Descriptor) -> bool:
    return bool(os.lstat(descriptor.link).st_mode & stat.S_IWUSR)


def record(
    held: Inventory, paths: set[str], keep_copy: Callable[[str], str], copies_folder: str
) -> list[HeldFile]:
    """Describe those of the paths that are regular files.

    What the job wrote to them is first made durable, and visible on NFS. `keep_copy` puts a file
    in the image and names that part. An earlier restore put its copies in `copies_folder`.
    """
    code = {mapping.path for mapping in held.mappings if "x" in mapping.permissions}
    written, locks = written_paths(held), _locks_by_path(held)
    checksum_budget, copy_budget = _CHECKSUM_BUDGET_BYTES, _COPY_BUDGET_BYTES
    files = []
    for path, status in _regular_files(paths):
        if path in written:
            status = _flushed(path)
        size, crc, mtime_ns, copy = status.st_size, None, None, ""
        is_readable = os.access(path, os.R_OK)
        is_systems = path.startswith((*_SYSTEM_FOLDERS, copies_folder))
        is_software = path in code or (is_systems and size <= _LARGEST_SYSTEM_FILE_BYTES)
        if is_software and is_readable and path not in written:
            crc = remembered_crc(path)
            if size <= copy_budget:
                copy_budget, copy = copy_budget - size, keep_copy(path)
        elif size <= checksum_budget and is_readable:
            checksum_budget, crc = checksum_budget - size, size_and_crc(path)[1]
        elif not is_systems:  # each host dates the system's files itself
            mtime_ns = status.st_mtime_ns
        files.append(HeldFile(path, size, crc, mtime_ns, path in code, locks.get(path, ()), copy))
    return files


def record_locks(held: Inventory, paths: Collection[str]) -> list[HeldFile]:
    """Describe only the locks on these files."""
    return [HeldFile(p, 0, locks=locks) for p, locks in _locks_by_path(held).items() if p in paths]


def provide(
    files: Iterable[HeldFile], store: ImageStore, image: str, copies_folder: str
) -> dict[str, str]:
    """Require each file as it was, or else take it from the image. Returns those new paths."""
    moved = {}
    for file in files:
        try:
            _require_unchanged(file)
        except CheckpointError:
            if not file.copy:
                raise
            store.verify(image, (p for p in store.manifest(image).parts if p.name == file.copy))
            path = moved[file.path] = f"{copies_folder}/{file.copy}/{os.path.basename(file.path)}"
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            shutil.copyfile(os.path.join(store.path(image), file.copy), path)
            os.chmod(path, 0o700)
    return moved


def read_cgroup_files(held: Inventory) -> dict[str, bytes]:
    """Some runtimes, such as Go's, keep their control group's limits open to follow changes."""
    found = {}
    for descriptor in held.descriptors:
        if descriptor.target.startswith("/sys/fs/cgroup/") and not is_writable(descriptor):
            with suppress(OSError), open(descriptor.link, "rb") as file:
                found[descriptor.target] = file.read()
    return found


def provide_cgroup_files(saved: dict[str, bytes], copies_folder: str) -> dict[str, str]:
    """Write copies of the control group files that this host lacks, and return their paths."""
    copies = {path: copies_folder + path for path in saved if not os.path.exists(path)}
    for path, copy in copies.items():
        os.makedirs(os.path.dirname(copy), 0o700, exist_ok=True)
        with open(copy, "wb") as file:
            file.write(saved[path])
    return copies


def require_locks_free(files: Iterable[HeldFile]) -> None:
    for file in files:
        for lock in file.locks:
            _require_free(file.path, lock)


def fresh_status(path: str) -> os.stat_result:
    """Stat a file after opening it, which makes an NFS client bypass its cache."""
    with suppress(PermissionError):
        os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    return os.stat(path)


def _require_unchanged(file: HeldFile) -> None:
    try:
        status = fresh_status(file.path)
    except (FileNotFoundError, NotADirectoryError):
        raise CheckpointError(f"{file.path}, which the job uses, is not on this host") from None
    if (
        status.st_size != file.size
        or file.mtime_ns not in (None, status.st_mtime_ns)
        or (file.crc is not None and remembered_crc(file.path) != file.crc)
    ):
        if file.code or file.path.startswith(_SYSTEM_FOLDERS):
            raise CheckpointError(other_build(file.path))
        changed = f"{file.path} has changed since the checkpoint, and maxrm cannot undo that"
        raise CheckpointError(changed, "file_changed")


def other_build(path: str) -> str:
    name = os.path.basename(path)
    if name.startswith(("libc.so", "libc-", "ld-")):
        return f"this host has another libc than the job was started with ({path})"
    return f"this host has another version of {path} than the job was started with"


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


def _locks_by_path(held: Inventory) -> dict[str, tuple[Lock, ...]]:
    locks: dict[str, set[Lock]] = defaultdict(set)
    for descriptor in held.descriptors:
        locks[descriptor.target].update(_locks(descriptor))
    return {path: tuple(sorted(found)) for path, found in locks.items() if found}


def _locks(descriptor: Descriptor) -> Iterator[Lock]:
    for key, value in descriptor.details() if descriptor.target.startswith("/") else ():
        if key == "lock":
            *_, kind, _, access, _, _, start, end = value.split()
            length = 0 if end == "EOF" else int(end) - int(start) + 1
            yield kind, access == "WRITE", int(start), length


def _require_free(path: str, lock: Lock) -> None:
    """Raise CheckpointError if the lock is taken, since CRIU would wait for it for ever."""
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
