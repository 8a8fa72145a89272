"""CI never runs the benchmarks or the screenshot script, so this checks the names that they use."""

import ast
import inspect
import textwrap
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
FILES = sorted(
    str(path.relative_to(CHECKOUT))
    for folder in ("benchmarks", "scripts", "tests/faults", "tests/rig")
    for path in (CHECKOUT / folder).glob("*.py")
)


def programs(source):
    """Yields the file's syntax tree, and that of each string in it that is a Python program."""
    yield (tree := ast.parse(source))
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and "from maxrm" in str(node.value):
            yield ast.parse(textwrap.dedent(node.value))


def missing_names(tree):
    """Yields what the program imports from this project, or reads from its modules, in vain."""
    modules = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and (CHECKOUT / node.module.split(".")[0]).is_dir():
            for alias in node.names:
                with suppress(ModuleNotFoundError):
                    import_module(f"{node.module}.{alias.name}")
                value = getattr(import_module(node.module), alias.name, None)
                if value is None:
                    yield f"{node.module}.{alias.name}"
                elif inspect.ismodule(value):
                    modules[alias.asname or alias.name] = value
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            module = modules.get(node.value.id)
            if module and not hasattr(module, node.attr):
                yield f"{module.__name__}.{node.attr}"


@pytest.mark.parametrize("file", FILES)
def test_every_name_taken_from_the_project_exists(file):
    trees = programs((CHECKOUT / file).read_text())
    assert [name for tree in trees for name in missing_names(tree)] == []


def test_a_missing_name_is_noticed_even_in_a_string():
    source = 'PROGRAM = "from maxrm import Gone, client; client.Client, client.Lost"'
    found = [name for tree in programs(source) for name in missing_names(tree)]
    assert found == ["maxrm.Gone", "maxrm.client.Lost"]
