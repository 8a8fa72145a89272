"""Jobs as Slurm would show them: their ids, their states and their other fields."""

import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from maxrm.cli.slurm.arguments import Arguments
from maxrm.client import Client, JobInfo, JobSpec
from maxrm.formats.jobs.slurm_values import format_dependencies
from maxrm.model.errors import InvalidInput, NotFound
from maxrm.model.jobs import split_id
from maxrm.model.options.flag_values import parse_array
from maxrm.model.options.host_ranges import format_hosts, parse_hosts
from maxrm.model.tasks.dialects import cpus_per_task, tasks_by_host

PARTITION = "default"  # of a pool that has no queues
REMEMBERED_S = 300  # for which squeue and scontrol know an ended job, as by Slurm's MinJobAge
CODES = {
    "PENDING": "PD", "RUNNING": "R", "COMPLETED": "CD", "CANCELLED": "CA", "FAILED": "F",
    "TIMEOUT": "TO", "NODE_FAIL": "NF", "OUT_OF_MEMORY": "OOM",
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


@dataclass
class SlurmJob:
    """One job or task. Its client must stay open, since `spec` is fetched only when needed."""

    info: JobInfo
    client: Client

    @cached_property
    def spec(self) -> JobSpec:
        """For another user's job, this has only what everyone may see."""
        info = self.info
        if info.folder:
            return self.client.spec(info.id)
        tasks = {"SLURM_NTASKS": str(info.nodes)}
        return JobSpec(command=info.command, cpus=info.cpus, nodes=info.nodes, env=tasks)

    @cached_property
    def id(self) -> str:
        return self.info.id.replace(".", "_")

    @property
    def number(self) -> int:
        return split_id(self.info.id)[0]

    @cached_property
    def task(self) -> str:
        return self.info.id.partition(".")[2]

    @cached_property
    def state(self) -> str:
        """A job that is frozen or between hosts is RUNNING, since callers give up on any other."""
        info = self.info
        outcome = info.attempts[-1].outcome if info.attempts else None
        if info.state == "failed":
            return _FAILURES.get(outcome or "", "FAILED")
        if info.ended:
            return info.state.upper()
        is_between_hosts = info.state == "queued" and info.started_at and outcome != "cancelled"
        return "RUNNING" if info.host or is_between_hosts else "PENDING"

    @property
    def reason(self) -> str:
        if self.state != "PENDING":
            return {"FAILED": "NonZeroExitCode", "TIMEOUT": "TimeLimit"}.get(self.state, "None")
        if "waits for job" in self.info.reason:
            return "Dependency"
        return {"held": "JobHeldUser", "deferred": "BeginTime"}.get(self.info.state, "Resources")

    @property
    def dependency(self) -> str:
        return format_dependencies(self.spec) if self.reason == "Dependency" else "(null)"

    @property
    def partition(self) -> str:
        return self.info.queue or PARTITION

    @property
    def hosts(self) -> tuple[str, ...]:
        attempts = self.info.attempts
        return attempts[-1].hosts if attempts and self.state != "PENDING" else ()

    @property
    def node_list(self) -> str:
        return format_hosts(self.hosts)

    @property
    def cpus(self) -> int:
        return self.info.cpus * self.info.nodes

    @property
    def tasks(self) -> int:
        return sum(tasks_by_host(self.spec))

    @property
    def cpus_per_task(self) -> int:
        return cpus_per_task(self.spec)

    @property
    def memory(self) -> str:
        mib = self.info.memory_mib or 0
        return f"{mib // 1024}G" if mib and not mib % 1024 else f"{mib}M" if mib else "0"

    @property
    def trackable_resources(self) -> str:
        info = self.info
        amounts = {
            "cpu": self.cpus,
            "gres/gpu": info.gpus * info.nodes,
            "mem": info.memory_mib and f"{info.memory_mib * info.nodes}M",
            "node": info.nodes,
        }
        return ",".join(f"{name}={amount}" for name, amount in amounts.items() if amount)

    @property
    def restarts(self) -> int:
        fresh = sum(1 for each in self.info.attempts if each.started_at and not each.restored)
        return max(fresh - 1, 0)

    @property
    def eligible_at(self) -> float | None:
        if self.reason in ("Dependency", "JobHeldUser"):
            return None
        return max(self.info.submitted_at, self.spec.start_at or 0)

    @property
    def elapsed_s(self) -> int:
        if self.info.started_at is None or self.state == "PENDING":
            return 0
        return max(int((self.info.ended_at or time.time()) - self.info.started_at), 0)

    @property
    def exit_code(self) -> str:
        return f"{self.info.exit_code or 0}:{self.info.signal or 0}"


def listed(client: Client, user: str | None, ended_since: float | None = None) -> list[SlurmJob]:
    return [SlurmJob(info, client) for info in client.jobs(user=user, ended_since=ended_since)]


def find(client: Client, ids: Iterable[str]) -> list[SlurmJob]:
    """The jobs and tasks that ids such as 17, 17_3 and 17_[1-4] name. Unknown ones are left out."""
    found: dict[str, JobInfo] = {}
    for id in ids:
        form = re.fullmatch(r"([0-9]{1,15})(?:_([0-9]+)|_\[(.+)\])?(?:\.\w+)?", id)
        if not form:
            raise InvalidInput(f"Invalid job id: {id}")
        tasks = set(parse_array(form[3])["tasks"] if form[3] else ())
        choices = [f"{form[1]}.{form[2]}" if form[2] else form[1]]
        if len(id) > 6 and id.isdecimal():  # the SLURM_JOB_ID of a task
            choices.append(f"{id[:-6]}.{int(id[-6:])}")
        for choice in choices:
            with suppress(NotFound):
                jobs = client.jobs(choice)
                found |= {job.id: job for job in jobs if not tasks or split_id(job.id)[1] in tasks}
                break
    return [SlurmJob(info, client) for info in found.values()]


def require(client: Client, ids: Iterable[str]) -> list[SlurmJob]:
    """As `find`, but each id must name a job."""
    found = [find(client, [id]) for id in ids]
    if not found or not all(found):
        raise NotFound("Invalid job id specified")
    return [job for some in found for job in some]


def select(jobs: Iterable[SlurmJob], given: Arguments) -> list[SlurmJob]:
    """Those that pass the filters which squeue, sacct and scancel share."""
    hosts = parse_hosts(given.value("nodelist")) if "nodelist" in given else ()
    filters: list[tuple[set[str], Callable[[SlurmJob], Iterable[str]]]] = [
        (set(given.users()), lambda job: [job.info.user]),
        (set(given.listed("name", "jobname")), lambda job: [job.info.name]),
        (set(given.listed("partition")), lambda job: [job.partition]),
        (set(given.listed("account", "accounts")), lambda job: [job.info.account or ""]),
        (set(given.listed("wckey", "wckeys")), lambda job: [job.info.labels.get("wckey", "")]),
        (set(hosts), lambda job: job.hosts),
        (_states(given.listed("state", "states")), lambda job: [job.state]),
    ]
    return [j for j in jobs if all(wanted & set(of(j)) for wanted, of in filters if wanted)]


def _states(words: list[str]) -> set[str]:
    """Empty if any state will do."""
    names = {code: name for name, code in CODES.items()} | {name: name for name in CODES}
    if unknown := [word for word in words if word.upper() not in (*names, "ALL")]:
        raise InvalidInput(f"Invalid job state specified: {unknown[0]}")
    return set() if "ALL" in map(str.upper, words) else {names[word.upper()] for word in words}
