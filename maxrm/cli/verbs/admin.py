import click

from maxrm.cli.verb_group import VerbGroup


class AdminVerbGroup(VerbGroup):
    package = "maxrm.cli.admin_verbs"


@click.group("admin", cls=AdminVerbGroup)
def command() -> None:
    """Look after a pool's hosts and its stored state."""
