"""Arrays whose tasks have named values, as --grid and --each-file make them.

The spec's `parameters` are the names. Each task's line holds its values, as a JSON list.
"""

import json
import math
import re
from collections.abc import Sequence
from itertools import product

from maxrm.model.errors import InvalidInput
from maxrm.model.spec import MAX_TASKS, JobSpec

Axis = tuple[tuple[str, ...], Sequence[tuple[str, ...]]]  # some names, and each set of their values

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")


def parse_grid(text: str) -> tuple[tuple[str, tuple[str, ...]]]:
    """Read NAME=a,b,c. A backslash keeps a comma within a value."""
    name, equals, listed = text.partition("=")
    if not equals:
        raise InvalidInput(f"{text!r} has no name; write it like rate=0.1,0.01")
    values = [value.strip().replace("\\,", ",") for value in re.split(r"(?<!\\),", listed)]
    if not all(values):
        raise InvalidInput(f"{text!r} has an empty value; write it like rate=0.1,0.01")
    check_names([name.strip()])
    return ((name.strip(), tuple(values)),)


def check_names(names: Sequence[str]) -> None:
    for name in names:
        if not _NAME.fullmatch(name):
            raise InvalidInput(f"{name!r} cannot name a value; use letters, digits and _", "grid")
        if name in ("task", "line"):
            raise InvalidInput(f"{{{name}}} has a meaning already; choose another name", "grid")
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InvalidInput(f"{twice} is named twice; list all its values in one place", "grid")


def combine(axes: Sequence[Axis]) -> dict[str, tuple[str, ...]]:
    """The JobSpec fields of a task for each combination. The last axis changes fastest."""
    names = [name for some, _ in axes for name in some]
    check_names(names)
    count = math.prod(len(values) for _, values in axes)
    if not 0 < count <= MAX_TASKS:
        raise InvalidInput(f"the sweep has {count} tasks, but must have 1 to {MAX_TASKS}", "grid")
    rows = (sum(choice, ()) for choice in product(*(values for _, values in axes)))
    return {"parameters": tuple(names), "lines": tuple(map(json.dumps, rows))}


def values_of(spec: JobSpec, line: str | None) -> dict[str, str]:
    """A task's values by name. The line of --each-line has the name "line"."""
    if line is None or spec.dialect == "condor":
        return {}
    if not spec.parameters:
        return {"line": line}
    try:
        values = json.loads(line)
        if isinstance(values, list) and "\0" not in "".join(values):
            return dict(zip(spec.parameters, values, strict=True))
    except (ValueError, TypeError, RecursionError):
        pass
    raise InvalidInput("each line must be a JSON list with a text for each parameter", "lines")


def another_line(spec: JobSpec, line: str | None) -> str:
    """A line in which every value differs from those of this one."""
    if spec.parameters:
        return json.dumps([f"{value}." for value in values_of(spec, line).values()])
    return f"{line}."


def variable_of(name: str) -> str:
    """The environment variable in which a task finds this value."""
    return "MAXRM_LINE" if name == "line" else f"MAXRM_VALUE_{name}"
