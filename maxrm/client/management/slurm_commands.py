"""Writes the look-alikes of Slurm's commands, for a user to put on their PATH."""

import os

from maxrm.wire.wrappers import write_slurm_commands


def install() -> str:
    """Returns their folder."""
    data = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    write_slurm_commands(folder := f"{data}/maxrm/slurm-commands")
    return folder
