"""A movable job's own TMPDIR, which travels in its images.

Programs such as sort and compilers close their temporary files and come back to them later. In a
host's /tmp those would be left behind by a move, and nothing could notice.
"""

import os
import shutil

_ARCHIVE = "temporary.tar"


def pack(folder: str, draft: str) -> None:
    if os.path.isdir(folder) and os.listdir(folder):
        import tarfile

        fd = os.open(os.path.join(draft, _ARCHIVE), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with open(fd, "wb") as file, tarfile.open(fileobj=file, mode="w") as archive:
            archive.add(folder, ".")


def unpack(image: str, folder: str) -> None:
    """Make the folder what it was at the dump."""
    shutil.rmtree(folder, ignore_errors=True)
    os.makedirs(folder, 0o700, exist_ok=True)
    if os.path.exists(path := os.path.join(image, _ARCHIVE)):
        import tarfile

        with tarfile.open(path, "r:") as archive:
            # The archive is the user's own, and its links and modes must come back as they were.
            archive.extraction_filter = lambda member, _: member
            archive.extractall(folder)
