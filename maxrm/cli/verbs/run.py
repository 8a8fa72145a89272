import click

from maxrm.cli.interactive import NOT_OFFERED, run_interactively, x11_option
from maxrm.cli.options.job_flags import COMMAND_SETTINGS, job_flags, job_spec
from maxrm.model.options.flags import Fields

FOR_BATCH = "is for batch jobs; use 'maxrm submit'"


@click.command("run", context_settings=COMMAND_SETTINGS)
@x11_option
@click.option(
    "-t/-T",
    "--tty/--no-tty",
    default=None,
    help="Give the job a terminal, or pipes. By default a terminal if stdin and stdout are one.",
)
@click.option("-n", "--no-input", is_flag=True, help="Leave stdin unread, as in a 'read' loop.")
@job_flags(without=NOT_OFFERED, because=FOR_BATCH)
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="-- COMMAND...")
def command(
    words: tuple[str, ...], fields: Fields, x11: bool, tty: bool | None, no_input: bool
) -> int:
    """Run a command now on the best host, with this terminal.

    It never queues. It exits as the command did, or with 125 if maxrm itself fails.
    """
    return run_interactively(job_spec(words, fields), pty=tty, x11=x11, no_input=no_input)
