import click

from maxrm.cli.main import Verbs


class AdminVerbs(Verbs):
    package = "maxrm.cli.admin_verbs"


@click.group("admin", cls=AdminVerbs)
def command() -> None:
    """Look after a pool's hosts and its stored state."""
