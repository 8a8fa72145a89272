import shlex
from collections.abc import Callable, Iterator
from typing import Any

import click

from maxrm.cli.job_output import (
    can_move_text,
    cpu_text,
    failures_text,
    image_age_text,
    job_argument,
    jobs_json,
    memory_text,
    moment_text,
    print_facts,
    state_text,
)
from maxrm.cli.output import json_option, print_plain_json, print_table, printable
from maxrm.client import Attempt, Client, JobInfo
from maxrm.model.jobs import values_text
from maxrm.model.options.flag_values import format_signal
from maxrm.model.units import format_duration, format_size

_MOST_TASKS = 10_000  # listing more would take seconds


@click.command("show")
@json_option
@click.option("--state", "only_state", is_flag=True, help="Print only the job's state.")
@job_argument
def command(job: str, as_json: bool, only_state: bool) -> None:
    """Show one job, with the history of its attempts."""
    with Client() as client:
        found = client.job(job)
        counts = {} if as_json or only_state else found.tasks or {}
        is_listed = counts.get("failed") or (
            found.ended and 0 < sum(counts.values()) <= _MOST_TASKS
        )
        tasks = client.jobs(found.id) if is_listed else []
    if only_state:
        print(found.state)
    elif as_json:
        print_plain_json(jobs_json([found])[0])
    else:
        print_facts(_facts(found) | {"Used": tuple(_use(found, tasks or [found]))})
        for failure in failures_text(tasks):
            print(printable(f"Failed task {failure}"))
        if found.attempts:
            print()
            headings = ("ATTEMPT", "HOST", "STARTED", "RAN", "CPU", "MEMORY", "OUTCOME", "DETAIL")
            print_table(headings, map(_row, found.attempts))
        if remarks := [(a.number, remark) for a in found.attempts for remark in a.remarks]:
            print()
            for number, remark in remarks:
                print(printable(f"Attempt {number}: {remark}"))


def _facts(job: JobInfo) -> dict[str, object]:
    is_running = job.state in ("running", "suspended", "migrating")
    saved_at = moment_text(job.last_checkpoint_at)
    return {
        "Job": job.id,
        "Name": job.name,
        "User": job.user,
        "State": job.state,
        "Tasks": job.tasks and state_text(job),
        "Reason": job.reason,
        "Exit status": job.exit_code,
        "Signal": job.signal and f"{job.signal} ({format_signal(job.signal)})",
        "Command": shlex.join(job.command),
        "Values": values_text(job),
        "Session": job.session and job.session + ", detached" * job.detached,
        "Folder": job.folder,
        "Output": job.output,
        "Errors": job.error,
        "Host": ", ".join(job.attempts[-1].hosts) if job.host and job.nodes > 1 else job.host,
        "CPUs": f"{job.cpus} on each of {job.nodes} hosts" if job.nodes > 1 else job.cpus,
        "Uses": ", ".join(f"{count} of {name}" for name, count in job.uses.items()),
        "GPUs": job.gpus or None,
        "Memory": job.memory_mib and format_size(job.memory_mib),
        "Time limit": job.time_limit_s and format_duration(job.time_limit_s),
        "Using": cpu_text(job) and f"{cpu_text(job)}% of a CPU, and {memory_text(job)} of memory",
        "Queue": job.queue,
        "Account": job.account,
        "Priority": job.priority or None,
        "Submitted": moment_text(job.submitted_at),
        "Started": moment_text(job.started_at),
        "Ended": moment_text(job.ended_at),
        "Can move": can_move_text(job) or ("not known yet" if is_running else None),
        "Why not": job.cannot_move_because,
        "Note": job.move_caveats,
        "Checkpoint": saved_at and f"{saved_at} ({image_age_text(job)})",
        "Checkpoint problem": job.checkpoint_problem,
        "Hook problem": job.hook_problem,
    }


def _use(job: JobInfo, tasks: list[JobInfo]) -> Iterator[str]:
    """What an ended job used, beside what it asked for. Of an array, it is the most of any task."""
    runs = [task.attempts for task in tasks if any(attempt.ran_s for attempt in task.attempts)]
    if not (job.ended and runs):
        return
    ran_s = [sum(attempt.ran_s for attempt in attempts) for attempts in runs]
    cpus = sum(attempt.cpu_s for attempts in runs for attempt in attempts) / sum(ran_s)
    peak_mib = max(attempt.peak_memory_mib for attempts in runs for attempt in attempts)
    most = " at most" if job.tasks else ""

    def of(used: float, asked: float | None, show: Callable[[Any], str], flag: str) -> str:
        return f"{used / asked:.0%} of the {show(asked)} asked for" if asked else f"no {flag} given"

    yield f"{cpus:.1f} CPUs on average, {of(cpus, job.cpus * job.nodes, str, '--cpus')}"
    memory = of(peak_mib, job.memory_mib, format_size, "--memory")
    yield f"{format_size(peak_mib)} of memory{most}, {memory}"
    time = of(max(ran_s), job.time_limit_s, format_duration, "--time")
    yield f"{format_duration(max(ran_s))} of time{most}, {time}"


def _row(attempt: Attempt) -> tuple[object, ...]:
    measured = (
        format_duration(attempt.ran_s),
        format_duration(attempt.cpu_s),
        format_size(attempt.peak_memory_mib),
    )
    # The host reports these only at the end.
    known = attempt.started_at and attempt.ended_at
    return (
        attempt.number,
        ",".join(attempt.hosts),
        moment_text(attempt.started_at),
        *(value if known else None for value in measured),
        attempt.outcome,
        attempt.detail or ("went on from a checkpoint" if attempt.restored else ""),
    )
