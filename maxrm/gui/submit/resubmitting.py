"""Fills a draft in from a job that was submitted earlier. This module needs no Qt."""

import json
import os
import shlex
from collections.abc import Collection

from msgspec.structs import replace

from maxrm.client import Client, JobSpec, Refused
from maxrm.gui.submit.draft import FIELD_NAMES, Draft
from maxrm.model.options.flag_values import format_array
from maxrm.model.options.flags import FLAGS, SHELL

# These belong to one submission, or are put in the draft in another way.
_LEFT_OUT = (
    "after", "after-any", "after-failure", "at", "deadline", "hold", "reservation", "array", "arch",
    "os",
)  # fmt: skip


def draft_from_job(id: str, tasks: Collection[int], client: Client) -> Draft:
    """Of an array, the draft has only `tasks`, if any are given."""
    spec = client.spec(id)
    if spec.dialect == "condor":
        raise Refused(f"job {id} is from an HTCondor file; edit that file, and open it here")
    if wanted := set(tasks):
        pairs = zip(spec.tasks, spec.lines, strict=False)
        lines = tuple(line for task, line in pairs if task in wanted)
        spec = replace(spec, lines=lines, tasks=tuple(t for t in spec.tasks if t in wanted))
    draft = _of_script(spec) if spec.script is not None else _of_command(spec)
    if spec.lines:
        kept = {"tasks": spec.tasks, "lines": spec.lines, "parameters": spec.parameters}
        draft["earlier_tasks"] = json.dumps(kept)
    elif spec.tasks:
        draft["array"] = format_array(spec.tasks)
    return draft | {"chdir": spec.folder or ""}


def _of_script(spec: JobSpec) -> Draft:
    """The script is read again, with its directives, since its user may have mended it."""
    path = spec.script_path or os.path.join(spec.folder or "", spec.command[0])
    if not os.path.isfile(path):
        raise Refused(f"its script is not at {path}; use 'Open a script' under Submit")
    return {"command": shlex.join([path, *spec.command[1:]]), "job_file": path}


def _of_command(spec: JobSpec) -> Draft:
    is_line = spec.command[:-1] == tuple(SHELL)
    draft = {"command": spec.command[-1] if is_line else shlex.join(spec.command)}
    plain, more = JobSpec(command=()), []
    for flag in FLAGS:
        value = getattr(spec, flag.field, None)
        if flag.name not in _LEFT_OUT and value != getattr(plain, flag.field, None):
            words = flag.words(value)
            if flag.name in FIELD_NAMES:
                draft[flag.name] = words[1]
            else:
                more += words
    return draft | {"more": shlex.join(more)}
