import click

from maxrm.cli.output import json_option, print_json, printable
from maxrm.client.management.backup import back_up


@click.command("backup")
@click.argument("file", type=click.Path())
@json_option
def command(file: str, as_json: bool) -> None:
    """Save the pool's queue and history in FILE, while it runs.

    The file holds every job's environment, so only you can read it.
    """
    made = back_up(file)
    if as_json:
        print_json(made)
    else:
        print(printable(f"Saved pool {made.pool} in {file}. Ended jobs: {made.ended_jobs}."))
