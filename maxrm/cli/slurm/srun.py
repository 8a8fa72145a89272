"""Runs tasks as a step of the present job, or else of a new one."""

import os
import re
import shutil
import sys
from functools import partial

from maxrm.cli.slurm.arguments import job_options
from maxrm.client import Client
from maxrm.client.steps import allocation
from maxrm.client.steps.allocation import Allocation, Layout
from maxrm.client.steps.ranks import Rank, Step, rank_variables, run_ranks
from maxrm.formats.jobs.slurm_values import parse_count, parse_least_nodes
from maxrm.model.errors import InvalidInput, Refused
from maxrm.model.options.host_ranges import parse_hosts
from maxrm.model.options.slurm_options import SRUN, SRUN_LETTERS
from maxrm.model.tasks.dialects import fill_slurm_pattern, slurm_counts

Options = dict[str, str]

_SHAPE = (
    "nodes",
    "ntasks",
    "ntasks-per-node",
    "tasks-per-node",
    "cpus-per-task",
    "nodelist",
    "exclude",
)
_OF_THE_STEP = (
    "input", "output", "error", "open-mode", "chdir", "export", "label", "unbuffered", "pty", "mpi",
    "kill-on-bad-exit", "overlap", "overcommit", "relative", "exact", "quiet", "verbose",
    "cpu-bind", "cpu_bind", "preserve-env", "distribution", "jobid",
)  # fmt: skip
# A step has these of its job, so it cannot get more and is not held to less.
_OF_THE_JOB = (
    "exclusive", "job-name", "mem", "mem-per-cpu", "gres", "gpus", "gpus-per-node", "gpus-per-task",
    "partition", "account", "comment", "wckey",
)  # fmt: skip
_FOR_SPEED = ("hint", "mem-bind", "gpu-bind", "threads-per-core", "cpu-freq")
_HEAD_BYTES = 1 << 20  # of a program, in which it names its libraries


def main(words: list[str]) -> int:
    options, command = job_options(words, SRUN, SRUN_LETTERS), words
    if not command:
        raise InvalidInput("No command given to execute.")
    own, named = allocation.of_this_process(), dict(options).get("jobid")
    if named and not (own and named == os.environ.get("SLURM_JOB_ID")):
        own = _allocation_of(named)
    if own is None:
        from maxrm.cli.slurm.salloc import run_in_new_job

        again = [
            f"--{n}={v}" if v else f"--{n}" for n, v in options if n in (*_SHAPE, *_OF_THE_STEP)
        ]
        step = [sys.executable, "-EP", "-m", "maxrm.cli.slurm", "srun", *again, "--", *command]
        of_job = [option for option in options if option[0] not in _OF_THE_STEP]
        return run_in_new_job(of_job, step, os.path.basename(command[0]), tells=False)
    return _run_step(own, dict(options), command)


def _allocation_of(id: str) -> Allocation:
    from maxrm.cli.slurm import jobs

    with Client() as client:
        job = jobs.require(client, [id])[0].info
    if not job.host or job.ended:
        raise Refused(f"job {id} is not running")
    return allocation.of_job(job, None)


def _run_step(own: Allocation, given: Options, command: list[str]) -> int:
    _refuse_others(given)
    if "chdir" in given:
        os.chdir(given["chdir"])
    per_task = parse_count(
        given.get("cpus-per-task") or os.environ.get("SLURM_CPUS_PER_TASK") or "1"
    )
    shares = "overlap" in given or "overcommit" in given
    lay_out = partial(_lay_out, given, 0 if "overcommit" in given else per_task)
    number, layout = allocation.await_room(own, lay_out, 0 if shares else per_task)
    environment = _environment(given) | _step_variables(number, layout, per_task)
    if len(layout) > 1 and _needs_mpirun(given, command[0]):
        return _through_mpirun(own, layout, command, environment)
    ranks = [_rank(own, given, layout, rank, number) for rank in range(len(layout))]
    step = Step(
        own,
        command,
        environment,
        by_line="unbuffered" not in given and "pty" not in given,
        ends_on_failure=given.get("kill-on-bad-exit", "0") != "0",
        pty="pty" in given,
    )
    statuses = run_ranks(step, ranks)
    for rank, status in enumerate(statuses):
        if status:
            ending = f"task {rank}: Exited with exit code {status}"
            print(f"srun: error: {layout[rank]}: {ending}", file=sys.stderr)
    return max(statuses)


def _refuse_others(given: Options) -> None:
    for name, value in given.items():
        is_binding = name in ("cpu-bind", "cpu_bind") and not re.fullmatch("q.*|v.*|no.*", value)
        if is_binding or name in _FOR_SPEED:
            print(f"srun: warning: --{name} is ignored, as maxrm binds no task", file=sys.stderr)
        elif name == "distribution" and not value.startswith(("block", "cyclic", "*")):
            raise InvalidInput(f"maxrm cannot honour --distribution={value}, only block and cyclic")
        elif name not in (*_SHAPE, *_OF_THE_STEP, *_OF_THE_JOB):
            raise InvalidInput(f"maxrm cannot honour --{name} for a step")


