"""Lists jobs with what they used, ended ones too."""

import re
import time
from datetime import date

from msgspec.structs import replace

from maxrm.cli.slurm import jobs
from maxrm.cli.slurm.arguments import Arguments
from maxrm.cli.slurm.layouts import Field, print_table
from maxrm.client import Client, JobInfo
from maxrm.formats.jobs.slurm_values import parse_moment

_OPTIONS = """
    A:accounts= X:allocations a:allusers L:allclusters b:brief M:clusters= delimiter= D:duplicates
    E:endtime= o:format= j:jobs= name= n:noheader N:nodelist= p:parsable P:parsable2 r:partition=
    S:starttime= s:state= u:user= noconvert
"""
_DEFAULT = ("JobID", "JobName", "Partition", "Account", "AllocCPUS", "State", "ExitCode")
_BATCH = "batch"


def _is_step(job: JobInfo) -> bool:
    return job.id.endswith(_BATCH)


def _id(job: JobInfo) -> str:
    return jobs.slurm_id(job).replace(f"_{_BATCH}", f".{_BATCH}")


def _peak(job: JobInfo) -> str:
    return f"{max(each.peak_memory_mib for each in job.attempts) * 1024}K" if _is_step(job) else ""


def _cpus(job: JobInfo) -> int:
    return job.cpus * job.nodes


_FIELDS: list[Field[JobInfo]] = [
    Field("JobID", _id, width=-12),
    Field("JobIDRaw", _id, width=-12),
    Field("JobName", lambda job: job.name),
    Field("Partition", lambda job: "" if _is_step(job) else jobs.partition(job)),
    Field("Account", lambda job: job.account or ""),
    Field("User", lambda job: "" if _is_step(job) else job.user, width=9),
    Field("Cluster", lambda job: "maxrm"),
    Field("State", jobs.state),
    Field("Reason", jobs.reason, width=22),
    Field("ExitCode", jobs.exit_code, width=8),
    Field("DerivedExitCode", lambda job: "0:0", width=15),
    Field("AllocCPUS", _cpus),
    Field("NCPUS", _cpus),
    Field("ReqCPUS", _cpus, width=8),
    Field("NNodes", lambda job: job.nodes, width=8),
    Field("NodeList", lambda job: ",".join(jobs.hosts(job)) or "None assigned", width=15),
    Field("ReqMem", lambda job: "" if _is_step(job) else jobs.memory(job)),
    Field("MaxRSS", _peak),
    Field("Submit", lambda job: jobs.moment(job.submitted_at, ""), width=19),
    Field("Start", lambda job: jobs.moment(job.started_at, "Unknown"), width=19),
    Field("End", lambda job: jobs.moment(job.ended_at, "Unknown"), width=19),
    Field("Elapsed", lambda job: jobs.duration(jobs.elapsed_s(job))),
    Field("ElapsedRaw", jobs.elapsed_s),
    Field("CPUTime", lambda job: jobs.duration(jobs.elapsed_s(job) * _cpus(job))),
    Field("TotalCPU", lambda job: jobs.duration(sum(each.cpu_s for each in job.attempts))),
    Field("Timelimit", lambda job: "" if _is_step(job) else jobs.duration(job.time_limit_s)),
    Field("WorkDir", lambda job: job.folder, width=20),
    Field("Comment", lambda job: job.labels.get("comment", ""), width=14),
    Field("WCKey", lambda job: job.labels.get("wckey", "")),
]


def main(words: list[str]) -> None:
    given = Arguments(words, _OPTIONS)
    given.refuse_words()
    ids, users = given.listed("jobs"), given.listed("user")
    since = _moment(given.value("starttime", "1970-01-02" if ids else "today"))
    until = _moment(given.value("endtime")) + 1 if "endtime" in given else float("inf")
    with Client() as client:
        if ids:
            found = jobs.find(client, ids)
        else:
            user = None if users or "allusers" in given else client.status().user
            found = client.jobs(user=user, ended_since=since)
    rows = []
    for job in jobs.select(found, given):
        if job.submitted_at <= until and (job.ended_at or since) >= since:
            rows.append(job)
            if job.started_at and "allocations" not in given:
                rows.append(replace(job, id=f"{job.id}.{_BATCH}", name=_BATCH))
    usual = ("JobID", "State", "ExitCode") if "brief" in given else _DEFAULT
    print_table(rows, given.listed("format") or usual, _FIELDS, given)


def _moment(text: str) -> float:
    """As sbatch reads one, but a bare time of day is today's, and `now-1hour` is allowed."""
    now = time.time()
    if text.lower().startswith("now-"):
        return 2 * now - parse_moment(text.replace("-", "+", 1), now)
    if text.lower() in ("today", "midnight") or re.fullmatch(r"[0-9:]{4,8}", text):
        text = f"{date.today()}T{text if ':' in text else '00:00'}"
    return parse_moment(text, now)
