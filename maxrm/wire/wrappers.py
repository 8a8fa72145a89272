"""Writes small programs that stand for modules of this installation of maxrm."""

import os
import shlex
import sys
from collections.abc import Iterable

from maxrm.wire.stored import atomic_writer

_SLURM_COMMANDS = (
    "sacct", "sacctmgr", "salloc", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun",
    "sshare",
)  # fmt: skip


def write_program(folder: str, name: str, text: str) -> None:
    """An earlier one of that name is replaced in one step, since it may be running."""
    os.makedirs(folder, 0o700, exist_ok=True)
    with atomic_writer(f"{folder}/{name}", sync=False) as program:
        program.write(os.fsencode(text))
        os.fchmod(program.fileno(), 0o700)


def write_wrappers(folder: str, module: str, names: Iterable[str]) -> None:
    """The module gets the program's name as its first argument."""
    for name in names:
        command = shlex.join([sys.executable, "-EP", "-m", module, name])
        write_program(folder, name, f'#!/bin/sh\nexec {command} "$@"\n')


def write_slurm_commands(folder: str) -> None:
    write_wrappers(folder, "maxrm.cli.slurm", _SLURM_COMMANDS)
