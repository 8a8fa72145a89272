"""The variables and file names that scripts written for Slurm, PBS or HTCondor expect."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

from maxrm.model.errors import InvalidInput
from maxrm.model.spec import JobSpec
from maxrm.model.tasks.substitution import substitute

# Stands for the job's number in the texts of an HTCondor job, until the pool has given one.
CONDOR_CLUSTER = "$(Cluster)"
# The fields in which the tasks of one HTCondor array may differ.
CONDOR_TASK_FIELDS = {
    "command": list, "folder": str, "input": str, "output": str, "error": str, "env": dict,
    "stage_in": list, "stage_out": list, "renames": dict,
}  # fmt: skip
_NO_SLURM_TASK = 4294967294


def condor_task(line: str) -> dict[str, Any]:
    """The fields in one line of an HTCondor array. Raises InvalidInput if it is anything else."""
    import json

    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict) or not all(_fits(*field) for field in fields.items()):
        raise InvalidInput("the lines of an HTCondor job come only from its submit file", "lines")
    return {key: tuple(item) if isinstance(item, list) else item for key, item in fields.items()}


def _fits(field: str, value: Any) -> bool:
    if value is None:
        return field in ("input", "output", "error")
    if type(value) is not CONDOR_TASK_FIELDS.get(field) or (field == "command" and not value):
        return False
    texts = [value] if isinstance(value, str) else list(value)
    texts += value.values() if isinstance(value, dict) else []
    return all(isinstance(text, str) and "\0" not in text for text in texts)


def slurm_id(number: int, task: int | None) -> str:
    """Slurm gives each task a job id of its own, and scripts compute with it."""
    return str(number) if task is None else f"{number}{task:06d}"


def slurm_path(pattern: str, spec: JobSpec, number: int, task: int | None, user: str) -> str:
    index = _NO_SLURM_TASK if task is None else task
    own = slurm_id(number, task)
    numbers = {"A": number, "a": index, "b": index % 10, "j": own, "J": own, "n": 0, "t": 0}
    words = {"%": "%", "s": "batch", "u": user, "x": spec.name or "", "N": "pool"}
    return fill_slurm_pattern(pattern, numbers, words)


def fill_slurm_pattern(
    pattern: str, numbers: Mapping[str, object], words: Mapping[str, str]
) -> str:
    """A filename pattern of sbatch(1) or srun(1), filled in. A backslash turns the pattern off."""
    if "\\" in pattern:
        return pattern.replace("\\", "")

    def value(match: re.Match[str]) -> str:
        if match[2] in numbers:
            return str(numbers[match[2]]).zfill(min(int(match[1] or 0), 10))
        return words.get(match[2], match[0])

    return substitute(r"%([0-9]{0,9})(.)", value, pattern)


def tasks_by_host(spec: JobSpec) -> list[int]:
    """How many of a Slurm job's tasks each of its hosts has. The first hosts have any excess."""
    given = spec.env.get("SLURM_NTASKS", "")
    tasks = int(given) if re.fullmatch("[1-9][0-9]{0,8}", given) else 1
    each, excess = divmod(max(tasks, spec.host_count), spec.host_count)
    return [each + (index < excess) for index in range(spec.host_count)]


def cpus_per_task(spec: JobSpec) -> int:
    return max(spec.cpus // tasks_by_host(spec)[0], 1)


def slurm_counts(counts: Iterable[int]) -> str:
    """A count for each host, as Slurm writes them: 4, 4 and 3 are `4(x2),3`."""
    runs = ((count, len(list(same))) for count, same in groupby(counts))
    return ",".join(f"{count}(x{hosts})" if hosts > 1 else str(count) for count, hosts in runs)


def slurm_variables(
    spec: JobSpec, number: int, task: int | None, user: str, hosts: Sequence[str], restarts: int
) -> dict[str, str]:
    """Those of sbatch(1)'s output variables that are not known at submission."""
    own, listed, nodes = slurm_id(number, task), ",".join(hosts), spec.host_count
    values = {
        "JOB_ID": own, "JOBID": own, "JOB_NAME": spec.name, "JOB_USER": user,
        "JOB_NODELIST": listed, "NODELIST": listed, "JOB_NUM_NODES": nodes, "NNODES": nodes,
        "TASKS_PER_NODE": slurm_counts(tasks_by_host(spec)),
        "NODEID": 0, "PROCID": 0, "LOCALID": 0, "GTIDS": 0, "CLUSTER_NAME": "maxrm",
        "CPUS_ON_NODE": spec.cpus, "JOB_CPUS_PER_NODE": slurm_counts([spec.cpus] * nodes),
        "CPUS_PER_TASK": cpus_per_task(spec), "MEM_PER_NODE": spec.memory_mib,
        "GPUS_ON_NODE": spec.gpus or None, "GPUS": spec.gpus * nodes or None,
        "JOB_PARTITION": spec.queue or "default", "JOB_ACCOUNT": spec.account,
        "JOB_RESERVATION": spec.reservation, "RESTART_COUNT": restarts or None,
        "ARRAY_JOB_ID": None if task is None else number, "ARRAY_TASK_ID": task,
    }  # fmt: skip
    return {f"SLURM_{key}": str(value) for key, value in values.items() if value is not None}


def pbs_path(pattern: str, spec: JobSpec, number: int, task: int | None, user: str) -> str:
    """A path with `$PBS_JOBID` and the like (Torque), or `^array_index^` (PBS Pro), filled in.

    `^job_number^` is ours, for the default names.
    """
    values = {"USER": user, **spec.env, **pbs_variables(spec, number, task)}
    values |= {"job_number": str(number), "array_index": "" if task is None else str(task)}
    return substitute(
        r"\$(\w+)|\$\{(\w+)\}|\^(job_number|array_index)\^",
        lambda match: values.get(match[1] or match[2] or match[3], match[0]),
        pattern,
    )


def pbs_variables(spec: JobSpec, number: int, task: int | None) -> dict[str, str]:
    """Those variables of Torque and of PBS Pro that are not known at submission."""
    queue = spec.queue or "default"
    values = {
        "JOBID": number if task is None else f"{number}[{task}]", "JOBNAME": spec.name,
        "ENVIRONMENT": "PBS_BATCH", "QUEUE": queue, "O_QUEUE": queue,
        "NUM_NODES": spec.host_count, "NUM_PPN": spec.cpus, "NP": spec.total_cpus,
        "NODENUM": 0, "TASKNUM": 1,
        "WALLTIME": spec.time_limit_s and round(spec.time_limit_s),
        "ARRAYID": task, "ARRAY_INDEX": task, "ARRAY_ID": None if task is None else f"{number}[]",
    }  # fmt: skip
    named = {f"PBS_{key}": str(value) for key, value in values.items() if value is not None}
    return {**named, "NCPUS": str(spec.cpus)}
