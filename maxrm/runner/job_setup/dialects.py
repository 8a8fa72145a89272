"""The programs and files that a Slurm or PBS script expects its host to have."""

import os

from maxrm.wire.messages.orders import Launch
from maxrm.wire.wrappers import provide_file, write_slurm_commands

_MODULE = """#!/bin/sh
echo "maxrm: this host has no environment modules, so 'module $*' did nothing" >&2
"""


def add_dialect_files(launch: Launch, folder: str, environment: dict[bytes, bytes]) -> None:
    """Put what the dialect needs in the attempt's private folder, and name it in `environment`."""
    if launch.dialect not in ("slurm", "pbs"):
        return
    # A real `module` must be found first, but never a real srun, which would go to a cluster.
    provide_file(f"{folder}/last", "module", _MODULE)
    path = [environment.get(b"PATH", os.fsencode(os.defpath)), os.fsencode(f"{folder}/last")]
    if launch.dialect == "slurm":
        write_slurm_commands(f"{folder}/first")
        path.insert(0, os.fsencode(f"{folder}/first"))
    else:
        lines = (f"{host}\n" * launch.cpus for host in launch.hosts or [os.uname().nodename])
        nodes = provide_file(folder, "nodes", "".join(lines), 0o600)
        environment[b"PBS_NODEFILE"] = os.fsencode(nodes)
    environment[b"PATH"] = b":".join(path)
