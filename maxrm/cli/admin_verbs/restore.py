import click

from maxrm.cli.output import json_option, print_json
from maxrm.client.management.backup import restore


@click.command("restore")
@click.argument("file", type=click.Path())
@json_option
def command(file: str, as_json: bool) -> None:
    """Bring a backup's jobs and history into the running pool.

    Jobs that run now go on, and jobs known to have ended stay ended. All others are held until
    they are released. Recurring jobs, reservations and fair shares go back to the backup's.
    """
    done = restore(file)
    if as_json:
        print_json(done)
        return
    print(f"Unfinished jobs brought back: {done.restored_jobs}. The next job is {done.next_id}.")
    if done.held_jobs:
        print(f"Held: {done.held_jobs}; 'maxrm release' starts them.")
