import shlex

import click

from maxrm.cli.job_output import (
    can_move_text,
    failures_text,
    image_age_text,
    job_argument,
    jobs_json,
    moment_text,
    print_facts,
    state_text,
)
from maxrm.cli.output import json_option, print_plain_json, print_table, printable
from maxrm.client import Attempt, Client, JobInfo
from maxrm.model.options.flag_values import format_signal
from maxrm.model.units import format_duration, format_size


@click.command("show")
@json_option
@click.option("--state", "only_state", is_flag=True, help="Print only the job's state.")
@job_argument
def command(job: str, as_json: bool, only_state: bool) -> None:
    """Show one job, with the history of its attempts."""
    with Client() as client:
        found = client.job(job)
        explained = found.tasks and found.tasks.get("failed") and not (as_json or only_state)
        failures = failures_text(client.jobs(found.id)) if explained else []
    if only_state:
        print(found.state)
    elif as_json:
        print_plain_json(jobs_json([found])[0])
    else:
        print_facts(_facts(found))
        for failure in failures:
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
        "Folder": job.folder,
        "Output": job.output,
        "Errors": job.error,
        "Host": job.host,
        "CPUs": job.cpus,
        "GPUs": job.gpus or None,
        "Memory": job.memory_mib and format_size(job.memory_mib),
        "Time limit": job.time_limit_s and format_duration(job.time_limit_s),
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
    }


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
        attempt.host,
        moment_text(attempt.started_at),
        *(value if known else None for value in measured),
        attempt.outcome,
        attempt.detail or ("went on from a checkpoint" if attempt.restored else ""),
    )
