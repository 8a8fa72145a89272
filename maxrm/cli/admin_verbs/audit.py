import click

from maxrm.cli.options.periods import since_option
from maxrm.cli.output import json_option, print_json, print_table
from maxrm.client import Client
from maxrm.model.units import format_moment


@click.command("audit")
@since_option
@json_option
def command(since: float | None, as_json: bool) -> None:
    """List what admins have done, the oldest first."""
    with Client() as client:
        acts = client.admin.audit(since=since)
    if as_json:
        print_json(acts)
        return
    print_table(
        ("WHEN", "ADMIN", "ACTION", "TARGET", "DETAIL"),
        ((format_moment(a.done_at), a.user, a.action, a.target, a.detail) for a in acts),
    )
