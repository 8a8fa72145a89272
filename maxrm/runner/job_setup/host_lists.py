"""Tells a job of its hosts, in the ways that MPI and torchrun look for them."""

import os
import shlex
import sys

from maxrm.model.tasks.inheritance import add_defaults
from maxrm.wire.messages.orders import Launch
from maxrm.wire.wrappers import provide_file, write_wrappers

_AGENT = "maxrm-rsh"  # what mpirun calls in place of ssh
# torchrun starts only its own host's workers, so it must itself be started on each.
_TORCHRUN = """#!/bin/sh
PATH=$(printf %s "$PATH" | tr : '\\n' | grep -vxF {folder} | paste -sd:)
[ -z "$MAXRM_RANK" ] || exec torchrun "$@"
exec {python} -EP -m maxrm step -- torchrun "$@"
"""


def add_host_lists(launch: Launch, folder: str, environment: dict[bytes, bytes]) -> None:
    """Write the files in the attempt's private folder. The user's own settings of MPI stay."""

    def listed(name: str, line: str) -> str:
        text = "".join(map(line.format, launch.hosts, launch.slots))
        return provide_file(folder, name, text, 0o600)

    environment[b"MAXRM_HOSTFILE"] = os.fsencode(listed("hosts", "{}\n"))
    if len(launch.hosts) == 1:
        return
    programs, with_slots = f"{folder}/ranks", listed("hosts-open-mpi", "{} slots={}\n")
    write_wrappers(programs, "maxrm.cli.remote_shell", [_AGENT])
    torchrun = _TORCHRUN.format(folder=shlex.quote(programs), python=shlex.quote(sys.executable))
    provide_file(programs, "torchrun", torchrun)
    defaults = {
        "OMPI_MCA_plm": "rsh",
        "OMPI_MCA_plm_rsh_agent": f"{programs}/{_AGENT}",
        "OMPI_MCA_ras": "^slurm,tm",
        "OMPI_MCA_orte_default_hostfile": with_slots,
        "PRTE_MCA_plm": "ssh",
        "PRTE_MCA_plm_ssh_agent": f"{programs}/{_AGENT}",
        "PRTE_MCA_ras": "^slurm,pbs",
        "PRTE_MCA_prte_default_hostfile": with_slots,
        "HYDRA_RMK": "user",
        "HYDRA_LAUNCHER": "rsh",
        "HYDRA_LAUNCHER_EXEC": f"{programs}/{_AGENT}",
        "HYDRA_HOST_FILE": listed("hosts-mpich", "{}:{}\n"),
    }
    add_defaults(environment, defaults)
    environment[b"PATH"] = (
        os.fsencode(programs) + b":" + environment.get(b"PATH", os.fsencode(os.defpath))
    )
