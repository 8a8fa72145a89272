"""The errors of this package."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from maxrm.model.errors import MaxrmError, Refused

DISK_FULL = "the disk that holds checkpoints is full"


class CheckpointError(Refused):
    """An image could not be made, copied or restored. The message says why, in plain words."""


class JobDamaged(Exception):
    """A change that was made to a job for its dump could not be undone, so it must not run on."""


@contextmanager
def undoing(what: str) -> Iterator[None]:
    """Around a step that puts a job back as it was. The caller must not treat a failure lightly."""
    try:
        yield
    except (OSError, CheckpointError) as error:
        raise JobDamaged(f"cannot give the job back {what}: {error}") from error


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """Turn whatever the system refuses into a CheckpointError that names the step."""
    try:
        yield
    except CheckpointError:
        raise
    except MaxrmError as error:
        raise CheckpointError(str(error)) from None
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise CheckpointError(DISK_FULL) from None
        where = f"{error.filename}: " if error.filename else ""
        raise CheckpointError(f"cannot {doing}: {where}{error.strerror or error}") from None
