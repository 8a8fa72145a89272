import click

from maxrm.model.platforms import require_linux


@click.command("slurm-commands")
def command() -> None:
    """Print a folder whose sbatch, squeue and the like use this pool.

    To use them: export PATH="$(maxrm slurm-commands):$PATH"
    """
    require_linux("Slurm's commands", "use maxrm's own")
    from maxrm.client.management import slurm_commands

    print(slurm_commands.install())
