"""Fetches a staged job's results for `fetch`, `wait` and `run`, and reports missing ones."""

from maxrm.cli.output import print_message
from maxrm.client import Client


def fetch_quietly(client: Client, job: str) -> bool:
    """Fetch without listing the files. Returns False if a result is missing."""
    return check_complete(job, client.fetch(job).missing)


def check_complete(job: str, missing: tuple[str, ...]) -> bool:
    """Whether no result is missing. If any is, this says so on stderr."""
    if missing:
        more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
        print_message(f"job {job} did not make {', '.join(missing[:5])}{more}; check --stage-out")
    return not missing
