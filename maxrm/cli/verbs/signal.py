import click

from maxrm.cli.job_output import job_argument
from maxrm.cli.options.values import Parsed
from maxrm.client import Client
from maxrm.client.jobs.access import signal_number


@click.command("signal")
@job_argument
@click.argument("number", type=Parsed("signal", signal_number), metavar="SIG")
def command(job: str, number: int) -> None:
    """Send a signal, such as USR1 or 10, to a running job or to an array's running tasks."""
    with Client() as client:
        client.signal(job, number)
