import click

from maxrm.cli.output import printable, warn
from maxrm.cli.staged_results import check_complete
from maxrm.client import Client


@click.command("fetch")
@click.argument("job")
@click.option("--to", type=click.Path(file_okay=False), help="Not the job's folder, but this one.")
def command(job: str, to: str | None) -> int:
    """Bring back a staged job's results and logs, and print their paths."""
    with Client() as client:
        fetched = client.fetch(job, to=to)
    for path in fetched.files:
        print(printable(path))
    if not fetched.files and not fetched.missing:
        warn(f"job {job} has nothing to fetch: it was fetched before, or never ran to an end")
    return 0 if check_complete(job, fetched.missing) else 1
