"""The kinds of failure that making, copying or restoring an image can meet.

Code decides on the kind. The text that comes with it is only for people.
"""

from typing import Literal

FailureKind = Literal[
    "disk_full",  # the host that was to store the image has no room for it
    "over_cap",  # the user's images on that host would pass the pool's cap
    "image_corrupt",  # this copy of the image fails its checksums
    "image_missing",  # this copy of the image is gone
    "file_changed",  # a file that the job had open is no longer as the image needs it
    "host_unfit",  # this host lacks what the job needs, such as its libc, a file or memory
    "link_broken",  # a host could not be reached, or a transfer broke off
    "job_blocked",  # the job holds something that an image cannot, such as a GPU
    "files_hung",  # a file system of the job's does not answer on this host
    "rewritten",  # the job changes its memory too quickly for a copy ahead of its move to help
    "unknown",
]

# Only these count against one copy of an image. They say nothing about its other copies.
AGAINST_THE_COPY: frozenset[FailureKind] = frozenset({"image_corrupt", "image_missing"})
NO_ROOM: frozenset[FailureKind] = frozenset({"disk_full", "over_cap"})

# Release 0.1.0's texts for each kind. The first phrase that matches decides. A path within a
# text is the user's own choice, so each phrase is matched only at the start or the end.
_STARTS: dict[FailureKind, tuple[str, ...]] = {
    "disk_full": ("the disk that holds checkpoints is full",),
    "over_cap": ("your checkpoints on this host would take",),
    "image_corrupt": ("the checkpoint is damaged",),
    "image_missing": ("the checkpoint is no longer on this host",),
    "host_unfit": ("this host", "your account has", "the job needs its lock", "a port on which"),
    "link_broken": ("the copy of the checkpoint was cut short", "the transfer "),
    "job_blocked": ("it uses ", "it has ", "it is connected ", "it watches ", "it holds ", "its "),
}
_ENDS: dict[FailureKind, tuple[str, ...]] = {
    "disk_full": (": No space left on device", ": Disk quota exceeded"),
    "file_changed": (
        "has changed since the checkpoint, and maxrm never rolls back your files",
        "has changed since the checkpoint, and maxrm cannot undo that",
    ),
    "host_unfit": (", which the job uses, is not on this host",),
}


def classify(kind: FailureKind, text: str) -> FailureKind:
    """The kind of a failure whose sender may be of release 0.1.0, which gives only a text."""
    if kind != "unknown":
        return kind
    by_start = (each for each, phrases in _STARTS.items() if text.startswith(phrases))
    by_end = (each for each, phrases in _ENDS.items() if text.endswith(phrases))
    return next(by_start, None) or next(by_end, "unknown")
