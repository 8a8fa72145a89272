import click

from maxrm.cli.interactive import no_input_option, tty_option
from maxrm.cli.job_output import job_argument
from maxrm.cli.options.job_flags import COMMAND_SETTINGS
from maxrm.client import Client
from maxrm.client.interactive.interrupted import Interrupted


@click.command("exec", context_settings=COMMAND_SETTINGS)
@tty_option
@no_input_option
@job_argument
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="-- COMMAND...")
def command(job: str, words: tuple[str, ...], tty: bool | None, no_input: bool) -> int:
    """Run a command inside a running job, with its folder, variables, processes and limits.

    It exits as the command did, or with 125 if maxrm itself fails. A move of the job ends it.
    """
    if words[:1] == ("--",):  # click leaves this in once it has seen the job
        words = words[1:]
    elif words and words[0].startswith("-"):
        raise click.UsageError(f"{words[0]} must come before the job")
    if not words:
        raise click.UsageError(f"name a command, as in: maxrm exec {job} -- bash")
    try:
        with Client() as client:
            return client.exec(job, words, stdin=None if no_input else 0, pty=tty)
    except Interrupted as interruption:
        return 128 + interruption.number
