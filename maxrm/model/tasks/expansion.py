"""Fills a job's id, task and line into its arguments, paths and variables.

Each function raises TooLarge before it builds anything over the limit.
"""

import posixpath
import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from maxrm.model.jobs import job_id
from maxrm.model.platforms import DEV_NULL
from maxrm.model.spec import JobSpec
from maxrm.model.tasks import dialects, sweeps
from maxrm.model.tasks.substitution import check_size

_LARGE_NUMBER = 10**12  # stands for a job's number until the pool has given one


class TaskIdentity(Struct, frozen=True):
    """Which job, or which task of an array, is meant."""

    number: int
    task: int | None
    line: str | None
    user: str


class StreamPaths(Struct, frozen=True):
    """Absolute paths of a job's streams; None where there is no file."""

    input: str | None
    output: str | None
    error: str | None


def command_of(spec: JobSpec, who: TaskIdentity) -> tuple[str, ...]:
    return _expand(_task_spec(spec, who).command, spec, who, "command")


def folder_of(spec: JobSpec, who: TaskIdentity) -> str:
    """The job's folder. Only the tasks of an HTCondor file can each have their own."""
    if spec.dialect != "condor":
        return spec.folder or "/"
    return _expand([_task_spec(spec, who).folder or "/"], spec, who, "folder")[0]


def staging_of(spec: JobSpec, who: TaskIdentity) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """What is staged in and what is staged out, relative to `folder_of`."""
    own = _task_spec(spec, who)
    return _expand(own.stage_in, spec, who, "stage_in"), _expand(
        own.stage_out, spec, who, "stage_out"
    )


def renames_of(spec: JobSpec, who: TaskIdentity) -> dict[str, str]:
    if not (spec.renames or (spec.dialect == "condor" and '"renames"' in (who.line or ""))):
        return {}
    given = _task_spec(spec, who).renames
    names, places = (_expand(list(part), spec, who, "renames") for part in (given, given.values()))
    return dict(zip(names, places, strict=True))


def paths_of(spec: JobSpec, who: TaskIdentity) -> StreamPaths:
    own, folder = _task_spec(spec, who), folder_of(spec, who)
    output, error = own.output, own.error
    if spec.dialect == "slurm":
        output = output or ("slurm-%j.out" if who.task is None else "slurm-%A_%a.out")
        error = error or output
    output, error = _path(output, folder, spec, who), _path(error, folder, spec, who)
    if not spec.interactive:
        stem = default_log(folder, job_id(who.number, who.task), suffix="")
        output, error = output or stem + "out", error or stem + "err"
    return StreamPaths(_path(own.input, folder, spec, who), output, error)


def _path(path: str | None, folder: str, spec: JobSpec, who: TaskIdentity) -> str | None:
    if path is None:
        return None
    if spec.dialect == "slurm":
        path = dialects.slurm_path(path, spec, who.number, who.task, who.user)
    elif spec.dialect == "pbs":
        path = dialects.pbs_path(path, spec, who.number, who.task, who.user)
    return posixpath.join(folder, *_expand([path], spec, who, "output"))


def default_log(folder: str, id: str, suffix: str = "out") -> str:
    return posixpath.join(folder, f"maxrm-{id}.{suffix}")


def shared_logs(spec: JobSpec, who: TaskIdentity) -> tuple[str, ...]:
    """Those of a task's logs whose names do not depend on the task."""
    named = {spec.output, spec.error} - {None, DEV_NULL}
    if who.task is None or not named:
        return ()
    own = paths_of(spec, who)
    logs = {own.output, own.error}
    if spec.dialect == "condor":  # a task's line has the fields in which the tasks differ
        varying = dialects.condor_task(who.line) if who.line else {}
        names = {"output": spec.output, "error": spec.error}
        logs = {
            getattr(own, field)
            for field, name in names.items()
            if name and field not in varying and (posixpath.isabs(name) or "folder" not in varying)
        }
    else:
        other = paths_of(
            spec, replace(who, task=who.task + 1, line=sweeps.another_line(spec, who.line))
        )
        logs &= {other.output, other.error}
    return tuple(sorted(path for path in logs if path and path != DEV_NULL))


# Open MPI 4 and 5 would bind the ranks of every job to the host's first cores.
UNBOUND_RANKS = {
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}
_THREAD_COUNTS = ("OMP", "OPENBLAS", "MKL", "NUMEXPR", "NUMBA", "JULIA", "RAYON")


def default_variables(spec: JobSpec) -> dict[str, str]:
    """Variables that apply unless the job's environment sets them."""
    threads = dialects.cpus_per_task(spec) if spec.dialect == "slurm" else spec.cpus
    return {f"{library}_NUM_THREADS": str(threads) for library in _THREAD_COUNTS}


