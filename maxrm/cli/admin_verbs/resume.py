import click

from maxrm.cli.options.host_lists import hosts_argument
from maxrm.client import Client


@click.command("resume")
@hosts_argument
def command(hosts: tuple[str, ...]) -> None:
    """Let HOSTS take jobs again, after a drain or after they were set aside for failing."""
    with Client() as client:
        client.admin.resume(*hosts)
