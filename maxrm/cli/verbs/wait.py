import click

from maxrm.cli.job_output import ending_text, failures_text, jobs_argument, jobs_json, state_text
from maxrm.cli.options.values import DURATION
from maxrm.cli.output import json_option, print_message, print_plain_json, printable
from maxrm.cli.staged_results import fetch_quietly
from maxrm.client import Client, JobInfo
from maxrm.model.errors import TimedOut
from maxrm.model.units import format_duration


@click.command("wait")
@click.option("--timeout", "timeout_s", type=DURATION, help="Fail if they take longer than this.")
@json_option
@jobs_argument
def command(jobs: tuple[str, ...], timeout_s: float | None, as_json: bool) -> int:
    """Block until jobs end, and bring back staged results. Exit 0 only if all completed."""
    with Client() as client:
        try:
            ended = client.wait(*jobs, timeout_s=timeout_s)
        except TimedOut:
            left = [job for job in client.jobs(*jobs, fold=True) if not job.ended]
            if left:
                raise TimedOut(_timeout_message(left, timeout_s or 0)) from None
            ended = client.wait(*jobs)
        missing_results = [job for job in ended if job.spool and not fetch_quietly(client, job.id)]
        if as_json:
            print_plain_json(jobs_json(client.jobs(*(job.id for job in ended))))
        not_completed = [job for job in ended if job.state != "completed"]
        for job in not_completed:
            print_message(_ending(client, job))
    return 1 if not_completed or missing_results else 0


def _timeout_message(left: list[JobInfo], timeout_s: float) -> str:
    job, others = left[0], f", and {len(left) - 1} more have not ended" if left[1:] else ""
    late = f"job {job.id} is still {job.state} after {format_duration(timeout_s)}{others}"
    return f"{late}; wait longer, or see 'maxrm why {job.id}'"


def _ending(client: Client, job: JobInfo) -> str:
    if job.tasks and job.tasks.get("failed"):
        failures = map(printable, failures_text(client.jobs(job.id)))
        return "\n  ".join((f"job {job.id}: {state_text(job)}", *failures))
    return f"job {job.id}: " + ": ".join(filter(None, (state_text(job), ending_text(job))))
