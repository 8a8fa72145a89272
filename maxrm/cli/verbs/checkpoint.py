"""maxrm checkpoint"""

import click

from maxrm.cli.output import json_option, print_json
from maxrm.client import Client


@click.command("checkpoint")
@click.argument("job")
@json_option
def command(job: str, as_json: bool) -> None:
    """Save a running job's state now; it goes on running.

    Returns once the checkpoint is safe on disk. If the job's host is lost later, the job goes on
    from there.
    """
    with Client() as client:
        saved = client.checkpoint(job)
    if as_json:
        print_json(saved)
    elif saved.ended:
        print(f"job {saved.id} ended meanwhile ({saved.state})")
    else:
        print(f"job {saved.id} is checkpointed")
