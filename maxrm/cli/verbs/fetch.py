import click

from maxrm.cli.output import print_message, printable, warn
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
    return 0 if _is_whole(job, fetched.missing) else 1


def fetch_quietly(client: Client, job: str) -> bool:
    """Fetch quietly. False, with a complaint, if the job did not make all that it should."""
    return _is_whole(job, client.fetch(job).missing)


def _is_whole(job: str, missing: tuple[str, ...]) -> bool:
    if missing:
        more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
        print_message(f"job {job} did not make {', '.join(missing[:5])}{more}; check --stage-out")
    return not missing
