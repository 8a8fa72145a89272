import click

from maxrm.cli.interactive import attach_to, local_option
from maxrm.cli.job_output import job_argument
from maxrm.client import Client


@click.command("attach")
@local_option
@job_argument
def command(job: str, local: int) -> int:
    """Take up an interactive job: its terminal, its desktop or its JupyterLab.

    Ctrl-] and then d leaves a terminal, and the job goes on. So it does when you close this one.
    """
    with Client() as client:
        return attach_to(client, client.job(job), local)
