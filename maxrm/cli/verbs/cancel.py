import click

from maxrm.cli.job_output import complete_job
from maxrm.cli.output import warn
from maxrm.client import Client
from maxrm.model.errors import TimedOut

_WAIT_S = 6.0  # longer than a job that ignores TERM is given


@click.command("cancel")
@click.option("--all", "everything", is_flag=True, help="Cancel all your unfinished jobs.")
@click.argument("jobs", nargs=-1, metavar="JOB...", shell_complete=complete_job)
def command(jobs: tuple[str, ...], everything: bool) -> None:
    """End jobs, in whatever state, with all their processes, and wait a little for that."""
    if bool(jobs) == everything:
        click.get_current_context().fail("name the jobs to cancel, or else give --all")
    with Client() as client:
        if everything:
            jobs = tuple(job.id for job in client.jobs(user=client.status().user, fold=True))
        if jobs:
            client.cancel(*jobs)
            try:
                client.wait(*jobs, timeout_s=_WAIT_S)
            except TimedOut:
                warn("not all have ended yet, as a host is slow or away; 'maxrm wait' waits longer")
