"""maxrm must work as users install it: with no checkout, and only what it declares."""

import ast
import importlib.metadata
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

CHECKOUT = Path(__file__).parents[1]
# No test may reach a registry, so dependencies and the build tool come from this environment.
OFFLINE = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    shutil.copytree(
        CHECKOUT / "maxrm", folder / "maxrm", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / name, folder)
    return folder


def wheel(account, source):
    account.run(sys.executable, "-m", "pip", "wheel", *OFFLINE, source)
    return next(account.folder.glob("maxrm-*.whl"))


def git_url(account, source):
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for step in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        account.run(*git, *step)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_maxrm_runs_a_job_outside_the_checkout(embedded, source, tmp_path, package):
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    site = next(venv.glob("lib/python*/site-packages"))
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python = venv / "bin/python"
    embedded.run(
        python, "-m", "pip", "install", "--ignore-installed", *OFFLINE, package(embedded, source)
    )
    shutil.rmtree(source)

    where = embedded.run(python, "-c", "import maxrm; print(maxrm.__file__)").stdout
    assert Path(where).is_relative_to(site)
    assert embedded.run(venv / "bin/maxrm", "run", "--", "echo", "hello").stdout == "hello\n"
    assert Path(embedded.processes("maxrm.scheduler")[0].cmdline()[0]).is_relative_to(venv)


def test_every_package_that_maxrm_imports_is_declared():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    extras = [lines for name, lines in project["optional-dependencies"].items() if name != "test"]
    declared = {
        canonicalize_name(Requirement(line).name)
        for lines in (project["dependencies"], *extras)
        for line in lines
    }
    imported = set()
    for file in (CHECKOUT / "maxrm").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    providers = importlib.metadata.packages_distributions()
    undeclared = {
        module
        for module in imported - sys.stdlib_module_names - {"maxrm", "_typeshed"}
        if not declared & {canonicalize_name(name) for name in providers.get(module, [])}
    }
    assert not undeclared
