"""Shows and changes jobs, and shows nodes, lists of hosts and the settings."""

import os
import time
from collections.abc import Callable, Iterable
from typing import Any

from maxrm.cli.slurm import jobs
from maxrm.cli.slurm.arguments import Arguments
from maxrm.cli.slurm.layouts import fitted
from maxrm.cli.slurm.sinfo import node_state
from maxrm.client import Client, JobInfo
from maxrm.formats.jobs import slurm_values
from maxrm.model.errors import InvalidInput, NotFound
from maxrm.model.options.flag_values import parse_hosts, parse_integer
from maxrm.model.spec import MAX_TASKS

_Lines = list[dict[str, object]]
_UPDATES: dict[str, tuple[str, Callable[[str], Any]]] = {
    "timelimit": ("time_limit_s", slurm_values.parse_time_limit),
    "jobname": ("name", str),
    "name": ("name", str),
    "partition": ("queue", str),
    "account": ("account", str),
    "nice": ("priority", lambda text: -parse_integer(text)),
    "arraytaskthrottle": ("max_running", lambda text: parse_integer(text) or None),
}


def main(words: list[str]) -> None:
    given = Arguments(words, "a:all M:clusters= d:details o:oneliner Q:quiet")
    verb, *rest = given.words or [""]
    what, _, attached = rest[0].lower().partition("=") if rest else ("", "", "")
    if verb.lower() == "show" and what in ("hostname", "hostnames"):
        listed = rest[1] if rest[1:] else os.environ.get("SLURM_JOB_NODELIST")
        if not listed:
            raise InvalidInput("host list is empty")
        print(*parse_hosts(listed), sep="\n")
        return
    with Client() as client:
        match verb.lower():
            case "show":
                separator = " " if "oneliner" in given else "\n   "
                for lines in _show(client, what, attached or "".join(rest[1:2])):
                    texts = (" ".join(f"{k}={fitted(v, 0)}" for k, v in x.items()) for x in lines)
                    print(separator.join(texts), end="\n" if "oneliner" in given else "\n\n")
            case "hold" | "uhold" | "release" | "requeue":
                ids = [job.id for job in _named(client, ",".join(rest))]
                getattr(client, verb.lower().removeprefix("u"))(*ids)
            case "update":
                _update(client, dict(word.partition("=")[::2] for word in rest))
            case "ping":
                print(f"Slurmctld(primary) at {client.status().master} is UP")
            case _:
                raise InvalidInput(f"maxrm has no 'scontrol {verb}'")


def _named(client: Client, ids: str) -> list[JobInfo]:
    if found := jobs.find(client, filter(None, ids.split(","))):
        return found
    raise NotFound("Invalid job id specified")


def _update(client: Client, settings: dict[str, str]) -> None:
    settings = {key.lower(): value for key, value in settings.items()}
    named = _named(client, settings.pop("jobid", "") or settings.pop("job", ""))
    if unknown := sorted(settings.keys() - _UPDATES.keys()):
        raise InvalidInput(f"maxrm cannot update {unknown[0]}")
    changes = {_UPDATES[key][0]: _UPDATES[key][1](value) for key, value in settings.items()}
    # The tasks of an array are edited together, so the pool refuses a single one.
    client.edit(named[0].id if len(named) == 1 else named[0].id.partition(".")[0], **changes)


def _show(client: Client, what: str, name: str) -> Iterable[_Lines]:
    if what in ("job", "jobs", "jobid"):
        since = time.time() - jobs.REMEMBERED_S
        return map(_job, _named(client, name) if name else client.jobs(ended_since=since))
    if what in ("node", "nodes"):
        hosts = [host for host in client.hosts() if not name or host.name in parse_hosts(name)]
        if not hosts:
            raise NotFound(f"Node {name} not found")
        return [
            [
                {"NodeName": host.name, "Arch": host.arch},
                {"CPUAlloc": host.cpus_in_use, "CPUTot": host.cpus},
                {"RealMemory": host.memory_mib},
                {"State": node_state(host).upper()},
            ]
            for host in hosts
        ]
    status = client.status()
    if what in ("partition", "partitions"):
        names = status.queues or (jobs.PARTITION,)
        if name and name not in names:
            raise NotFound(f"Partition {name} not found")
        return [
            [
                {"PartitionName": each},
                {"Default": "YES" if each == names[0] else "NO"},
                {"State": "UP"},
            ]
            for each in ([name] if name else names)
        ]
    if what != "config":
        raise InvalidInput(f"maxrm has no 'scontrol show {what}'")
    settings = {
        "ClusterName": "maxrm",
        "MaxArraySize": MAX_TASKS,
        "MinJobAge": f"{jobs.REMEMBERED_S} sec",
        "SlurmctldHost[0]": status.master,
    }
    print(f"Configuration data as of {jobs.moment(time.time(), '')}")
    for key, value in settings.items():
        print(f"{key:23} = {value}")
    return []


def _job(job: JobInfo) -> _Lines:
    number, _, task = job.id.partition(".")
    labels: _Lines = [{key.capitalize(): text} for key, text in job.labels.items()]
    of_array = {"ArrayJobId": number, "ArrayTaskId": task} if task else {}
    hosts, started = jobs.hosts(job), [each for each in job.attempts if each.started_at]
    return [
        {"JobId": jobs.slurm_id(job), **of_array, "JobName": job.name},
        {"UserId": job.user},
        {"Priority": job.priority, "Account": job.account or "(null)"},
        {"JobState": jobs.state(job), "Reason": jobs.reason(job)},
        {
            "Restarts": max(sum(not a.restored for a in started) - 1, 0),
            "ExitCode": jobs.exit_code(job),
        },
        {
            "RunTime": jobs.duration(jobs.elapsed_s(job)),
            "TimeLimit": jobs.duration(job.time_limit_s),
        },
        {"SubmitTime": jobs.moment(job.submitted_at, "")},
        {
            "StartTime": jobs.moment(job.started_at, "Unknown"),
            "EndTime": jobs.moment(job.ended_at, "Unknown"),
        },
        {"Partition": jobs.partition(job)},
        {"NodeList": ",".join(hosts) or "(null)"},
        {"BatchHost": hosts[0] if hosts else "(null)"},
        {"NumNodes": job.nodes, "NumCPUs": job.cpus * job.nodes},
        {"MinMemoryNode": jobs.memory(job)},
        {"Command": job.command[0]},
        {"WorkDir": job.folder},
        *labels,
        {"StdErr": job.error or ""},
        {"StdOut": job.output or ""},
    ]
