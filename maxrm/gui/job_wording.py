"""What the views say of a job."""

from maxrm.client import JobInfo
from maxrm.model.options.flag_values import format_signal


def hosts_of(job: JobInfo) -> str:
    return ", ".join(job.attempts[-1].hosts) if job.host and job.nodes > 1 else job.host or ""


def reason_of(job: JobInfo) -> str:
    """The reason for the job's state, or else how its program ended, or how its tasks stand."""
    if job.reason:
        return job.reason
    if job.tasks:
        return ", ".join(f"{count:,} {state}" for state, count in job.tasks.items() if count)
    if job.signal is not None:
        return f"killed by signal {format_signal(job.signal)}"
    return f"exit status {job.exit_code}" if job.exit_code else ""
