"""The records of `scontrol show`, each of which is some lines of `Key=value`."""

import time

from maxrm.cli.slurm import jobs, nodes
from maxrm.cli.slurm.jobs import SlurmJob
from maxrm.cli.slurm.layouts import duration, fitted, moment
from maxrm.cli.slurm.nodes import Partition
from maxrm.client import Client, HostInfo
from maxrm.model.errors import InvalidInput
from maxrm.model.options.host_ranges import format_hosts, parse_hosts
from maxrm.model.spec import MAX_TASKS
from maxrm.system.accounts import identity

_Record = list[dict[str, object]]
_NULL = "(null)"


def show(client: Client, what: str, name: str, *, one_line: bool) -> int:
    """Print the record of that name, or all of the kind, and return the exit status."""
    if what == "config":
        _print_config(client)
        return 0
    if what in ("job", "jobs", "jobid"):
        since = time.time() - jobs.REMEMBERED_S
        found = jobs.require(client, [name]) if name else jobs.listed(client, None, since)
        records = list(map(_job, found))
    elif what in ("node", "nodes"):
        partitions, names = nodes.partitions(client), parse_hosts(name) if name else None
        hosts = (host for host in client.hosts() if names is None or host.name in names)
        records = [_node(host, partitions) for host in hosts]
    elif what in ("partition", "partitions", "part"):
        records = [_partition(each) for each in nodes.partitions(client) if name in ("", each.name)]
    else:
        raise InvalidInput(f"maxrm has no 'scontrol show {what}'")
    for record in records:
        lines = (" ".join(f"{key}={fitted(x)}" for key, x in line.items()) for line in record)
        print(" ".join(lines) if one_line else "\n   ".join(lines) + "\n")
    if not records:
        kind = what.removesuffix("s")
        print(f"{kind.capitalize()} {name} not found" if name else f"No {kind}s in the system")
    return int(bool(name and not records))


def _print_config(client: Client) -> None:
    settings = {
        "ClusterName": "maxrm",
        "MaxArraySize": MAX_TASKS,
        "MinJobAge": f"{jobs.REMEMBERED_S} sec",
        "SlurmctldHost[0]": client.status().master,
    }
    print(f"Configuration data as of {moment(time.time())}")
    for key, value in settings.items():
        print(f"{key:23} = {value}")


def _job(job: SlurmJob) -> _Record:
    info, spec, user = job.info, job.spec, identity(job.info.user)
    of_array = {"ArrayJobId": job.number, "ArrayTaskId": job.task} if job.task else {}
    batch_host: _Record = [{"BatchHost": host} for host in job.hosts[:1]]
    labels: _Record = [{key.capitalize(): text} for key, text in info.labels.items()]
    return [
        {"JobId": job.id, **of_array, "JobName": info.name},
        {"UserId": f"{info.user}({user.uid})", "GroupId": f"{user.group}({user.gid})"},
        {"Priority": info.priority, "Nice": -info.priority, "Account": info.account or _NULL},
        {"JobState": job.state, "Reason": job.reason, "Dependency": job.dependency},
        {
            "Requeue": int(spec.restart),
            "Restarts": job.restarts,
            "BatchFlag": int(not info.interactive),
            "ExitCode": job.exit_code,
        },
        {"RunTime": duration(job.elapsed_s), "TimeLimit": duration(info.time_limit_s)},
        {"SubmitTime": moment(info.submitted_at), "EligibleTime": moment(job.eligible_at)},
        {"StartTime": moment(info.started_at), "EndTime": moment(info.ended_at)},
        {"Partition": job.partition},
        {"ReqNodeList": spec.host or _NULL, "ExcNodeList": format_hosts(spec.exclude) or _NULL},
        {"NodeList": job.node_list},
        *batch_host,
        {
            "NumNodes": info.nodes,
            "NumCPUs": job.cpus,
            "NumTasks": job.tasks,
            "CPUs/Task": job.cpus_per_task,
        },
        {"TRES": job.trackable_resources},
        {"MinMemoryNode": job.memory},
        {"Features": "&".join(spec.tags) or _NULL},
        {"Command": info.command[0]},
        {"WorkDir": info.folder},
        *labels,
        {"StdErr": info.error or ""},
        {"StdIn": spec.input or "/dev/null"},
        {"StdOut": info.output or ""},
    ]


def _node(host: HostInfo, partitions: list[Partition]) -> _Record:
    own = (each.name for each in partitions if any(x.name == host.name for x in each.hosts))
    return [
        {"NodeName": host.name, "Arch": host.arch},
        {"CPUAlloc": host.cpus_in_use, "CPUTot": host.cpus},
        {"AvailableFeatures": nodes.features(host)},
        {"Gres": nodes.generic_resources(host)},
        {"NodeAddr": host.ip or host.name, "NodeHostName": host.name},
        {"RealMemory": host.memory_mib, "FreeMem": nodes.free_memory_mib(host)},
        {"State": nodes.node_state(host).upper()},
        {"Partitions": ",".join(own)},
    ]


def _partition(partition: Partition) -> _Record:
    return [
        {"PartitionName": partition.name},
        {"Default": "YES" if partition.is_default else "NO"},
        {"MaxTime": duration(partition.time_limit_s)},
        {"Nodes": partition.node_list},
        {
            "State": "UP",
            "TotalCPUs": sum(host.cpus or 0 for host in partition.hosts),
            "TotalNodes": len(partition.hosts),
        },
    ]
