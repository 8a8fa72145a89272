"""A Python has only the system calls that its build found, and conda's lacks some."""

import ast
from importlib import import_module
from pathlib import Path

import maxrm

MODULES = {
    "errno",
    "fcntl",
    "mmap",
    "os",
    "resource",
    "select",
    "signal",
    "socket",
    "termios",
    "time",
}


def test_this_python_has_every_name_that_maxrm_takes_from_the_systems_modules():
    used = set()
    for path in Path(maxrm.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        imported = {a.name for node in nodes if isinstance(node, ast.Import) for a in node.names}
        used |= {
            (node.value.id, node.attr)
            for node in nodes
            if isinstance(node, ast.Attribute)
            and isinstance(node.value, ast.Name)
            and node.value.id in MODULES & imported
        }
    assert ("os", "eventfd") in used
    assert {f"{m}.{name}" for m, name in used if not hasattr(import_module(m), name)} == set()
