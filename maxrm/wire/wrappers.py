"""Writes a job's small files, and programs that stand for modules of this installation of maxrm."""

import os
import shlex
import sys
from collections.abc import Iterable
from contextlib import suppress

from maxrm.wire.stored import atomic_writer

_SLURM_COMMANDS = (
    "sacct", "sacctmgr", "salloc", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun",
    "sshare",
)  # fmt: skip


def provide_file(folder: str, name: str, text: str, mode: int = 0o700) -> str:
    """Return the path of a file with this text.

    One that is right is left alone, so a step can start on a full disk. Any other is replaced in
    one step, since a rank may be reading it.
    """
    path, data = f"{folder}/{name}", os.fsencode(text)
    with suppress(OSError), open(path, "rb") as earlier:
        if earlier.read() == data:
            return path
    os.makedirs(folder, 0o700, exist_ok=True)
    with atomic_writer(path, sync=False) as file:
        file.write(data)
        os.fchmod(file.fileno(), mode)
    return path


def write_wrappers(folder: str, module: str, names: Iterable[str]) -> None:
    """The module gets the program's name as its first argument."""
    for name in names:
        command = shlex.join([sys.executable, "-EP", "-m", module, name])
        provide_file(folder, name, f'#!/bin/sh\nexec {command} "$@"\n')


def write_slurm_commands(folder: str) -> None:
    write_wrappers(folder, "maxrm.cli.slurm", _SLURM_COMMANDS)
