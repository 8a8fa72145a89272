import click

from maxrm.cli.job_flags import job_flags
from maxrm.cli.job_rows import jobs_argument
from maxrm.client import Client
from maxrm.client.submitter import absolute
from maxrm.model.flags import Fields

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
        fields["folder"] = absolute(fields["folder"])
    with Client() as client:
        for job in client.jobs(*jobs, fold=True):
            client.edit(job.id, **fields)
