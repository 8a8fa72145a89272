"""Lists jobs."""

import time
from collections.abc import Iterator
from itertools import groupby

from maxrm.cli.slurm import jobs
from maxrm.cli.slurm.arguments import Arguments
from maxrm.cli.slurm.jobs import SlurmJob
from maxrm.cli.slurm.layouts import Field, Layout, duration, moment
from maxrm.client import Client
from maxrm.model.errors import NotFound
from maxrm.model.jobs import split_id
from maxrm.model.options.flag_values import format_array
from maxrm.model.options.host_ranges import format_hosts
from maxrm.system.accounts import identity

_OPTIONS = """
    A:account= a:all r:array M:clusters= o:format= O:Format= j:jobs= l:long me n:name= h:noheader
    w:nodelist= p:partition= S:sort= start t:states= u:user= hide local noconvert
"""
_DEFAULT = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"
_LONG = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
_START = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R"
_NULL = "(null)"


def _hosts_or_reason(job: SlurmJob) -> str:
    return job.node_list if job.reason == "None" else f"({job.reason})"


def _left(job: SlurmJob) -> str:
    limit_s = job.info.time_limit_s
    return duration(limit_s and max(limit_s - job.elapsed_s, 0), short=True)


def _start_at(job: SlurmJob) -> float | None:
    if job.state == "PENDING":
        return job.client.why(job.info.id).expected_start_at
    return job.info.started_at


def _end_at(job: SlurmJob) -> float | None:
    info = job.info
    return info.ended_at or (
        info.time_limit_s and info.started_at and info.started_at + info.time_limit_s
    )


def _by_id(job: SlurmJob) -> tuple[int, int]:
    return job.number, split_id(job.info.id)[1] or 0


def _by_state(job: SlurmJob) -> int:
    return list(jobs.CODES).index(job.state)


