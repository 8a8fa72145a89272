"""The lists in `wiring.py` are complete, and the core's modules can be imported in any order."""

import ast
import pkgutil
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import maxrm.scheduler
from maxrm.scheduler import core
from maxrm.scheduler.core.state.durable import StatePart
from maxrm.scheduler.core.state.records import Record
from maxrm.scheduler.core.wiring import PARTS, RECORDS


def modules_of(package):
    found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    names = (each.name for each in found if not each.name.endswith("__main__"))  # that would run
    return {name: import_module(name) for name in names}


def names_of_subclasses(base):
    """Any module of the scheduler may define one."""
    values = (v for module in modules_of(maxrm.scheduler).values() for v in vars(module).values())
    kinds = {v for v in values if isinstance(v, type) and issubclass(v, base)} - {base}
    return sorted(kind.__name__ for kind in kinds)


def test_every_record_is_listed_once_so_that_any_journal_can_be_read():
    names = [kind.__name__ for kind in RECORDS]
    assert sorted(set(names)) == sorted(names) == names_of_subclasses(Record)


def test_every_part_of_the_state_is_listed_once():
    names = [kind.__name__ for kind in PARTS]
    assert sorted(set(names)) == sorted(names) == names_of_subclasses(StatePart)


def test_neither_modules_nor_folders_of_the_core_import_each_other_in_a_circle():
    modules = modules_of(core)
    by_module, by_folder = TopologicalSorter(), TopologicalSorter()
    for name, module in modules.items():
        for node in ast.walk(ast.parse(Path(module.__file__).read_text())):
            if not isinstance(node, ast.ImportFrom):
                continue
            named = {node.module, *(f"{node.module}.{each.name}" for each in node.names)}
            for other in named & modules.keys():
                by_module.add(name, other)
                own_folder, other_folder = name.split(".")[3], other.split(".")[3]
                if own_folder != other_folder:
                    by_folder.add(own_folder, other_folder)
    by_module.prepare()  # raises CycleError, which names the circle
    by_folder.prepare()
    assert by_module.is_active()
