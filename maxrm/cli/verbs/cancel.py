import click

from maxrm.cli.job_rows import complete_job
from maxrm.client import Client


@click.command("cancel")
@click.option("--all", "everything", is_flag=True, help="Cancel all your unfinished jobs.")
@click.argument("jobs", nargs=-1, metavar="JOB...", shell_complete=complete_job)
def command(jobs: tuple[str, ...], everything: bool) -> None:
    """End jobs, in whatever state, with all their processes."""
    if bool(jobs) == everything:
        click.get_current_context().fail("name the jobs to cancel, or else give --all")
    with Client() as client:
        if everything:
            jobs = tuple(job.id for job in client.jobs(user=client.status().user, fold=True))
        if jobs:
            client.cancel(*jobs)
