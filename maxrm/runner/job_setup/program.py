"""Starts a job's program with exactly its arguments, environment, folder and umask."""

import errno
import os
import stat
import subprocess
from collections.abc import Callable
from functools import lru_cache

from maxrm.model.errors import MaxrmError
from maxrm.model.failures import FailureKind
from maxrm.model.jobs import Outcome
from maxrm.runner.job_setup import script_copy, servers, tmpdir
from maxrm.runner.job_setup.dialects import add_dialect_files
from maxrm.runner.job_setup.host_lists import add_host_lists
from maxrm.wire.messages.orders import Launch
from maxrm.wire.stored import write_atomically

NOT_EXECUTABLE, NOT_FOUND = 126, 127
_SHELL = "/bin/sh"
_DEFAULT_PATH = b"/usr/local/bin:/usr/bin:/bin"


class CannotStart(MaxrmError):
    def __init__(
        self,
        detail: str,
        exit_code: int | None = None,
        outcome: Outcome = "not_started",
        kind: FailureKind = "unknown",
    ) -> None:
        super().__init__(detail)
        self.exit_code = exit_code
        self.outcome: Outcome = outcome
        self.kind: FailureKind = kind


class Program:
    """A job's command, checked to exist on this host. Raises CannotStart with what is missing."""

    def __init__(self, launch: Launch, script_folder: str) -> None:
        self._launch = launch
        self._environment = _environment_of(launch)
        _check_folder(launch.folder)
        self._words = list(launch.command)
        if launch.script is not None or launch.dialect or launch.hosts:
            self._write_job_files(script_folder)
        if launch.script is not None:
            self._words[:1] = _interpreter_of(launch.script)
        self._path = self._find(self._words[0])
        # A dead file server must block here: during `start`, the watchdog thread cannot run.
        self._first_line = _first_line(self._path)
        self._copy = script_copy.place(launch, script_folder)
        if launch.script is not None:
            arguments_from = len(self._words) - len(launch.command[1:])
            self._words.insert(arguments_from, self._copy or f"{script_folder}/script")

    def use_tmpdir(self, folder: str, movable: bool) -> None:
        """Make `folder` the job's scratch space, unless the user has chosen a usable place."""
        try:
            tmpdir.point_at(folder, self._environment, self._launch, movable)
        except OSError as error:
            raise CannotStart(f"cannot make the folder {folder}: {error.strerror}") from None

    def add_server(self, serves: str, folder: str, *, is_running: bool = False) -> None:
        """Run the program with a display, or as JupyterLab. `folder` is its scratch folder."""
        try:
            if not is_running:
                search = os.fsdecode(self._environment.get(b"PATH", _DEFAULT_PATH))
                words = [self._path, *self._words[1:]]
                self._words = servers.prepare(serves, folder, words, search)
                self._path = self._words[0]
            self._environment.pop(b"JUPYTER_TOKEN", None)  # it would take the place of ours
            self._environment.update(_as_bytes(servers.variables(serves, folder)))
        except servers.ServerMissing as missing:
            raise CannotStart(f"the host {missing}", NOT_FOUND) from None

    def add_defaults(self, variables: dict[bytes, bytes]) -> None:
        self._environment = variables | self._environment

    def clean_up(self, outcome: Outcome) -> None:
        """Remove what was put among the user's files for this attempt."""
        script_copy.remove(self._launch, self._copy, outcome)

    def start(
        self,
        stdio: tuple[int, int, int],
        variables: dict[str, str],
        before_exec: Callable[[], None] | None,
    ) -> int:
        """The pid of the running program, in a session of its own."""
        self._environment.update(_as_bytes(variables))
        try:
            try:
                return self._execute(self._path, self._words, stdio, before_exec)
            except OSError as error:
                if error.errno != errno.ENOEXEC or b"\0" in self._first_line:
                    raise
            # As in a shell, a text file with no #! line is a shell script.
            return self._execute(_SHELL, [_SHELL, self._path, *self._words[1:]], stdio, before_exec)
        except OSError as error:
            raise self._explain(error) from None

    def _write_job_files(self, folder: str) -> None:
        launch = self._launch
        try:
            os.makedirs(folder, 0o700, exist_ok=True)
            if launch.script is not None:
                write_atomically(f"{folder}/script", launch.script, sync=False)
                os.chmod(f"{folder}/script", 0o700)
            add_dialect_files(launch, folder, self._environment)
            if launch.hosts:
                add_host_lists(launch, folder, self._environment)
        except OSError as error:
            raise CannotStart(f"cannot write the script in {folder}: {error.strerror}") from None

    def _execute(
        self,
        path: str,
        words: list[str],
        stdio: tuple[int, int, int],
        before_exec: Callable[[], None] | None,
    ) -> int:
        process = subprocess.Popen(
            words,
            executable=path,
            stdin=stdio[0],
            stdout=stdio[1],
            stderr=stdio[2],
            cwd=self._launch.folder,
            env=self._environment,
            umask=self._launch.umask,
            start_new_session=True,
            preexec_fn=before_exec,  # with none, the cheaper vfork is used
        )
        process.returncode = 0  # or Popen would reap it, and the exit status would be lost
        return process.pid

    def _find(self, name: str) -> str:
        search = os.fsdecode(self._environment.get(b"PATH", _DEFAULT_PATH))
        unusable = None
        for folder in [""] if "/" in name else search.split(":"):
            path = os.path.join(self._launch.folder, folder, name)
            if os.access(path, os.F_OK):
                if os.access(path, os.X_OK) and os.path.isfile(path):
                    return path
                unusable = unusable or path
        if unusable and os.path.isdir(unusable):
            raise CannotStart(f"{unusable} is a folder, not a program", NOT_EXECUTABLE)
        if unusable:
            raise CannotStart(f"{unusable} is not executable; try chmod +x", NOT_EXECUTABLE)
        if "/" in name:
            raise CannotStart(f"{name}: no such program", NOT_FOUND)
        raise CannotStart(f"{name}: command not found in the job's PATH", NOT_FOUND)

    def _explain(self, error: OSError) -> CannotStart:
        if error.filename is None:
            return CannotStart(f"cannot start a process: {error.strerror}")
        if error.filename == self._launch.folder:
            return CannotStart(f"cannot enter the folder {error.filename}: {error.strerror}")
        if error.errno == errno.ENOENT:
            line = self._first_line
            needed = repr(os.fsdecode(line[2:].strip(b" \n"))) if line[:2] == b"#!" else "a loader"
            return CannotStart(f"{self._words[0]} needs {needed}, which is missing", NOT_FOUND)
        return CannotStart(f"cannot execute {self._words[0]}: {error.strerror}", NOT_EXECUTABLE)


