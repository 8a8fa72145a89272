import click

from maxrm.cli.job_output import jobs_argument
from maxrm.cli.output import warn
from maxrm.client import Client


@click.command("rerun")
@click.option("--failed", is_flag=True, help="Of an array, only the tasks that failed.")
@jobs_argument
def command(jobs: tuple[str, ...], failed: bool) -> None:
    """Submit jobs again, and print their new ids."""
    with Client() as client:
        # Resolved first, because each new job changes what `last` means.
        for job in client.jobs(*jobs, fold=True):
            submitted = client.rerun(job.id, failed_only=failed)
            print(submitted.id, flush=True)
            for warning in submitted.warnings:
                warn(warning)
