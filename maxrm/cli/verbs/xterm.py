import click

from maxrm.cli.attend import attend
from maxrm.cli.job_flags import COMMAND_SETTINGS, job_flags, job_spec
from maxrm.cli.verbs.run import NOT_OFFERED
from maxrm.model.flags import Fields


@click.command("xterm", context_settings=COMMAND_SETTINGS)
@job_flags(without=NOT_OFFERED | {"shell"})
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[-- XTERM_ARGUMENT...]")
def command(words: tuple[str, ...], fields: Fields) -> int:
    """Run xterm on the best host, with its window here."""
    return attend(job_spec(["xterm", *words], fields), pty=False, x11=True, no_input=True)
