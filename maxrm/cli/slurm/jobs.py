"""Jobs as Slurm would show them: their ids, their states and their other fields."""

import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from maxrm.cli.slurm.arguments import Arguments
from maxrm.client import Client, JobInfo
from maxrm.model.errors import InvalidInput, NotFound
from maxrm.model.jobs import split_id
from maxrm.model.options.flag_values import parse_array, parse_hosts

PARTITION = "default"  # of a pool that has no queues
REMEMBERED_S = 300  # for which squeue and scontrol know an ended job, as by Slurm's MinJobAge
CODES = {
    "PENDING": "PD", "RUNNING": "R", "COMPLETED": "CD", "CANCELLED": "CA", "FAILED": "F",
    "TIMEOUT": "TO", "OUT_OF_MEMORY": "OOM", "NODE_FAIL": "NF",
    # A job of the pool is never in the rest, but callers ask for them.
    "SUSPENDED": "S", "COMPLETING": "CG", "CONFIGURING": "CF", "PREEMPTED": "PR", "STOPPED": "ST",
    "BOOT_FAIL": "BF", "DEADLINE": "DL", "REQUEUED": "RQ", "REQUEUE_FED": "RF", "RESIZING": "RS",
    "REQUEUE_HOLD": "RH", "RESV_DEL_HOLD": "RD", "REVOKED": "RV", "SIGNALING": "SI",
    "SPECIAL_EXIT": "SE", "STAGE_OUT": "SO",
}  # fmt: skip
_FAILURES = {
    "time_limit": "TIMEOUT", "memory_limit": "OUT_OF_MEMORY", "lost": "NODE_FAIL",
    "evicted": "NODE_FAIL",
}  # fmt: skip


def find(client: Client, ids: Iterable[str]) -> list[JobInfo]:
    """The jobs and tasks that ids such as 17, 17_3 and 17_[1-4] name. Unknown ones are left out."""
    found: dict[str, JobInfo] = {}
    for id in ids:
        form = re.fullmatch(r"([0-9]{1,15})(?:_([0-9]+)|_\[(.+)\])?(?:\.\w+)?", id)
        if not form:
            raise InvalidInput(f"Invalid job id: {id}")
        tasks = parse_array(form[3])["tasks"] if form[3] else ()
        choices = [f"{form[1]}.{form[2]}" if form[2] else form[1]]
        if len(id) > 6 and id.isdecimal():  # the SLURM_JOB_ID of a task
            choices.append(f"{id[:-6]}.{int(id[-6:])}")
        for choice in choices:
            with suppress(NotFound):
                jobs = client.jobs(choice)
                found |= {job.id: job for job in jobs if not tasks or split_id(job.id)[1] in tasks}
                break
    return list(found.values())


def select(jobs: Iterable[JobInfo], given: Arguments) -> list[JobInfo]:
    """Those that pass the filters which squeue, sacct and scancel share."""
    filters: list[tuple[set[str], Callable[[JobInfo], Iterable[str]]]] = [
        (set(given.listed("user")), lambda job: [job.user]),
        (set(given.listed("name", "jobname")), lambda job: [job.name]),
        (set(given.listed("partition")), lambda job: [partition(job)]),
        (set(given.listed("account", "accounts")), lambda job: [job.account or ""]),
        (set(parse_hosts(given.value("nodelist")) if "nodelist" in given else ()), hosts),
        (_states(given.listed("state", "states")), lambda job: [state(job)]),
    ]
    return [j for j in jobs if all(wanted & set(of(j)) for wanted, of in filters if wanted)]


def _states(words: list[str]) -> set[str]:
    names = {code: name for name, code in CODES.items()} | {name: name for name in CODES}
    if unknown := [word for word in words if word.upper() not in (*names, "ALL")]:
        raise InvalidInput(f"Invalid job state specified: {unknown[0]}")
    return (
        {names.get(word.upper(), "") for word in words}
        if "all" not in map(str.lower, words)
        else set()
    )


def slurm_id(job: JobInfo) -> str:
    return job.id.replace(".", "_")


def state(job: JobInfo) -> str:
    """A job that is frozen or between hosts is RUNNING, since callers give up on any other."""
    outcome = job.attempts[-1].outcome if job.attempts else None
    if job.ended:
        return (
            _FAILURES.get(outcome or "", "FAILED") if job.state == "failed" else job.state.upper()
        )
    is_between_hosts = job.state == "queued" and job.started_at and outcome != "cancelled"
    return "RUNNING" if job.host or is_between_hosts else "PENDING"


def reason(job: JobInfo) -> str:
    if state(job) != "PENDING":
        return "NonZeroExitCode" if state(job) == "FAILED" else "None"
    if "waits for job" in job.reason:
        return "Dependency"
    return {"held": "JobHeldUser", "deferred": "BeginTime"}.get(job.state, "Resources")


def partition(job: JobInfo) -> str:
    return job.queue or PARTITION


def hosts(job: JobInfo) -> tuple[str, ...]:
    return job.attempts[-1].hosts if job.attempts and state(job) != "PENDING" else ()


def elapsed_s(job: JobInfo) -> int:
    has_run = job.started_at is not None and state(job) != "PENDING"
    return max(int((job.ended_at or time.time()) - (job.started_at or 0)), 0) if has_run else 0


def exit_code(job: JobInfo) -> str:
    return f"{job.exit_code or 0}:{job.signal or 0}"


def moment(at: float | None, unknown: str) -> str:
    return unknown if at is None else time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(at))


def duration(seconds: float | None, *, short: bool = False) -> str:
    """`1-02:03:04`. With `short`, as squeue writes it: with no leading zeros."""
    if seconds is None:
        return "UNLIMITED"
    days, rest = divmod(int(seconds), 86_400)
    text = time.strftime("%H:%M:%S", time.gmtime(rest))
    if days:
        return f"{days}-{text}"
    return text.removeprefix("00:").removeprefix("0") if short else text


def memory(job: JobInfo) -> str:
    mib = job.memory_mib or 0
    return f"{mib // 1024}G" if mib and not mib % 1024 else f"{mib}M" if mib else "0"
