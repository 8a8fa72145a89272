import os

import click

from maxrm.cli.attend import attend, x11_option
from maxrm.cli.job_flags import job_flags, job_spec
from maxrm.cli.verbs.run import NOT_OFFERED
from maxrm.model.flags import Fields


@click.command("shell")
@x11_option
@job_flags(without=NOT_OFFERED | {"shell"})
def command(fields: Fields, x11: bool) -> int:
    """Open your shell on the best host."""
    return attend(job_spec([os.environ.get("SHELL") or "/bin/sh"], fields), x11=x11)
