import click

from maxrm.cli.interactive import NOT_OFFERED, run_interactively
from maxrm.cli.options.job_flags import COMMAND_SETTINGS, job_flags, job_spec
from maxrm.model.options.flags import Fields


@click.command("xterm", context_settings=COMMAND_SETTINGS)
@job_flags(without=NOT_OFFERED | {"shell"})
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[-- XTERM_ARGUMENT...]")
def command(words: tuple[str, ...], fields: Fields) -> int:
    """Run xterm on the best host, with its window here."""
    return run_interactively(
        job_spec(["xterm", *words], fields), pty=False, x11=True, no_input=True
    )
