"""The errors of this package."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from maxrm.model.errors import MaxrmError, Refused
from maxrm.model.failures import FailureKind
from maxrm.wire.channels.blocking import ChannelBroken, Declined

DISK_FULL = "the disk that holds checkpoints is full"


class CheckpointError(Refused):
    """An image could not be made, copied or restored. The message says why, in plain words."""

    def __init__(self, message: str, kind: FailureKind = "unknown") -> None:
        super().__init__(message)
        self.kind: FailureKind = kind


class JobDamaged(Exception):
    """A change that was made to a job for its dump could not be undone, so it must not run on."""


@contextmanager
def undoing(what: str) -> Iterator[None]:
    """Wrap a step that undoes a change to a job. If it fails, JobDamaged is raised."""
    try:
        yield
    except (OSError, CheckpointError) as error:
        raise JobDamaged(f"cannot give the job back {what}: {error}") from error


@contextmanager
def as_checkpoint_error(doing: str, kind: FailureKind = "unknown") -> Iterator[None]:
    """Turn whatever the system refuses into a CheckpointError that names the step.

    `kind` is that of the failures which have none of their own.
    """
    try:
        yield
    except CheckpointError as error:
        error.kind = kind if error.kind == "unknown" else error.kind
        raise
    except Declined as error:  # the other end of a copy has said why
        raise CheckpointError(str(error), error.failure.kind) from None
    except ChannelBroken as error:
        raise CheckpointError(str(error), "link_broken") from None
    except MaxrmError as error:
        raise CheckpointError(str(error), kind) from None
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise CheckpointError(DISK_FULL, "disk_full") from None
        where = f"{error.filename}: " if error.filename else ""
        raise CheckpointError(f"cannot {doing}: {where}{error.strerror or error}", kind) from None
