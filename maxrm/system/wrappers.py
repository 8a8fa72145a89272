"""Writes small programs that stand for modules of this installation of maxrm."""

import os
import shlex
import sys
from collections.abc import Iterable

SLURM_COMMANDS = (
    "sacct", "sacctmgr", "salloc", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun",
    "sshare",
)  # fmt: skip


def write_program(folder: str, name: str, text: str) -> None:
    """An earlier one of that name is replaced in one step, since it may be running."""
    os.makedirs(folder, 0o700, exist_ok=True)
    draft = f"{folder}/.{name}.{os.getpid()}"
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o700), "w") as program:
        program.write(text)
    os.replace(draft, f"{folder}/{name}")


def write_wrappers(folder: str, module: str, names: Iterable[str]) -> None:
    """The module gets the program's name as its first argument."""
    for name in names:
        command = shlex.join([sys.executable, "-EP", "-m", module, name])
        write_program(folder, name, f'#!/bin/sh\nexec {command} "$@"\n')
