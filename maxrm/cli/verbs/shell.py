import os

import click

from maxrm.cli.interactive import NOT_OFFERED, run_interactively, x11_option
from maxrm.cli.options.job_flags import job_flags, job_spec
from maxrm.model.options.flags import Fields


@click.command("shell")
@x11_option
@job_flags(without=NOT_OFFERED | {"shell"})
def command(fields: Fields, x11: bool) -> int:
    """Open your shell on the best host."""
    return run_interactively(job_spec([os.environ.get("SHELL") or "/bin/sh"], fields), x11=x11)
