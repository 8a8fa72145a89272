import click

from maxrm.cli.options.host_lists import hosts_argument
from maxrm.client import Client


@click.command("drain")
@hosts_argument
@click.option("--reason", default="", help="What 'maxrm hosts' is to say of them.")
def command(hosts: tuple[str, ...], reason: str) -> None:
    """Start no more jobs on HOSTS, such as ws03 or 'ws[10-20]'.

    Jobs that can move do so, and the rest run to their end.
    """
    with Client() as client:
        client.admin.drain(*hosts, reason=reason)
