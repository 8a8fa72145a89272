"""Reads jobs from Slurm, PBS and #MAXRM scripts, and from HTCondor submit files."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from maxrm.client.api import Client
from maxrm.client.jobs.submission import absolute_job_path
from maxrm.formats.jobs.condor import submit_file
from maxrm.formats.jobs.reading import ParsedFile, Wish
from maxrm.formats.jobs.scripts import read_script
from maxrm.formats.jobs.slurm_resources import spread
from maxrm.formats.jobs.sweeps import resolve_tasks, sweep
from maxrm.formats.jobs.text import decode, read_start
from maxrm.model.errors import InvalidInput
from maxrm.model.platforms import is_unix
from maxrm.model.spec import MAX_LINES_BYTES, MAX_SCRIPT_BYTES, JobSpec
from maxrm.model.spec_checks import check_spec

__all__ = ["JobFile", "fit_to_pool", "read_job_file", "resolve_tasks", "sweep"]


class JobFile(NamedTuple):
    """The jobs of a file. Only an HTCondor file makes several."""

    specs: tuple[JobSpec, ...]
    warnings: tuple[str, ...] = ()  # each names its line
    wishes: tuple[Wish, ...] = ()  # partitions and features, for `fit_to_pool`


def read_job_file(
    path: str | os.PathLike[str], arguments: Sequence[str] = (), **fields: Any
) -> JobFile:
    """Recognise and read a job file, with no pool. `fields` of JobSpec override what it says.

    A compiled program becomes a job that runs it. Raises InvalidInput, naming the line.
    """
    path = os.fspath(path)
    if path != "-" and not os.path.lexists(path):
        raise InvalidInput(f"there is no file or program {path!r}", "command")
    name = "stdin" if path == "-" else path
    data = read_start(path, MAX_LINES_BYTES)
    text = decode(data, name)
    if "\0" in text and not text.startswith("#!"):
        if not os.access(path, os.X_OK):
            raise InvalidInput(f"{name} is neither a job file nor a program", "command")
        return JobFile((JobSpec(command=(os.path.abspath(path), *arguments), **fields),))
    parsed = ParsedFile(name)
    # No host has the current folder of a Windows machine, so the job's folder stands in for it.
    folder = absolute_job_path("") if is_unix() else str(fields.get("folder") or ".")
    if len(data) <= MAX_LINES_BYTES and submit_file.is_submit_file(name, text):
        specs = submit_file.read_submit_file(parsed, text, tuple(arguments), fields, folder)
    elif len(data) > MAX_SCRIPT_BYTES:
        raise InvalidInput(
            f"{name} is over the limit of {MAX_SCRIPT_BYTES >> 10} KiB for a script that is "
            "copied; to run it where it lies, put -- before it",
            "script",
        )
    else:
        specs = [read_script(parsed, text, arguments, fields, folder)]
    for spec in specs:
        check_spec(spec)
    wishes = (wish for wish in parsed.wishes if wish.kind != "queue" or not specs[0].queue)
    return JobFile(tuple(specs), parsed.warnings, tuple(wishes))


def read_sbatch(
    name: str, script: bytes, arguments: Sequence[str], options: list[tuple[str, str]]
) -> JobFile:
    """Read a script as sbatch does, with its options. What cannot be honoured is refused."""
    if len(script) > MAX_SCRIPT_BYTES:
        raise InvalidInput(f"{name} is over the limit of {MAX_SCRIPT_BYTES >> 10} KiB", "script")
    if not (text := decode(script, name)).startswith("#!"):
        raise InvalidInput(
            "This does not look like a batch script. It must start with #!", "script"
        )
    parsed = ParsedFile(name)
    check_spec(spec := read_script(parsed, text, arguments, {}, absolute_job_path(""), options))
    return JobFile((spec,), parsed.warnings, tuple(parsed.wishes))


def fit_to_pool(file: JobFile, client: Client) -> tuple[list[JobSpec], list[str]]:
    """Apply the partitions and features that the pool has, with a warning for each other one."""
    specs, warnings = list(file.specs), []
    available: dict[str, dict[str, str]] = {}
    for wish in file.wishes:
        if wish.kind == "hosts":
            if most_cpus := max((host.cpus or 0 for host in client.hosts()), default=0):
                specs = [spread(spec, most_cpus) for spec in specs]
            continue
        if wish.kind not in available:
            available[wish.kind] = {name.lower(): name for name in _names_in_pool(client, wish)}
        found = next(filter(None, (available[wish.kind].get(n.lower()) for n in wish.names)), None)
        if found is None:
            warnings.append(wish.warning())
            lacking = wish.names if wish.kind == "resource" else ()
            specs = [_without_resources(spec, lacking) for spec in specs]
        elif wish.kind == "queue":
            specs = [replace(spec, queue=found) for spec in specs]
        elif wish.kind == "tag":
            specs = [replace(spec, tags=(*spec.tags, found)) for spec in specs]
    return specs, warnings


def _without_resources(spec: JobSpec, names: Sequence[str]) -> JobSpec:
    return replace(spec, uses={name: n for name, n in spec.uses.items() if name not in names})


def _names_in_pool(client: Client, wish: Wish) -> Sequence[str]:
    if wish.kind == "resource":
        return list(client.status().resources)
    if wish.kind == "queue":
        return client.status().queues
    return [tag for host in client.hosts() for tag in host.tags]
