import click

from maxrm.cli.interactive import (
    NOT_OFFERED,
    no_input_option,
    run_interactively,
    start_detached,
    tty_option,
    x11_option,
)
from maxrm.cli.options.job_flags import COMMAND_SETTINGS, job_flags, job_spec
from maxrm.model.options.flags import Fields
from maxrm.model.spec import Session

FOR_BATCH = "is for batch jobs; use 'maxrm submit'"


@click.command("run", context_settings=COMMAND_SETTINGS)
@x11_option
@click.option(
    "--desktop", is_flag=True, help="Give it a display that moves with it, and show that."
)
@click.option(
    "--detach", is_flag=True, help="Leave it running for 'maxrm attach', and print its id."
)
@tty_option
@no_input_option
@job_flags(without=NOT_OFFERED, because=FOR_BATCH)
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="-- COMMAND...")
def command(
    words: tuple[str, ...],
    fields: Fields,
    x11: bool,
    desktop: bool,
    detach: bool,
    tty: bool | None,
    no_input: bool,
) -> int:
    """Run a command now on the best host, with this terminal.

    It never queues. It exits as the command did, or with 125 if maxrm itself fails. On a terminal,
    Ctrl-] and then d leaves the job running.
    """
    spec = job_spec(words, fields)
    if not (desktop or detach):
        return run_interactively(spec, pty=tty, x11=x11, no_input=no_input)
    if x11:
        raise click.UsageError("the windows of -X cannot be detached or moved; use --desktop alone")
    if not detach:
        from maxrm.client.sessions.viewer import find_viewer

        find_viewer()
    session: Session = "desktop" if desktop else "pipes" if tty is False else "terminal"
    return start_detached(spec, session, attach=not detach)
