"""Turns the log of a failed run of CRIU into a reason that the job's user can understand."""

import re

from maxrm.migrate.criu import CriuFailed
from maxrm.migrate.errors import DISK_FULL, CheckpointError
from maxrm.migrate.resources import files

TOO_OLD = "this host's CRIU is too old for its kernel"

_REASON_BY_LOG_TEXT = {
    "No space left on device": DISK_FULL,
    "Disk quota exceeded": DISK_FULL,
    "vDSO area bounds": TOO_OLD,
    "unrecognized option": TOO_OLD,
    "Can't get 1:16 opt": f"{TOO_OLD} to save network sockets; install CRIU 4.2 or later",
    "capabilities do not match": "this host's CPU lacks instructions that the job may be using",
    "FPU feature": "this host's CPU lacks registers that the job may be using",
    "Address already in use": "an address at which the job listens is taken on this host",
    "Cannot allocate memory": "this host has too little free memory",
    "Failed to resolve mapping": "it has mapped a file that lies on an overlay",
}


def dump_failure(failure: CriuFailed) -> CheckpointError:
    reason = _known_reason(failure) or str(failure)
    return CheckpointError(reason, "disk_full" if reason == DISK_FULL else "job_blocked")


def restore_failure(failure: CriuFailed) -> str:
    if match := re.search(r"File (.*) has bad build-ID", failure.log):
        return files.other_build("/" + match[1].lstrip("/"))
    if match := re.search(r"Can't open file (.*) on restore: (.*)", failure.log):
        return f"/{match[1].lstrip('/')}, which the job uses, cannot be opened here: {match[2]}"
    return _known_reason(failure) or str(failure)


def _known_reason(failure: CriuFailed) -> str | None:
    errors = "\n".join(line for line in failure.log.splitlines() if "Warn " not in line)
    return next((reason for text, reason in _REASON_BY_LOG_TEXT.items() if text in errors), None)
