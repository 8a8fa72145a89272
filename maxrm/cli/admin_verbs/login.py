import click

from maxrm.client import Client


@click.command("login")
@click.argument("host")
@click.argument("words", metavar="[-- CMD...]", nargs=-1)
def command(host: str, words: tuple[str, ...]) -> int:
    """Open a shell on HOST, or run a command there, even if it is drained or its owner is there.

    This is your own SSH login. It is no job, and exits as the shell or command did.
    """
    with Client() as client:
        return client.admin.login(host, *words)