def given_variables(spec: JobSpec, who: TaskIdentity) -> dict[str, str]:
    """The variables that the submitter set for this task."""
    if spec.dialect != "condor":
        return spec.env
    given = _task_spec(spec, who).env
    return dict(zip(given, _expand(list(given.values()), spec, who, "env"), strict=True))


def variables_of(
    spec: JobSpec, who: TaskIdentity, host: str, restarts: int = 0, hosts: Sequence[str] = ()
) -> dict[str, str]:
    """Variables that are set on top of the job's environment on `host`, which is one of `hosts`."""
    hosts = hosts or [host]
    own = {
        "MAXRM_JOB_ID": job_id(who.number, who.task),
        "MAXRM_CPUS": str(spec.cpus),
        "MAXRM_HOST": host,
    }
    if spec.nodes:
        own["MAXRM_HOSTS"] = ",".join(hosts)
    if who.task is not None:
        own["MAXRM_TASK_ID"] = str(who.task)
    for name, value in sweeps.values_of(spec, who.line).items():
        own[sweeps.variable_of(name)] = value
    if spec.dialect == "slurm":
        own |= dialects.slurm_variables(spec, who.number, who.task, who.user, hosts, restarts)
        own |= {"SLURMD_NODENAME": host, "SLURM_NODEID": str(hosts.index(host))}
    elif spec.dialect == "pbs":
        own |= dialects.pbs_variables(spec, who.number, who.task)
    return {"PWD": folder_of(spec, who), **given_variables(spec, who), **own}


# Even if half of so much text were placeholders and half the line, a task would be under the limit.
_SURELY_SMALL = 2_000


def check_task(spec: JobSpec, who: TaskIdentity) -> int:
    """The characters in all of a task's text. Raises TooLarge if they are over the limit.

    Most jobs are so far below it that an estimate will do, which keeps their start quick.
    """
    if spec.dialect is None:
        paths_given = (spec.folder, spec.input, spec.output, spec.error, who.line)
        given = (*spec.command, *spec.env, *spec.env.values(), *spec.stage_in, *spec.stage_out)
        size = sum(map(len, given)) + len(given) + sum(len(path or "") for path in paths_given)
        if size <= _SURELY_SMALL:
            return size
    paths, (inward, outward) = paths_of(spec, who), staging_of(spec, who)
    texts = {
        "command": command_of(spec, who),
        "output": [path or "" for path in (paths.input, paths.output, paths.error)],
        "stage_in": inward,
        "stage_out": outward,
        "env": [text for pair in variables_of(spec, who, "").items() for text in pair],
    }
    sizes = {field: sum(map(len, some)) + len(some) for field, some in texts.items()}
    check_size(sum(sizes.values()), max(sizes, key=sizes.__getitem__))
    return sum(sizes.values())


def check_largest_task(spec: JobSpec, tasks: Sequence[int], lines: Sequence[str]) -> None:
    """Raise TooLarge if the job's highest task would be over the limit with its longest line."""
    task = max(tasks, default=len(lines) or None)
    line = max(lines, key=len, default=None)
    check_task(spec, TaskIdentity(_LARGE_NUMBER, task, line, "u" * 32))


def _expand(texts: Sequence[str], spec: JobSpec, who: TaskIdentity, field: str) -> tuple[str, ...]:
    """The texts with their placeholders filled in. The size is worked out first."""
    if not texts:
        return ()
    whole = "\0".join(texts)
    if spec.dialect == "condor":
        values = {dialects.CONDOR_CLUSTER: str(who.number)}
    elif who.task is None or "{" not in whole:
        values = {}
    else:
        named = {"task": str(who.task)} | sweeps.values_of(spec, who.line)
        values = {f"{{{name}}}": value for name, value in named.items()}
    size, used = len(whole), []
    for name, value in values.items():
        if count := whole.count(name):
            size += count * (len(value) - len(name))
            used.append(name)
    check_size(size, field)
    if not used:
        return tuple(texts)
    if len(used) == 1:
        return tuple(text.replace(used[0], values[used[0]]) for text in texts)
    # All go in at once, so that nothing in a value is taken for a placeholder.
    placeholder = re.compile("|".join(map(re.escape, used)))
    return tuple(placeholder.sub(lambda found: values[found[0]], text) for text in texts)


def _task_spec(spec: JobSpec, who: TaskIdentity) -> JobSpec:
    """The spec with this task's own fields, which an HTCondor array keeps as JSON in its lines."""
    if spec.dialect != "condor" or not who.line:
        return spec
    fields: dict[str, Any] = dialects.condor_task(who.line)
    return replace(spec, **fields)
