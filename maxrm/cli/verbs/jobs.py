import sys
from collections.abc import Iterable
from typing import get_args

import click

from maxrm.cli.job_output import (
    USUAL_HEADINGS,
    can_move_text,
    complete_job,
    ending_text,
    image_age_text,
    jobs_json,
    usual_cells,
)
from maxrm.cli.output import json_option, print_json_list, print_message, print_table
from maxrm.client import Client, JobInfo
from maxrm.model.jobs import ENDED, JobState, values_text

_HEADINGS = (*USUAL_HEADINGS, "MOVABLE", "SAVED")


@click.command("jobs")
@click.option("-a", "--all", "everything", is_flag=True, help="Add ended and other users' jobs.")
@click.option("--user", metavar="NAME", help="Only this user's jobs.")
@click.option(
    "--state",
    "states",
    type=click.Choice(get_args(JobState), case_sensitive=False),
    multiple=True,
    metavar="STATE",
    help="Only jobs in this state, such as running or failed. May be repeated.",
)
@click.option("--tasks", is_flag=True, help="List arrays task by task, as JSON always does.")
@json_option
@click.argument("jobs", nargs=-1, metavar="[JOB]...", shell_complete=complete_job)
def command(
    jobs: tuple[str, ...],
    everything: bool,
    user: str | None,
    states: tuple[JobState, ...],
    tasks: bool,
    as_json: bool,
) -> None:
    """List your unfinished jobs, or the jobs named."""
    with Client() as client:
        if user is None and not everything and not jobs:
            user = client.status().user
        ended = everything or bool(jobs) or not ENDED.isdisjoint(states)
        if as_json:
            pages = client._pages(jobs=jobs, user=user, ended=ended)
            print_json_list(jobs_json(_in_states(page, states)) for page in pages)
            return
        found = _in_states(client.jobs(*jobs, user=user, ended=ended, fold=not tasks), states)
    if any(job.values for job in found):
        rows = ((*_row(job), values_text(job), _reason(job)) for job in found)
        print_table((*_HEADINGS, "VALUES", "REASON"), rows)
    else:
        print_table((*_HEADINGS, "REASON"), ((*_row(job), _reason(job)) for job in found))
    if not found and not ended and sys.stdout.isatty():
        print_message("no unfinished jobs; 'maxrm jobs --all' lists those that have ended")


def _in_states(jobs: Iterable[JobInfo], states: tuple[JobState, ...]) -> list[JobInfo]:
    return [job for job in jobs if not states or _is_in(job, states)]


def _is_in(job: JobInfo, states: tuple[JobState, ...]) -> bool:
    return job.state in states if job.tasks is None else any(map(job.tasks.get, states))


def _row(job: JobInfo) -> tuple[object, ...]:
    return *usual_cells(job), can_move_text(job), image_age_text(job)


def _reason(job: JobInfo) -> str:
    """The reason for the job's state, and then the first reason why it cannot move."""
    reason = ending_text(job)
    if not job.cannot_move_because:
        return reason
    first, *others = job.cannot_move_because
    more = f" (and {len(others)} more: 'maxrm show {job.id}')" if others else ""
    return f"{reason}{'; ' if reason else ''}cannot move: {first}{more}"
