"""The programs that only some features need, and how to get each one."""

import os
import shutil
from typing import NamedTuple

from maxrm.model.errors import Unavailable


class OptionalProgram(NamedTuple):
    names: tuple[str, ...]  # distributions differ
    needed_for: str
    how_to_get: str

    def find(self, path: str | None = None) -> str | None:
        """Look in `path`, or else in this process's own, and in the folders of system programs."""
        folders = f"{path or os.environ.get('PATH', os.defpath)}:/usr/sbin:/usr/lib"
        return next(filter(None, (shutil.which(name, path=folders) for name in self.names)), None)

    def require(self, path: str | None = None) -> str:
        """As `find`, but raises Unavailable with how to get the program."""
        if found := self.find(path):
            return found
        raise Unavailable(f"your PATH {self.absence}")

    @property
    def absence(self) -> str:
        """Words to follow the name of a host."""
        return f"has no {self.names[0]}, which {self.needed_for} needs; {self.how_to_get}"


def _packages(debian: str, fedora: str) -> str:
    return f"an admin can run 'apt install {debian}' or 'dnf install {fedora}'"


JUPYTER = OptionalProgram(
    ("jupyter-lab",), "'maxrm jupyter'", "run 'pip install jupyterlab' in your environment"
)
VNC_SERVER = OptionalProgram(
    ("Xtigervnc", "Xvnc"),
    "--desktop",
    _packages("tigervnc-standalone-server openbox", "tigervnc-server-minimal openbox"),
)
WINDOW_MANAGER = OptionalProgram(("openbox",), "--desktop", _packages("openbox", "openbox"))
VNC_VIEWER = OptionalProgram(
    ("xtigervncviewer", "vncviewer"), "showing a desktop", _packages("tigervnc-viewer", "tigervnc")
)
SENDMAIL = OptionalProgram(("sendmail",), "--mail", _packages("msmtp-mta", "msmtp"))
