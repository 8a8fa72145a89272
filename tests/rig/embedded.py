"""A throw-away account for the pool of this one machine."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import ClassVar
from unittest import mock

import psutil

from tests.rig.commands import PATH, Commands, log_tails


class Embedded(Commands):
    """Temporary home, settings and state. The first `run` or `submit` starts the pool.

    Commands run in `folder` with `env`. Inside `current()`, maxrm.client uses the same pool.
    """

    open: ClassVar[list["Embedded"]] = []

    def __init__(self):
        # A short path, as a Unix socket's may have only 107 bytes.
        self.root = Path(tempfile.mkdtemp(prefix="one-"))
        self.home, self.folder, self.state = (self.root / n for n in ("home", "work", "state"))
        self.home.mkdir()
        self.folder.mkdir()
        self.env = {
            "PATH": PATH,
            "LANG": "C.UTF-8",
            "MAXRM_DEBUG": "1",
            "HOME": str(self.home),
            "XDG_CONFIG_HOME": str(self.home / ".config"),
            "MAXRM_STATE_DIR": str(self.state),
        }
        Embedded.open.append(self)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def spawn(self, *argv, env=None, cwd=None, **popen):
        words = [word if isinstance(word, bytes) else str(word) for word in argv]
        popen = {"stdin": subprocess.DEVNULL} | popen
        return subprocess.Popen(words, env=self.env | (env or {}), cwd=cwd or self.folder, **popen)

    @contextlib.contextmanager
    def current(self):
        """A context in which this process has the account's variables and folder."""
        with mock.patch.dict(os.environ, self.env), contextlib.chdir(self.folder):
            yield self

    def processes(self, words=""):
        """This pool's live psutil processes whose command line contains `words`, oldest first."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                ours = process.environ().get("MAXRM_STATE_DIR") == str(self.state)
                if ours and process.pid != os.getpid() and words in " ".join(process.cmdline()):
                    found.append((process.create_time(), process.pid, process))
        return [process for _, _, process in sorted(found)]

    def logs(self):
        return log_tails(self.root, "state/**/*.log")

    def close(self):
        Embedded.open.remove(self)
        try:
            if self.processes():
                self.maxrm("down", check=False, timeout=30)
        finally:
            for process in self.processes():
                with contextlib.suppress(psutil.Error):
                    process.kill()
            shutil.rmtree(self.root, ignore_errors=True)
