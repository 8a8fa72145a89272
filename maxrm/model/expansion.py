"""Fills a job's id, task and line into its arguments, paths and variables."""

import os
import re
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from maxrm.model import dialects
from maxrm.model.jobs import job_id
from maxrm.model.spec import JobSpec


class Identity(Struct, frozen=True):
    """Which job, or which task of an array, is meant."""

    number: int
    task: int | None
    line: str | None
    user: str


class Paths(Struct, frozen=True):
    """Absolute paths of a job's streams; None where there is no file."""

    input: str | None
    output: str | None
    error: str | None


def fill(text: str, who: Identity) -> str:
    """Replace `{task}` and `{line}`, in arrays only, and never inside a replacement."""
    if who.task is None or "{" not in text:
        return text
    values = {"{task}": str(who.task), "{line}": "{line}" if who.line is None else who.line}
    return re.sub(r"\{task\}|\{line\}", lambda match: values[match[0]], text)


def command_of(spec: JobSpec, who: Identity) -> tuple[str, ...]:
    return tuple(_text(word, spec, who) for word in _own(spec, who).command)


def folder_of(spec: JobSpec, who: Identity) -> str:
    """The job's folder. Only the tasks of an HTCondor file can each have their own."""
    if spec.dialect != "condor":
        return spec.folder or "/"
    return _text(_own(spec, who).folder or "/", spec, who)


def staging_of(spec: JobSpec, who: Identity) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """What is staged in and what is staged out, relative to `folder_of`."""
    own = _own(spec, who)
    inward, outward = (
        tuple(_text(path, spec, who) for path in paths) for paths in (own.stage_in, own.stage_out)
    )
    return inward, outward


def paths_of(spec: JobSpec, who: Identity) -> Paths:
    own, folder = _own(spec, who), folder_of(spec, who)

    def place(path: str | None, suffix: str | None = None) -> str | None:
        if path is None:
            if suffix is None or spec.interactive:
                return None
            return os.path.join(folder, f"maxrm-{job_id(who.number, who.task)}.{suffix}")
        if spec.dialect == "slurm":
            path = dialects.slurm_path(path, spec, who.number, who.task, who.user)
        elif spec.dialect == "pbs":
            path = dialects.pbs_path(path, spec, who.number, who.task, who.user)
        return os.path.join(folder, _text(path, spec, who))

    if spec.dialect == "slurm":
        output = own.output or ("slurm-%j.out" if who.task is None else "slurm-%A_%a.out")
        return Paths(place(own.input), place(output), place(own.error or output))
    return Paths(place(own.input), place(own.output, "out"), place(own.error, "err"))


def shared_logs(spec: JobSpec, who: Identity) -> tuple[str, ...]:
    """Those of a task's logs whose names do not depend on the task."""
    named = {spec.output, spec.error} - {None, os.devnull}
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
            if name and field not in varying and (os.path.isabs(name) or "folder" not in varying)
        }
    else:
        other = paths_of(spec, replace(who, task=who.task + 1, line=f"{who.line}."))
        logs &= {other.output, other.error}
    return tuple(sorted(path for path in logs if path and path != os.devnull))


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


def given_variables(spec: JobSpec, who: Identity) -> dict[str, str]:
    """The variables that the submitter set for this task."""
    if spec.dialect != "condor":
        return spec.env
    return {key: _text(value, spec, who) for key, value in _own(spec, who).env.items()}


def variables_of(spec: JobSpec, who: Identity, host: str, restarts: int = 0) -> dict[str, str]:
    """Variables that are set on top of the job's environment."""
    own = {
        "MAXRM_JOB_ID": job_id(who.number, who.task),
        "MAXRM_CPUS": str(spec.cpus),
        "MAXRM_HOST": host,
    }
    if who.task is not None:
        own["MAXRM_TASK_ID"] = str(who.task)
    if who.line is not None and spec.dialect != "condor":
        own["MAXRM_LINE"] = who.line
    if spec.dialect == "slurm":
        own |= dialects.slurm_variables(spec, who.number, who.task, who.user, host, restarts)
    elif spec.dialect == "pbs":
        own |= dialects.pbs_variables(spec, who.number, who.task)
    return {"PWD": folder_of(spec, who), **given_variables(spec, who), **own}


def _text(text: str, spec: JobSpec, who: Identity) -> str:
    if spec.dialect == "condor":
        return text.replace(dialects.CONDOR_CLUSTER, str(who.number))
    return fill(text, who)


def _own(spec: JobSpec, who: Identity) -> JobSpec:
    """The spec with this task's own fields, which an HTCondor array keeps as JSON in its lines."""
    if spec.dialect != "condor" or not who.line:
        return spec
    fields: dict[str, Any] = dialects.condor_task(who.line)
    return replace(spec, **fields)
