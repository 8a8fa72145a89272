import os

import click

from maxrm.model.platforms import require_linux
from maxrm.system.wrappers import SLURM_COMMANDS, write_wrappers


@click.command("slurm-commands")
def command() -> None:
    """Print a folder whose sbatch, squeue and the like use this pool.

    To use them: export PATH="$(maxrm slurm-commands):$PATH"
    """
    require_linux("Slurm's commands", "use maxrm's own")
    data = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    write_wrappers(folder := f"{data}/maxrm/slurm-commands", "maxrm.cli.slurm", SLURM_COMMANDS)
    print(folder)
