import click

from maxrm.cli.output import json_option, print_json, print_message, printable
from maxrm.client import Client


@click.command("migrate")
@click.argument("job")
@click.option("--to", metavar="HOST", help="Where to; by default, the best other host.")
@json_option
def command(job: str, to: str | None, as_json: bool) -> None:
    """Move a running job to another host, where it goes on from where it was.

    Returns once it has moved. If it has not, the exit status is 1, and the message says why.
    """
    with Client() as client:
        earlier = len(client.job(job).attempts)
        moved = client.migrate(job, to=to)
    for attempt in moved.attempts[earlier:]:
        for remark in attempt.remarks:
            print_message(f"job {moved.id}: {printable(remark)}")
    if as_json:
        print_json(moved)
    elif moved.ended or moved.host is None:
        print(f"job {moved.id} has moved, and is now {moved.state}")
    else:
        print(f"job {moved.id} is now on {printable(moved.host)}")
