import click

from maxrm.cli.output import json_option, print_json
from maxrm.client import Client


@click.command("checkpoint")
@click.argument("job")
@click.option(
    "--discard",
    is_flag=True,
    help="Give up a waiting or held job's checkpoint, so that it starts from the beginning.",
)
@json_option
def command(job: str, discard: bool, as_json: bool) -> None:
    """Save a running job's state now; it goes on running.

    Returns once the checkpoint is safe on disk. If the job's host is lost later, the job goes on
    from there.
    """
    with Client() as client:
        saved = client.discard_checkpoint(job) if discard else client.checkpoint(job)
    if as_json:
        print_json(saved)
    elif discard:
        print(f"job {saved.id} starts from the beginning")
    else:
        print(f"job {saved.id} is checkpointed")
