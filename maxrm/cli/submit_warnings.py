"""Warnings about a submitted command that is allowed, but is most often a mistake."""

import os
import re
from collections.abc import Iterator

from maxrm.model.platforms import is_linux
from maxrm.model.spec import JobSpec
from maxrm.model.tasks.sweeps import variable_of

_OWN_STREAM = r"/dev/(stdin|stdout|stderr|tty|fd/\d+)|/proc/self/fd/\d+"


def likely_mistakes(spec: JobSpec) -> Iterator[str]:
    if problem := _missing_program(spec):
        yield problem
    for flag, path in (("input", spec.input), ("output", spec.output), ("error", spec.error)):
        if path and re.fullmatch(_OWN_STREAM, path):
            yield f"--{flag} {path} does not lead here from a batch job; name a file, or use run"
    if len(spec.tasks or spec.lines) > 1:
        yield from _array_mistakes(spec)


def _missing_program(spec: JobSpec) -> str | None:
    """Another host may have the program, so this is only a warning."""
    if not is_linux():  # this machine's programs say nothing of the hosts'
        return None
    program = spec.command[0]
    if spec.cluster or spec.host or spec.stage_in or spec.after or "{" in program:
        return None

    def is_in(folder: str) -> bool:
        return os.path.exists(os.path.join(spec.folder or "", folder, program))

    if any(map(is_in, [""] if "/" in program else os.get_exec_path({**os.environ, **spec.env}))):
        return None
    if is_in(""):
        remedy = f"for the file in this folder, write ./{program}"
    elif " " in program:
        remedy = "for a line of shell, use --shell"
    else:
        remedy = "the job needs a host that has it"
    return f"there is no program {program!r} on this machine; {remedy}"


def _array_mistakes(spec: JobSpec) -> Iterator[str]:
    names = spec.parameters or (("line",) if spec.lines else ())
    if "line" not in names and any("{line}" in word for word in spec.command):
        yield "{line} is filled in only with --each-line; --array fills in {task}"
    if any(f"{{{name}}}" in value for name in ("task", *names) for value in spec.env.values()):
        variables = ", ".join(map(variable_of, names or ["line"]))
        yield f"nothing is filled in within --env; a task has MAXRM_TASK_ID and {variables}"
    text = " ".join((*spec.command, *spec.stage_in, spec.input or ""))
    used = {name for name in spec.parameters if f"{{{name}}}" in text or variable_of(name) in text}
    if "file" in spec.parameters and used & {"file", "stem"}:
        used |= {"file", "stem"}
    for name in (name for name in spec.parameters if name not in used and name != "stem"):
        yield f"the command has no {{{name}}}, so the program must read {variable_of(name)}"
