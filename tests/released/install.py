"""Brings an earlier release out of the repository's history, to run beside today's code."""

import shutil
import subprocess
import sys
import tempfile
import venv
from contextlib import contextmanager
from pathlib import Path

import maxrm

ROOT = Path(__file__).parents[2]
RELEASES = sorted(path.parent.name for path in Path(__file__).parent.glob("*/surface.json"))


def commit_of(version):
    """It is the commit that made the release's record. That of 0.1.0 was completed later."""
    if version == "0.1.0":
        return "01b809b"
    log = ["git", "log", "-1", "--format=%H", "--", f"tests/released/{version}"]
    return subprocess.check_output(log, cwd=ROOT, text=True).strip()


def unpack(version, folder, *other_files):
    """Puts that release's `maxrm` package in a new folder."""
    archive = ["git", "archive", commit_of(version), "maxrm", *other_files]
    files = subprocess.check_output(archive, cwd=ROOT)
    folder.mkdir()
    subprocess.run(["tar", "-x"], input=files, cwd=folder, check=True)


@contextmanager
def installed(version):
    """Yields the folder of that release's `maxrm` and `python`, which test hosts can run.

    It borrows the libraries of this environment.
    """
    libraries = [path for path in sys.path if path.endswith("site-packages")]
    with tempfile.TemporaryDirectory(prefix=f"maxrm-{version}-", dir=sys.prefix) as name:
        (folder := Path(name)).chmod(0o755)
        venv.create(folder, symlinks=True)
        unpack(version, folder / "source")
        (packages,) = folder.glob("lib/*/site-packages")
        (packages / "release.pth").write_text("\n".join([str(folder / "source"), *libraries]))
        python, program = folder / "bin/python", folder / "bin/maxrm"
        program.write_text(f"#!{python}\nfrom maxrm.cli.main import main\nexit(main())\n")
        program.chmod(0o755)
        subprocess.run([python, "-m", "compileall", "-q", folder / "source"], check=True)
        yield folder / "bin"


def upgrade(bin_folder):
    """Replaces the package of an `installed` release with today's, as pip would.

    Returns the new version. It differs from every release's, even if `__version__` has not been
    raised yet, because `maxrm up` replaces only what has another version.
    """
    package, version = bin_folder.parent / "source/maxrm", f"{maxrm.__version__}+next"
    shutil.rmtree(package)
    shutil.copytree(Path(maxrm.__file__).parent, package)
    with open(package / "__init__.py", "a") as file:
        file.write(f"\n__version__ = {version!r}\n")
    subprocess.run([bin_folder / "python", "-m", "compileall", "-q", package], check=True)
    return version
