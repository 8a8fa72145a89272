"""Turns Slurm's nodes, tasks and amounts per task into the CPUs, memory and GPUs of one host."""

import re
from collections.abc import Callable
from typing import TypeVar

from maxrm.formats.jobs import slurm_values as values
from maxrm.formats.jobs.directives import split_words, take_options
from maxrm.formats.jobs.reading import ParsedFile
from maxrm.model.errors import InvalidInput
from maxrm.model.options.slurm_options import SRUN, SRUN_LETTERS

T = TypeVar("T")

TO_A_CLUSTER = "send the script to a cluster with --cluster NAME"
_GPU_OPTIONS = ("gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task")
_MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")
RESOURCE_OPTIONS = (
    "nodes", "ntasks", "ntasks-per-node", "ntasks-per-gpu", "cpus-per-task", "cpus-per-gpu",
    "mincpus", "gres", *_GPU_OPTIONS, *_MEMORY_OPTIONS,
)  # fmt: skip
_SRUN = re.compile(r"\s*(?:(?:time|exec|\w+=\S*)\s+)*srun\s+(.*)")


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


def read_resources(parsed: ParsedFile, given: dict[str, tuple[int, str]], lines: list[str]) -> None:
    """Set the job's resources, or refuse the line that needs several hosts or tasks."""
    options = _SlurmResources(parsed, given)
    options.get("nodes", _one_node)
    tasks, per_node = options.count("ntasks"), options.count("ntasks-per-node")
    if tasks and per_node and tasks > per_node:
        with parsed.at(options.last_line("ntasks", "ntasks-per-node")):
            _one_node(str(-(-tasks // per_node)))
    tasks = tasks or per_node
    gpus = _gpus(options, tasks or 1)
    if per_gpu := options.count("ntasks-per-gpu"):
        gpus = gpus or -(-(tasks or 1) // per_gpu)
        tasks = tasks or gpus * per_gpu
    cpus = max(
        (tasks or 1) * (options.count("cpus-per-task") or 1),
        gpus * (options.count("cpus-per-gpu") or 0),
        options.count("mincpus") or 0,
    )
    with parsed.at(options.last_line(*RESOURCE_OPTIONS)):
        parsed.set(cpus=cpus, gpus=gpus)
    _set_memory(options, {"mem": 1, "mem-per-cpu": cpus, "mem-per-gpu": gpus})
    names = ["NTASKS", "NPROCS", "TASKS_PER_NODE", *["NTASKS_PER_NODE"] * bool(per_node)]
    parsed.set(env={f"SLURM_{name}": str(tasks or 1) for name in names})
    for number, line in enumerate(lines, 1):
        if step := _SRUN.match(line):
            with parsed.at(number):
                _check_step(step[1], tasks or 1)


def _one_node(value: str) -> None:
    if (nodes := values.parse_least_nodes(value)) > 1:
        raise InvalidInput(
            f"the job needs {nodes} hosts at once, and a pool gives a job one; {TO_A_CLUSTER}"
        )


def _gpus(options: _SlurmResources, tasks: int) -> int:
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
    return max(options.get("gres", resources) or 0, *counts.values())


def _set_memory(options: _SlurmResources, factors: dict[str, int]) -> None:
    parsed = options.parsed
    names = [name for name in _MEMORY_OPTIONS if name in options.given]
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


def _check_step(text: str, tasks: int) -> None:
    """Refuse an `srun` line that needs several tasks or hosts.

    A line that depends on the shell's variables is checked only when the step starts.
    """
    try:
        words = split_words(text)
        options = dict(take_options(words, SRUN, SRUN_LETTERS))
    except InvalidInput:
        return
    if options.get("nodes", "").isdecimal():
        _one_node(options["nodes"])
    count = options.get("ntasks") or options.get("ntasks-per-node")
    if count is None and words and words[0] and not words[0].startswith("$"):
        count = str(tasks)
    if count and re.fullmatch("[0-9]{1,9}", count) and int(count) > 1:
        raise InvalidInput(
            f"this srun starts {count} tasks, and in a pool it can start one; "
            f"add -n 1, use mpirun, or {TO_A_CLUSTER}"
        )
