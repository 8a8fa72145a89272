import click

from maxrm.cli.job_output import jobs_argument
from maxrm.client import Client


@click.command("hold")
@jobs_argument
def command(jobs: tuple[str, ...]) -> None:
    """Keep waiting jobs from starting, until they are released."""
    with Client() as client:
        client.hold(*jobs)
