import click

from maxrm.cli.options.values import Parsed
from maxrm.cli.output import json_option, print_json
from maxrm.client import Client
from maxrm.model.options.flag_values import format_signal, parse_signal


@click.command("kill")
@click.argument("host")
@click.argument("pids", nargs=-1, required=True, type=click.IntRange(min=1))
@click.option(
    "-s", "--signal", type=Parsed("signal", parse_signal), default="TERM", help="Default: TERM."
)
@json_option
def command(host: str, pids: tuple[int, ...], signal: int, as_json: bool) -> None:
    """End processes on HOST.

    Your own get the signal. For a process of another user's job, that job is cancelled. Other
    people's other processes are never touched.
    """
    with Client() as client:
        done = client.admin.kill(host, *pids, signal=signal)
    if as_json:
        print_json(done)
        return
    for each in done:
        fate = f"its job {each.job} is cancelled" if each.job else f"sent {format_signal(signal)}"
        print(f"{each.pid}: {fate}")
