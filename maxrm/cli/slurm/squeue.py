"""Lists jobs."""

import time
from collections.abc import Iterator
from itertools import groupby

from msgspec.structs import replace

from maxrm.cli.slurm import jobs
from maxrm.cli.slurm.arguments import Arguments
from maxrm.cli.slurm.layouts import Field, Layout
from maxrm.client import Client, JobInfo
from maxrm.model.errors import NotFound
from maxrm.model.options.flag_values import format_array

_OPTIONS = """
    A:account= a:all r:array M:clusters= o:format= O:Format= j:jobs= l:long me n:name= h:noheader
    w:nodelist= p:partition= t:states= u:user= local noconvert
"""
_DEFAULT = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"
_LONG = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"


def _hosts(job: JobInfo) -> str:
    return ",".join(jobs.hosts(job))


def _hosts_or_reason(job: JobInfo) -> str:
    return f"({jobs.reason(job)})" if jobs.reason(job) != "None" else _hosts(job)


def _left(job: JobInfo) -> str:
    return jobs.duration(
        job.time_limit_s and max(job.time_limit_s - jobs.elapsed_s(job), 0), short=True
    )


_FIELDS: dict[str, Field[JobInfo]] = {
    "i": Field("JOBID", jobs.slurm_id, "jobid"),
    "A": Field("JOBID", jobs.slurm_id, "jobarrayid"),
    "F": Field("ARRAY_JOB_ID", lambda job: job.id.partition(".")[0], "arrayjobid"),
    "K": Field(
        "ARRAY_TASK_ID", lambda job: job.id.partition(".")[2].strip("[]") or "N/A", "arraytaskid"
    ),
    "P": Field("PARTITION", jobs.partition, "partition"),
    "j": Field("NAME", lambda job: job.name, "name"),
    "u": Field("USER", lambda job: job.user, "username"),
    "a": Field("ACCOUNT", lambda job: job.account or "(null)", "account"),
    "q": Field("QOS", lambda job: "(null)", "qos"),
    "k": Field("COMMENT", lambda job: job.labels.get("comment", "(null)"), "comment"),
    "w": Field("WCKEY", lambda job: job.labels.get("wckey", "(null)"), "wckey"),
    "T": Field("STATE", jobs.state, "state"),
    "t": Field("ST", lambda job: jobs.CODES[jobs.state(job)], "statecompact"),
    "r": Field("REASON", jobs.reason, "reason"),
    "R": Field("NODELIST(REASON)", _hosts_or_reason, "reasonlist"),
    "N": Field("NODELIST", _hosts, "nodelist"),
    "B": Field("EXEC_HOST", lambda job: next(iter(jobs.hosts(job)), "n/a"), "batchhost"),
    "D": Field("NODES", lambda job: job.nodes, "numnodes"),
    "C": Field("CPUS", lambda job: job.cpus * job.nodes, "numcpus"),
    "m": Field("MIN_MEMORY", jobs.memory, "minmemory"),
    "M": Field("TIME", lambda job: jobs.duration(jobs.elapsed_s(job), short=True), "timeused"),
    "l": Field("TIME_LIMIT", lambda job: jobs.duration(job.time_limit_s, short=True), "timelimit"),
    "L": Field("TIME_LEFT", _left, "timeleft"),
    "V": Field("SUBMIT_TIME", lambda job: jobs.moment(job.submitted_at, ""), "submittime"),
    "S": Field("START_TIME", lambda job: jobs.moment(job.started_at, "N/A"), "starttime"),
    "e": Field("END_TIME", lambda job: jobs.moment(job.ended_at, "N/A"), "endtime"),
    "Q": Field("PRIORITY", lambda job: job.priority, "prioritylong"),
    "Z": Field("WORK_DIR", lambda job: job.folder, "workdir"),
    "o": Field("COMMAND", lambda job: job.command[0], "command"),
    "\1": Field(
        "EXIT_CODE", lambda job: (job.exit_code or 0) << 8 | (job.signal or 0), "exit_code"
    ),
}


def main(words: list[str]) -> None:
    given = Arguments(words, _OPTIONS)
    given.refuse_words()
    layout = Layout(given, _FIELDS, _LONG if "long" in given else _DEFAULT)
    heading = layout.heading()
    with Client() as client:
        user = client.status().user if "me" in given else None
        if ids := given.listed("jobs"):
            found = jobs.find(client, ids)
            if not found and len(ids) == 1:
                raise NotFound("Invalid job id specified")
        else:
            since = time.time() - jobs.REMEMBERED_S if "states" in given else None
            found = client.jobs(user=user, ended_since=since)
    shown = [job for job in jobs.select(found, given) if "states" in given or not job.ended]
    shown.sort(key=lambda job: jobs.state(job) != "PENDING")
    if "noheader" not in given:
        if "long" in given:
            print(time.ctime())
        print(heading)
    for job in shown if "array" in given else _with_waiting_tasks_folded(shown):
        print(layout.line(job))


def _with_waiting_tasks_folded(shown: list[JobInfo]) -> Iterator[JobInfo]:
    def array_of(job: JobInfo) -> str:
        return job.id.partition(".")[0] if jobs.state(job) == "PENDING" else job.id

    for number, alike in groupby(shown, array_of):
        first, *others = tasks = list(alike)
        listed = format_array([int(task.id.partition(".")[2]) for task in tasks]) if others else ""
        yield replace(first, id=f"{number}.[{listed}]") if others else first
