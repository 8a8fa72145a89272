"""maxrm migrate"""

import click

from maxrm.cli.output import complain, json_option, print_json, printable
from maxrm.client import Client


@click.command("migrate")
@click.argument("job")
@click.option("--to", metavar="HOST", help="Where to; by default, the best other host.")
@json_option
def command(job: str, to: str | None, as_json: bool) -> None:
    """Move a running job to another host, where it goes on from where it was.

    Returns once it has moved. If it cannot, it stays where it is, unharmed.
    """
    with Client() as client:
        earlier = len(client.job(job).attempts)
        moved = client.migrate(job, to=to)
    for attempt in moved.attempts[earlier:]:
        for remark in attempt.remarks:
            complain(f"job {moved.id}: {printable(remark)}")
    if as_json:
        print_json(moved)
    elif moved.ended:
        print(f"job {moved.id} ended meanwhile ({moved.state})")
    elif moved.host is None:
        print(f"job {moved.id} is saved, and waits for a host")
    else:
        print(f"job {moved.id} is now on {printable(moved.host)}")
