"""Files on NFS that were deleted while the job has them open, as `tempfile.TemporaryFile` does.

The NFS client only renames such a file to .nfsXXXX, and removes it when it is closed. So it would
vanish under a job that has moved. Its content travels in the image instead, and a restore gives
the job a deleted file on local disk in its place.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from maxrm.migrate.inventory import Inventory
from maxrm.system.linux.proc import DELETED, Descriptor

_RENAMED = re.compile(r"/\.nfs[0-9a-f]{24}$")


def find(held: Inventory) -> dict[str, str]:
    """The path of each such file, by the name under which CRIU takes an external file."""
    found = {}
    for path in filter(_RENAMED.search, (path.removesuffix(DELETED) for path in held.paths())):
        with open(path, "rb") as file:
            mount = dict(Descriptor(os.getpid(), file.fileno(), path).details())["mnt_id"]
            found[f"file[{int(mount):x}:{os.fstat(file.fileno()).st_ino:x}]"] = path
    return found


def save(paths: Collection[str], draft: str) -> dict[str, str]:
    """Copy the files into an image. Returns the name of each one's part, by its path."""
    parts = {path: f"deleted-{number}" for number, path in enumerate(paths)}
    for path, part in parts.items():
        shutil.copyfile(path, os.path.join(draft, part))
    return parts


@contextmanager
def provided(parts: dict[str, str], image: str, workspace: str) -> Iterator[dict[str, str]]:
    """Yields a new path for each file, and deletes that once the restored job has opened it."""
    copies = {path: os.path.join(workspace, os.path.basename(path)[1:]) for path in parts}
    for path, copy in copies.items():
        shutil.copyfile(os.path.join(image, parts[path]), copy)
        os.chmod(copy, 0o700)
    try:
        yield copies
    finally:
        for copy in copies.values():
            os.unlink(copy)