def _check_folder(folder: str) -> None:
    try:
        if not stat.S_ISDIR(os.stat(folder).st_mode):
            raise CannotStart(f"the job's folder {folder} is a file")
    except FileNotFoundError:
        raise CannotStart(f"the folder {folder} does not exist") from None
    except OSError as error:
        raise CannotStart(f"cannot enter the folder {folder}: {error.strerror}") from None
    if not os.access(folder, os.X_OK):
        raise CannotStart(f"cannot enter the folder {folder}: Permission denied")


def _interpreter_of(script: bytes) -> list[str]:
    """Parse a #! line as the kernel does. Doing it here also works on a disk mounted noexec."""
    line = script.removeprefix(b"\xef\xbb\xbf").partition(b"\n")[0].partition(b"\0")[0]
    words = line[2:].strip().split(None, 1) if line.startswith(b"#!") else []
    return [os.fsdecode(word) for word in words] or [_SHELL]


def _first_line(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return b"".join(file.read(256).partition(b"\n")[:2])
    except OSError:
        return b"\0"


def _environment_of(launch: Launch) -> dict[bytes, bytes]:
    environment = _as_bytes(launch.defaults) | parse_environment(launch.environment)
    environment.update(_as_bytes(launch.variables))
    if launch.gpus is not None:
        environment[b"CUDA_VISIBLE_DEVICES"] = ",".join(map(str, launch.gpus)).encode()
        # Hosts number their GPUs as the driver does, but CUDA would put the fastest first.
        environment[b"CUDA_DEVICE_ORDER"] = b"PCI_BUS_ID"
    return environment


@lru_cache(maxsize=1)
def parse_environment(environment: bytes) -> dict[bytes, bytes]:
    entries = (entry.partition(b"=") for entry in environment.split(b"\0"))
    return {key: value for key, _, value in entries if key}


def _as_bytes(variables: dict[str, str]) -> dict[bytes, bytes]:
    return {os.fsencode(key): os.fsencode(value) for key, value in variables.items()}
