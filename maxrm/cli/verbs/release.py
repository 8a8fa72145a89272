import click

from maxrm.cli.job_output import jobs_argument
from maxrm.client import Client


@click.command("release")
@jobs_argument
def command(jobs: tuple[str, ...]) -> None:
    """Let held jobs start."""
    with Client() as client:
        client.release(*jobs)