def _lay_out(given: Options, per_task: int, free: dict[str, int]) -> Layout | None:
    """Spread the tasks evenly over the hosts that have most room."""
    hosts = list(free)[parse_count(given.get("relative", "0"), least=0) :]
    if "nodelist" in given:
        hosts = list(dict.fromkeys(parse_hosts(given["nodelist"])))
    excluded = parse_hosts(given["exclude"]) if given.get("exclude") else ()
    hosts = [host for host in hosts if host not in excluded]
    per_node = given.get("ntasks-per-node") or given.get("tasks-per-node")
    nodes = parse_least_nodes(given["nodes"]) if "nodes" in given else None
    if "ntasks" in given:
        tasks = parse_count(given["ntasks"])
    elif per_node:
        tasks = parse_count(per_node) * (nodes or len(hosts))
    else:
        tasks = parse_count(os.environ.get("SLURM_NTASKS") or str(nodes or len(hosts)))
        tasks = tasks * nodes // len(free) or nodes if nodes else tasks
    most = parse_count(per_node) if per_node else tasks
    room = {h: min(free.get(h, 0) // per_task, most) if per_task else most for h in hosts}
    wanted = min(nodes or len(hosts), tasks)
    roomiest = sorted(hosts, key=lambda host: -room[host])[:wanted]
    counts = {host: 0 for host in hosts if host in roomiest and room[host] > 0}
    if (nodes and len(counts) < wanted) or sum(room[host] for host in counts) < tasks:
        return None
    cyclic = []
    for _ in range(tasks):
        cyclic.append(min((h for h in counts if counts[h] < room[h]), key=counts.__getitem__))
        counts[cyclic[-1]] += 1
    is_cyclic = given.get("distribution", "").startswith("cyclic")
    return cyclic if is_cyclic else sorted(cyclic, key=hosts.index)


def _environment(given: Options) -> dict[str, str]:
    items = (given.get("export") or "ALL").split(",")
    own = {"PWD": os.getcwd()} if "chdir" in given else {}
    own |= dict(item.split("=", 1) for item in items if "=" in item)
    everything = "ALL" in map(str.upper, items)
    kept = (k for k in os.environ if everything or k in items or k.startswith(("SLURM", "MAXRM")))
    return {name: os.environ[name] for name in kept} | own


def _step_variables(number: int, layout: Layout, per_task: int) -> dict[str, str]:
    hosts = list(dict.fromkeys(layout))
    counts = slurm_counts(map(layout.count, hosts))
    values = {
        "STEP_ID": number, "STEPID": number, "NTASKS": len(layout), "NPROCS": len(layout),
        "STEP_NUM_TASKS": len(layout), "STEP_NUM_NODES": len(hosts), "NNODES": len(hosts),
        "STEP_NODELIST": ",".join(hosts), "STEP_TASKS_PER_NODE": counts, "TASKS_PER_NODE": counts,
        "CPUS_PER_TASK": per_task,
    }  # fmt: skip
    return {f"SLURM_{name}": str(value) for name, value in values.items()}


def _rank(own: Allocation, given: Options, layout: Layout, number: int, step: int) -> Rank:
    host = layout[number]
    node = list(dict.fromkeys(layout)).index(host)
    beside = [rank for rank, other in enumerate(layout) if other == host]
    ids: dict[str, object] = {"PROCID": number, "LOCALID": beside.index(number), "NODEID": node}
    ids |= {"GTIDS": ",".join(map(str, beside))}
    variables = {f"SLURM_{name}": str(value) for name, value in ids.items()}
    variables |= {"SLURMD_NODENAME": host} | rank_variables(own, layout, number)

    def stream(name: str, usual: int, flags: int) -> int:
        if (pattern := given.get(name, "all")) == "all":
            return usual
        if pattern == "none" or pattern.isdecimal():
            return usual if pattern == str(number) else os.open(os.devnull, os.O_RDWR)
        return os.open(_path(pattern, host, node, number, step), flags, 0o666)

    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    flags |= 0 if given.get("open-mode", "").lower().startswith("a") else os.O_TRUNC
    stdout = stream("output", 1, flags)
    stderr = stream("error", 2 if stdout == 1 else stdout, flags)
    label = f"{number:{len(str(len(layout) - 1))}}: " if "label" in given else ""
    return Rank(host, variables, stream("input", 0, os.O_RDONLY), stdout, stderr, label)


def _path(pattern: str, host: str, node: int, task: int, step: int) -> str:
    def of_job(name: str, default: str = "") -> str:
        return os.environ.get(f"SLURM_{name}", default)

    id = of_job("JOB_ID")
    numbers = {"j": id, "J": f"{id}.{step}", "s": step, "n": node, "t": task}
    numbers |= {"A": of_job("ARRAY_JOB_ID", id), "a": of_job("ARRAY_TASK_ID", "4294967294")}
    words = {"%": "%", "N": host, "u": of_job("JOB_USER"), "x": of_job("JOB_NAME")}
    return fill_slurm_pattern(pattern, numbers, words)


def _needs_mpirun(given: Options, program: str) -> bool:
    """This srun has no PMI, through which the ranks of an MPI program would find each other."""
    if "mpi" in given:
        return given["mpi"] != "none"
    if not (path := shutil.which(program)) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return (
            re.match(rb"\x7fELF.*?\0libmpi\w*\.so", file.read(_HEAD_BYTES), re.DOTALL) is not None
        )


def _through_mpirun(
    own: Allocation, layout: Layout, command: list[str], environment: dict[str, str]
) -> int:
    if own.here is None or not shutil.which("mpirun"):
        raise InvalidInput(
            "an MPI program is started through mpirun, so run this in a batch job that has one"
        )
    launch = ["mpirun", "-n", str(len(layout)), *command]
    return max(run_ranks(Step(own, launch, environment), [Rank(own.here)]))
