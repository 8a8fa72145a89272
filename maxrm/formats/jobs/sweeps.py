"""Turns --each-line, --each-file and --grid into the tasks of an array."""

import glob
import os
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import PurePath

from maxrm.formats.jobs.text import read_lines
from maxrm.model.errors import InvalidInput
from maxrm.model.options.flags import Fields
from maxrm.model.spec import MAX_TASKS
from maxrm.model.tasks.sweeps import Axis, combine
from maxrm.model.units import natural_order


def sweep(
    grid: Mapping[str, Iterable[object]] | None = None,
    *,
    each_file: str | None = None,
    folder: str | None = None,
) -> Fields:
    """The JobSpec fields of an array with a task for each file and each combination of values.

    `each_file` is a pattern such as "data/*.csv". It is relative to `folder`, as the job's is.
    """
    if any(isinstance(values, str) for values in (grid or {}).values()):
        raise InvalidInput("the values of a grid are a list, such as ['a', 'b']", "grid")
    return _sweep([(name, map(str, v)) for name, v in (grid or {}).items()], each_file, folder)


def resolve_tasks(fields: Fields) -> None:
    """Replace the fields of those three flags by the `lines` and `parameters` that they mean."""
    grid, each_file = fields.pop("grid", ()), fields.pop("each_file", None)
    if (grid or each_file) and ("each_line" in fields or "tasks" in fields):
        raise InvalidInput(
            "--grid and --each-file make the tasks, so leave out --array and --each-line; "
            "for repeats, add a grid such as seed=1,2,3"
        )
    if grid or each_file:
        fields |= _sweep(grid, each_file, fields.get("folder"))
    elif "each_line" in fields:
        fields |= {"lines": read_lines(fields.pop("each_line")), "parameters": ()}


def _sweep(
    grid: Iterable[tuple[str, Iterable[str]]], each_file: str | None, folder: str | None
) -> Fields:
    axes: list[Axis] = [((name,), [(value,) for value in values]) for name, values in grid]
    if each_file:
        files = [(path, PurePath(path).stem) for path in _matching_files(each_file, folder)]
        axes.insert(0, (("file", "stem"), files))
    if not axes:
        raise InvalidInput("a sweep needs a grid or a pattern of files", "grid")
    return combine(axes)


def _matching_files(pattern: str, folder: str | None) -> list[str]:
    """In the order of their names, with 2 before 10. A pattern that ends in / finds folders."""
    found = glob.iglob(os.path.expanduser(pattern), root_dir=folder, recursive=True)
    is_wanted = os.path.isdir if pattern.endswith("/") else os.path.isfile
    wanted = (path for path in found if is_wanted(os.path.join(folder or "", path)))
    if not (paths := list(islice(wanted, MAX_TASKS + 1))):
        where = os.path.abspath(folder or "")
        raise InvalidInput(f"no file matches {pattern!r} in {where}", "each_file")
    paths.sort(key=lambda path: (natural_order(path), path))
    # A program would take a name that begins with a dash for an option.
    return [("./" if path[0] == "-" else "") + path.removesuffix("/") for path in paths]
