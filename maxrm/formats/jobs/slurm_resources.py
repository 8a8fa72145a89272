"""Turns Slurm's nodes, tasks and amounts per task into hosts, and the resources of each."""

from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace

from maxrm.formats.jobs import slurm_values as values
from maxrm.formats.jobs.reading import ParsedFile
from maxrm.model.errors import InvalidInput
from maxrm.model.spec import JobSpec
from maxrm.model.tasks.dialects import cpus_per_task

T = TypeVar("T")

TO_A_CLUSTER = "send the script to a cluster with --cluster NAME"
_GPU_OPTIONS = ("gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task")
MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")
RESOURCE_OPTIONS = (
    "nodes", "ntasks", "ntasks-per-node", "ntasks-per-gpu", "cpus-per-task", "cpus-per-gpu",
    "mincpus", "gres", *_GPU_OPTIONS, *MEMORY_OPTIONS,
)  # fmt: skip


class _SlurmResources:
    """The last value of each option, with its line."""

    def __init__(self, parsed: ParsedFile, given: dict[str, tuple[int, str]]) -> None:
        self.parsed = parsed
        self.given = given

    def get(self, name: str, parse: Callable[[str], T]) -> T | None:
        if name not in self.given:
            return None
        line, value = self.given[name]
        with self.parsed.at(line):
            return parse(value)

    def count(self, name: str) -> int | None:
        return self.get(name, values.parse_count)

    def last_line(self, *names: str) -> int:
        return max((self.given[name][0] for name in names if name in self.given), default=1)


def read_resources(parsed: ParsedFile, given: dict[str, tuple[int, str]]) -> None:
    """Set the job's number of hosts, and its resources on each."""
    options = _SlurmResources(parsed, given)
    least_nodes = options.get("nodes", values.parse_least_nodes)
    tasks, per_node = options.count("ntasks"), options.count("ntasks-per-node")
    listed = len(parsed.fields.get("alternatives", ()))  # by --nodelist
    nodes = max(least_nodes or 1, listed, _divided(tasks, per_node) if tasks and per_node else 1)
    with parsed.at(options.last_line("nodes", "ntasks")):
        if nodes > max(listed, 1) and (listed or "host" in parsed.fields):
            raise InvalidInput(f"--nodelist must name all {nodes} of the job's hosts, or none")
        if tasks and tasks < nodes:
            parsed.warn(f"{tasks} tasks cannot use {nodes} hosts, so the job gets {tasks}")
            nodes = tasks
    each = _divided(tasks, nodes) if tasks else per_node  # the tasks on one host
    gpus = _gpus(options, each or 1, nodes)
    if per_gpu := options.count("ntasks-per-gpu"):
        gpus = gpus or _divided(each or 1, per_gpu)
        each = each or gpus * per_gpu
    cpus = max(
        (each or 1) * (options.count("cpus-per-task") or 1),
        gpus * (options.count("cpus-per-gpu") or 0),
        options.count("mincpus") or 0,
    )
    tasks = tasks or (each or 1) * nodes
    with parsed.at(options.last_line(*RESOURCE_OPTIONS)):
        parsed.set(cpus=cpus, gpus=gpus, **{"nodes": nodes} if nodes > 1 else {})
        if tasks > 1 and not (least_nodes or per_node or gpus or listed or "host" in parsed.fields):
            parsed.wish("hosts", ())
    _set_memory(options, {"mem": 1, "mem-per-cpu": cpus, "mem-per-gpu": gpus})
    parsed.set(env={"SLURM_NTASKS": str(tasks), "SLURM_NPROCS": str(tasks)})
    if per_node:
        parsed.set(env={"SLURM_NTASKS_PER_NODE": str(each)})


def spread(spec: JobSpec, most_cpus: int) -> JobSpec:
    """The job on as few hosts as its tasks need, if no host has more than `most_cpus`."""
    tasks, per_task = int(spec.env.get("SLURM_NTASKS", 1)), cpus_per_task(spec)
    if spec.nodes or spec.cpus <= most_cpus or per_task > most_cpus:
        return spec
    nodes = _divided(tasks, most_cpus // per_task)
    cpus, per_cpu = _divided(tasks, nodes) * per_task, spec.env.get("SLURM_MEM_PER_CPU")
    memory_mib = cpus * int(per_cpu) if per_cpu else spec.memory_mib
    return replace(spec, nodes=nodes, cpus=cpus, memory_mib=memory_mib)


def _divided(count: int, by: int) -> int:
    return -(-count // by)


def _gpus(options: _SlurmResources, tasks: int, nodes: int) -> int:
    def typed(text: str) -> int:
        count, kind = values.parse_gpus(text)
        if kind:
            options.parsed.wish("tag", [kind])
        return count

    def listed(text: str) -> int:
        return sum(map(typed, text.split(",")))

    def resources(text: str) -> int:
        count = 0
        for item in text.split(","):
            name, _, rest = item.removeprefix("gres:").removeprefix("gres/").partition(":")
            if name.lower() == "gpu":
                count += typed(rest)
            elif name.lower() != "none":
                options.parsed.ignore(f"--gres={item}", "a pool has no such resource")
        return count

    counts = {name: options.get(name, listed) or 0 for name in _GPU_OPTIONS}
    counts["gpus-per-task"] *= tasks
    counts["gpus"] = _divided(counts["gpus"], nodes)
    return max(options.get("gres", resources) or 0, *counts.values())


def _set_memory(options: _SlurmResources, factors: dict[str, int]) -> None:
    parsed = options.parsed
    names = [name for name in MEMORY_OPTIONS if name in options.given]
    if not names:
        return
    mib = options.get(names[0], values.parse_memory) or 0
    with parsed.at(options.last_line(*names)):
        if len(names) > 1:
            raise InvalidInput(f"--{names[0]} and --{names[1]} exclude each other; keep one")
        if not mib * factors[names[0]]:
            parsed.warn("this asks for no amount of memory, so none is set aside or limited")
            return
        parsed.set(memory_mib=mib * factors[names[0]])
    if names[0] != "mem":
        parsed.set(env={"SLURM_" + names[0].upper().replace("-", "_"): str(mib)})
