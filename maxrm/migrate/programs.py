"""Where the programs that checkpoints need are found."""

import os

# A login without a terminal often has a short PATH, and CRIU's packages install into sbin.
_USUAL_FOLDERS = ("~/.local/bin", "/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin")


def find(name: str, variable: str) -> str | None:
    """The program that the environment variable names, or else the first called `name`."""
    if variable in os.environ:
        candidates = [os.environ[variable]]
    else:
        folders = [*map(os.path.expanduser, _USUAL_FOLDERS), *os.get_exec_path()]
        candidates = [os.path.join(folder, name) for folder in folders if os.path.isabs(folder)]
    return next((p for p in candidates if os.path.isfile(p) and os.access(p, os.X_OK)), None)
