"""Formats jobs for the verbs, as text and as JSON, and defines the JOB argument."""

import time
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from typing import Any

import click
from msgspec.structs import asdict

from maxrm.cli.output import printable
from maxrm.model.jobs import Attempt, JobInfo, run_time_s, values_text
from maxrm.model.units import format_duration, format_moment, format_size

USUAL_HEADINGS = ("ID", "NAME", "USER", "STATE", "HOST", "CPUS", "CPU%", "MEMORY", "TIME")

_MAX_FAILURES = 5


def complete_job(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    """Complete a job id for the shell. This never starts a pool, and never waits long."""
    from maxrm.client.jobs.shell_completion import unfinished_ids

    return [id for id in (*unfinished_ids(), "last") if id.startswith(start)]


job_argument = click.argument("job", shell_complete=complete_job)
jobs_argument = click.argument(
    "jobs", nargs=-1, required=True, metavar="JOB...", shell_complete=complete_job
)


def jobs_json(jobs: Iterable[JobInfo]) -> list[dict[str, Any]]:
    """Like `jsonable`, but several times faster, and without the placement records."""
    moment = cache(format_moment)

    def plain(value: JobInfo | Attempt, moments: list[str]) -> dict[str, Any]:
        row = asdict(value)
        for name in moments:
            if row[name] is not None:
                row[name] = moment(row[name] // 1)
        return row

    of_job, of_attempt = (
        [name for name in kind.__struct_fields__ if name.endswith("_at")]
        for kind in (JobInfo, Attempt)
    )
    rows = [plain(job, of_job) for job in jobs]
    for row in rows:
        row["attempts"] = [plain(attempt, of_attempt) for attempt in row["attempts"]]
        for attempt in row["attempts"]:
            del attempt["placement"]
    return rows


def state_text(job: JobInfo) -> str:
    """The state, or for an array how many tasks are in each."""
    if job.tasks is None:
        return job.state
    return ", ".join(f"{count} {state}" for state, count in job.tasks.items() if count)


def ending_text(job: JobInfo) -> str:
    """The reason for the job's state, or else how its program ended."""
    if job.reason:
        return job.reason
    if job.detached:
        return "detached"
    if job.signal is not None:
        return f"killed by signal {job.signal}"
    return f"exit status {job.exit_code}" if job.exit_code else ""


def failures_text(tasks: list[JobInfo]) -> list[str]:
    """A line for each of the commonest ways in which an array's tasks failed."""
    ways: dict[str, list[str]] = {}
    for task in tasks:
        if task.state == "failed":
            values = f" ({values_text(task)[:200]})" if task.values else ""
            ways.setdefault(ending_text(task), []).append(task.id + values)
    return [
        ids[0] + (f" and {len(ids) - 1} more" if ids[1:] else "") + f": {way}"
        for way, ids in sorted(ways.items(), key=lambda entry: -len(entry[1]))[:_MAX_FAILURES]
    ]


def elapsed_text(job: JobInfo) -> str | None:
    seconds = run_time_s(job, time.time())
    return None if seconds is None else format_duration(seconds)


def can_move_text(job: JobInfo) -> str | None:
    return None if job.can_move is None else "yes" if job.can_move else "no"


def image_age_text(job: JobInfo) -> str | None:
    if job.last_checkpoint_at is None:
        return None
    return f"{format_duration(max(round(time.time() - job.last_checkpoint_at), 0))} ago"


def host_text(job: JobInfo) -> str | None:
    """The first host, and how many others it has."""
    return f"{job.host}+{job.nodes - 1}" if job.host and job.nodes > 1 else job.host


def cpu_text(job: JobInfo) -> str | None:
    return None if job.cpu_percent is None else f"{job.cpu_percent:.0f}"


def memory_text(job: JobInfo) -> str | None:
    return None if job.memory_used_mib is None else format_size(job.memory_used_mib)


def usual_cells(job: JobInfo) -> tuple[object, ...]:
    """The cells below USUAL_HEADINGS."""
    use = cpu_text(job), memory_text(job), elapsed_text(job)
    return job.id, job.name, job.user, state_text(job), host_text(job), job.cpus * job.nodes, *use


def moment_text(at: float | None) -> str | None:
    return None if at is None else f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M:%S}"


def print_facts(facts: dict[str, object]) -> None:
    """A name and a value on each line, leaving out what is unknown or empty.

    The items of a tuple get a line each.
    """
    known = {name: value for name, value in facts.items() if value not in (None, "", ())}
    width = max(map(len, known)) + 1
    for name, value in known.items():
        for place, item in enumerate(value if isinstance(value, tuple) else (value,)):
            print(f"{'' if place else name + ':':{width}}  {printable(str(item))}")
