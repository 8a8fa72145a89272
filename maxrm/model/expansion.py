"""Fills a job's id, task and line into its arguments, paths and variables."""

import os
import re

from msgspec import Struct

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
    return tuple(fill(word, who) for word in spec.command)


def paths_of(spec: JobSpec, who: Identity) -> Paths:
    def place(path: str | None, suffix: str | None) -> str | None:
        if path is not None:
            return os.path.join(spec.folder or "/", fill(path, who))
        if suffix is None or spec.interactive:
            return None
        return os.path.join(spec.folder or "/", f"maxrm-{job_id(who.number, who.task)}.{suffix}")

    return Paths(place(spec.input, None), place(spec.output, "out"), place(spec.error, "err"))


_THREAD_COUNTS = ("OMP", "OPENBLAS", "MKL", "NUMEXPR", "NUMBA", "JULIA", "RAYON")


def default_variables(spec: JobSpec) -> dict[str, str]:
    """Variables that apply unless the job's environment sets them."""
    return {f"{library}_NUM_THREADS": str(spec.cpus) for library in _THREAD_COUNTS}


def variables_of(spec: JobSpec, who: Identity, host: str) -> dict[str, str]:
    """Variables that are set on top of the job's environment."""
    own = {
        "MAXRM_JOB_ID": job_id(who.number, who.task),
        "MAXRM_CPUS": str(spec.cpus),
        "MAXRM_HOST": host,
    }
    if who.task is not None:
        own["MAXRM_TASK_ID"] = str(who.task)
    return {"PWD": spec.folder or "/", **spec.env, **own}
