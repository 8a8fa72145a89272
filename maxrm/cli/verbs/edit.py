import click

from maxrm.cli.job_output import jobs_argument
from maxrm.cli.options.job_flags import job_flags
from maxrm.client import Client
from maxrm.client.jobs.submission import absolute_job_path
from maxrm.model.options.flags import Fields

_FIXED = (
    "shell", "array", "each-line", "hold", "stage-in", "stage-out", "after", "after-any",
    "after-failure", "append", "checkpoint-exit-code", "all-cpus",
)  # fmt: skip


@click.command("edit")
@job_flags(without=_FIXED, because="cannot be changed by edit; cancel the job and submit it anew")
@jobs_argument
def command(jobs: tuple[str, ...], fields: Fields) -> None:
    """Change jobs, for the attempts that are still to start."""
    if not fields:
        click.get_current_context().fail("say what to change, such as --time 2h")
    if "folder" in fields:
        fields["folder"] = absolute_job_path(fields["folder"])
    with Client() as client:
        for job in client.jobs(*jobs, fold=True):
            client.edit(job.id, **fields)
