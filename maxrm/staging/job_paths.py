"""Where a job's staged paths are, on the submitter's machine and in the scratch folder."""

import os

from maxrm.staging.trees import is_within


def source_of(path: str, folder: str) -> str:
    return os.path.normpath(os.path.join(folder, path))


def scratch_name(path: str, folder: str, dialect: str | None) -> str:
    """The path relative to the scratch folder, or "." for that folder itself.

    A path inside the job's folder keeps its place. Any other keeps its last part alone, as every
    path does in HTCondor, where a final slash also means the folder's contents.
    """
    source = source_of(path, folder)
    if dialect == "condor":
        return "." if path.endswith("/") else os.path.basename(source)
    return (
        os.path.relpath(source, folder) if is_within(source, folder) else os.path.basename(source)
    )


def implied_inputs(program: str | None, stdin: str | None) -> tuple[str, ...]:
    """The files that are staged without being listed: a program named as `./x`, and stdin."""
    relative = program and "/" in program and not os.path.isabs(program)
    return tuple(path for path in (program if relative else None, stdin) if path)
