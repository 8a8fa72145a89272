"""Lists jobs with what they used, ended ones too."""

import math
import re
import time
from collections.abc import Callable, Iterator
from datetime import date

from maxrm.cli.slurm import jobs
from maxrm.cli.slurm.arguments import Arguments
from maxrm.cli.slurm.jobs import SlurmJob
from maxrm.cli.slurm.layouts import Field, duration, moment, print_table
from maxrm.client import Client
from maxrm.formats.jobs.slurm_values import parse_moment
from maxrm.system.accounts import identity

_OPTIONS = """
    A:accounts= X:allocations a:allusers L:allclusters array b:brief M:clusters= delimiter=
    D:duplicates E:endtime= o:format= fields= e:helpformat j:jobs= name= n:noheader N:nodelist=
    p:parsable P:parsable2 r:partition= S:starttime= s:state= u:user= uid= W:wckeys= local noconvert
"""
_DEFAULT = ("JobID", "JobName", "Partition", "Account", "AllocCPUS", "State", "ExitCode")


class _BatchStep(SlurmJob):
    """The row for a job's script."""


def _of_job(value: Callable[[SlurmJob], object]) -> Callable[[SlurmJob], object]:
    return lambda job: "" if isinstance(job, _BatchStep) else value(job)


def _of_step(value: Callable[[SlurmJob], object]) -> Callable[[SlurmJob], object]:
    return lambda job: value(job) if isinstance(job, _BatchStep) else ""


def _id(job: SlurmJob) -> str:
    return job.id + ".batch" * isinstance(job, _BatchStep)


def _peak(job: SlurmJob) -> str:
    return f"{max(each.peak_memory_mib for each in job.info.attempts) * 1024}K"


def _limit_minutes(job: SlurmJob) -> object:
    return math.ceil(job.info.time_limit_s / 60) if job.info.time_limit_s else "UNLIMITED"


def _waited(job: SlurmJob) -> str:
    until = job.info.started_at or job.info.ended_at or time.time()
    return duration(max(until - (job.eligible_at or until), 0))


_FIELDS: list[Field[SlurmJob]] = [
    Field("JobID", _id, width=-12),
    Field("JobIDRaw", _id, width=-12),
    Field("JobName", lambda job: "batch" if isinstance(job, _BatchStep) else job.info.name),
    Field("Partition", _of_job(lambda job: job.partition)),
    Field("Account", lambda job: job.info.account or ""),
    Field("User", _of_job(lambda job: job.info.user), width=9),
    Field("UID", _of_job(lambda job: identity(job.info.user).uid), width=6),
    Field("Group", _of_job(lambda job: identity(job.info.user).group), width=9),
    Field("GID", _of_job(lambda job: identity(job.info.user).gid), width=6),
    Field("Cluster", lambda job: "maxrm"),
    Field("QOS", lambda job: ""),
    Field("Priority", _of_job(lambda job: job.info.priority)),
    Field("State", lambda job: job.state),
    Field("Reason", _of_job(lambda job: job.reason), width=22),
    Field("ExitCode", lambda job: job.exit_code, width=8),
    Field("DerivedExitCode", _of_job(lambda job: "0:0"), width=15),
    Field("AllocCPUS", lambda job: job.cpus),
    Field("NCPUS", lambda job: job.cpus),
    Field("ReqCPUS", lambda job: job.cpus, width=8),
    Field("NNodes", lambda job: job.info.nodes, width=8),
    Field("AllocNodes", lambda job: len(job.hosts)),
    Field("ReqNodes", lambda job: job.info.nodes, width=8),
    Field("NTasks", _of_step(lambda job: 1), width=8),
    Field("NodeList", lambda job: job.node_list or "None assigned", width=15),
    Field("AllocTRES", lambda job: job.trackable_resources if job.hosts else ""),
    Field("ReqTRES", _of_job(lambda job: job.trackable_resources)),
    Field("ReqMem", _of_job(lambda job: job.memory)),
    Field("MaxRSS", _of_step(_peak)),
    Field("Submit", lambda job: moment(job.info.submitted_at), width=19),
    Field("Eligible", lambda job: moment(job.eligible_at), width=19),
    Field("Start", lambda job: moment(job.info.started_at), width=19),
    Field("End", lambda job: moment(job.info.ended_at), width=19),
    Field("Reserved", _of_job(_waited)),
    Field("Planned", _of_job(_waited)),  # its name in later releases
    Field("Elapsed", lambda job: duration(job.elapsed_s)),
    Field("ElapsedRaw", lambda job: job.elapsed_s),
    Field("CPUTime", lambda job: duration(job.elapsed_s * job.cpus)),
    Field("CPUTimeRAW", lambda job: job.elapsed_s * job.cpus),
    Field("TotalCPU", lambda job: duration(sum(each.cpu_s for each in job.info.attempts))),
    Field("Timelimit", _of_job(lambda job: duration(job.info.time_limit_s))),
    Field("TimelimitRaw", _of_job(_limit_minutes)),
    Field("WorkDir", _of_job(lambda job: job.info.folder), width=20),
    Field("Comment", _of_job(lambda job: job.info.labels.get("comment", "")), width=14),
    Field("WCKey", _of_job(lambda job: job.info.labels.get("wckey", ""))),
]


def main(words: list[str]) -> None:
    given = Arguments(words, _OPTIONS)
    given.refuse_words()
    if "helpformat" in given:
        print(*sorted(field.heading for field in _FIELDS), sep="\n")
        return
    ids = given.listed("jobs")
    since = _moment(given.value("starttime", "1970-01-02" if ids else "today"))
    until = _moment(given.value("endtime")) + 1 if "endtime" in given else math.inf
    usual = ("JobID", "State", "ExitCode") if "brief" in given else _DEFAULT
    with Client() as client:
        if ids:
            found = jobs.find(client, ids)
        else:
            is_anyones = given.users() or "allusers" in given
            found = jobs.listed(client, None if is_anyones else client.status().user, since)
        found = [
            job
            for job in jobs.select(found, given)
            if job.info.submitted_at <= until and (job.info.ended_at or since) >= since
        ]
        names = given.listed("format", "fields") or usual
        print_table(_rows(found, ids, "allocations" not in given), names, _FIELDS, given)


def _rows(found: list[SlurmJob], ids: list[str], with_steps: bool) -> Iterator[SlurmJob]:
    """An id such as `17.batch` asks for that step alone. No other step is recorded."""
    steps = dict(id.split(".") for id in ids if "." in id and id.partition(".")[0] not in ids)
    for job in found:
        if job.id not in steps:
            yield job
        if job.info.started_at and with_steps and steps.get(job.id, "batch") == "batch":
            yield _BatchStep(job.info, job.client)


def _moment(text: str) -> float:
    """As sbatch reads one, but a bare time of day is today's, and `now-1hour` is allowed."""
    now = time.time()
    if text.lower().startswith("now-"):
        return 2 * now - parse_moment(text.replace("-", "+", 1), now)
    if text.lower() in ("today", "midnight") or re.fullmatch(r"[0-9:]{4,8}", text):
        text = f"{date.today()}T{text if ':' in text else '00:00'}"
    return parse_moment(text, now)
