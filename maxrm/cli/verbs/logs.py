import sys

import click

from maxrm.client import Client


@click.command("logs")
@click.argument("job")
@click.option("-f", "--follow", is_flag=True, help="Go on until the job has ended.")
@click.option("--stderr", is_flag=True, help="Print the job's stderr instead of its stdout.")
def command(job: str, follow: bool, stderr: bool) -> None:
    """Print a job's output so far, byte for byte; of an array, task after task."""
    with Client() as client:
        for each in client.jobs(job):
            for piece in client.logs(each.id, stderr=stderr, follow=follow):
                sys.stdout.buffer.write(piece)
                sys.stdout.buffer.flush()