_FIELDS: list[Field[SlurmJob]] = [
    Field("JOBID", lambda job: job.id, "jobarrayid", "i", order=_by_id),
    Field("JOBID", lambda job: job.id, "jobid", "A", order=_by_id),
    Field("ARRAY_JOB_ID", lambda job: job.number, "arrayjobid", "F"),
    Field("ARRAY_TASK_ID", lambda job: job.task or "N/A", "arraytaskid", "K", order=_by_id),
    Field("PARTITION", lambda job: job.partition, "partition", "P"),
    Field("NAME", lambda job: job.info.name, "name", "j"),
    Field("USER", lambda job: job.info.user, "username", "u"),
    Field("UID", lambda job: identity(job.info.user).uid, "userid", "U"),
    Field("GROUP", lambda job: identity(job.info.user).group, "groupname", "g"),
    Field("GROUP", lambda job: identity(job.info.user).gid, "groupid", "G"),
    Field("ACCOUNT", lambda job: job.info.account or _NULL, "account", "a"),
    Field("CLUSTER", lambda job: "maxrm", "cluster"),
    Field("QOS", lambda job: _NULL, "qos", "q"),
    Field("COMMENT", lambda job: job.info.labels.get("comment", _NULL), "comment", "k"),
    Field("WCKEY", lambda job: job.info.labels.get("wckey", _NULL), "wckey", "w"),
    Field("STATE", lambda job: job.state, "state", "T", order=_by_state),
    Field("ST", lambda job: jobs.CODES[job.state], "statecompact", "t", order=_by_state),
    Field("REASON", lambda job: job.reason, "reason", "r"),
    Field("DEPENDENCY", lambda job: job.dependency, "dependency", "E"),
    Field("NODELIST(REASON)", _hosts_or_reason, "reasonlist", "R"),
    Field("NODELIST", lambda job: job.node_list, "nodelist", "N"),
    Field("SCHEDNODES", lambda job: _NULL, "schednodes", "Y"),
    Field("REQ_NODES", lambda job: job.spec.host or "", "reqnodes", "n"),
    Field("EXC_NODES", lambda job: format_hosts(job.spec.exclude), "excnodes", "x"),
    Field("FEATURES", lambda job: "&".join(job.spec.tags) or _NULL, "feature", "f"),
    Field("RESERVATION", lambda job: job.spec.reservation or _NULL, "reservation", "v"),
    Field("EXEC_HOST", lambda job: next(iter(job.hosts), "n/a"), "batchhost", "B"),
    Field("NODES", lambda job: job.info.nodes, "numnodes", "D"),
    Field("CPUS", lambda job: job.cpus, "numcpus", "C"),
    Field("TASKS", lambda job: job.tasks, "numtasks"),
    Field("CPUS_PER_TASK", lambda job: job.cpus_per_task, "cpus-per-task"),
    Field("MIN_CPUS", lambda job: job.cpus_per_task, "mincpus", "c"),
    Field("MIN_MEMORY", lambda job: job.memory, "minmemory", "m"),
    Field("TRES_ALLOC", lambda job: job.trackable_resources, "tres-alloc"),
    Field(
        "TRES_PER_NODE",
        lambda job: f"gres:gpu:{job.info.gpus}" if job.info.gpus else "N/A",
        "tres-per-node",
        "b",
    ),
    Field(
        "TIME",
        lambda job: duration(job.elapsed_s, short=True),
        "timeused",
        "M",
        order=lambda job: job.elapsed_s,
        may_overflow=True,
    ),
    Field(
        "TIME_LIMIT",
        lambda job: duration(job.info.time_limit_s, short=True),
        "timelimit",
        "l",
        order=lambda job: job.info.time_limit_s or float("inf"),
        may_overflow=True,
    ),
    Field("TIME_LEFT", _left, "timeleft", "L", may_overflow=True),
    Field("SUBMIT_TIME", lambda job: moment(job.info.submitted_at), "submittime", "V"),
    Field("ELIGIBLE_TIME", lambda job: moment(job.eligible_at, "N/A"), "eligibletime"),
    Field("START_TIME", lambda job: moment(_start_at(job), "N/A"), "starttime", "S"),
    Field("END_TIME", lambda job: moment(_end_at(job), "N/A"), "endtime", "e"),
    Field("PRIORITY", lambda job: job.info.priority, "prioritylong", "Q"),
    Field("PRIORITY", lambda job: job.info.priority, "priority", "p"),
    Field("NICE", lambda job: -job.info.priority, "nice", "y"),
    Field("REQUEUE", lambda job: int(job.spec.restart), "requeue"),
    Field("RESTART_COUNT", lambda job: job.restarts, "restartcnt"),
    Field("WORK_DIR", lambda job: job.info.folder, "workdir", "Z"),
    Field("COMMAND", lambda job: job.info.command[0], "command", "o"),
    Field("STDOUT", lambda job: job.info.output or "", "stdout"),
    Field("STDERR", lambda job: job.info.error or "", "stderr"),
    Field(
        "EXIT_CODE",
        lambda job: (job.info.exit_code or 0) << 8 | (job.info.signal or 0),
        "exit_code",
    ),
]


def main(words: list[str]) -> None:
    given = Arguments(words, _OPTIONS)
    ids = given.listed("jobs")
    given.refuse_words()
    usual = _START if "start" in given else _LONG if "long" in given else _DEFAULT
    layout = Layout(given, _FIELDS, usual)
    with Client() as client:
        if ids:
            found = jobs.find(client, ids)
            if not found and len(ids) == 1:
                raise NotFound("Invalid job id specified")
        else:
            since = time.time() - jobs.REMEMBERED_S if "states" in given else None
            found = jobs.listed(client, client.status().user if "me" in given else None, since)
        if "states" not in given:
            found = [job for job in found if not job.info.ended]
            found = [job for job in found if job.state == "PENDING" or "start" not in given]
        shown = jobs.select(found, given)
        if "array" not in given:
            shown = list(_with_waiting_tasks_folded(shown))
        layout.sort(shown, given.listed("sort") or ["P", "t"])
        if "noheader" not in given:
            if "long" in given:
                print(time.ctime())
            print(layout.heading())
        for job in shown:
            print(layout.line(job))


def _with_waiting_tasks_folded(shown: list[SlurmJob]) -> Iterator[SlurmJob]:
    yield from (job for job in shown if job.state != "PENDING")
    waiting = (job for job in shown if job.state == "PENDING")
    for _, alike in groupby(waiting, lambda job: job.number):
        first, *others = tasks = list(alike)
        if others:
            first.task = format_array([int(each.task) for each in tasks])
            first.task += f"%{first.spec.max_running}" if first.spec.max_running else ""
            first.id = f"{first.number}_[{first.task}]"
        yield first
