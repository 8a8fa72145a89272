"""Submits the jobs that are an Executor's workers, and finds the files that go with them."""

import os
import sys
import warnings
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from maxrm.client import executor_call
from maxrm.client.api import Client, show_new_files
from maxrm.client.jobs.host_files import read_file
from maxrm.model.errors import MaxrmError, PoolWarning
from maxrm.model.jobs import JobInfo
from maxrm.model.platforms import DEV_NULL
from maxrm.model.spec import JobSpec
from maxrm.wire.messages.terminal import SERVER_SOCKET

COMMAND = (sys.executable, "-P", executor_call.__file__)

# These mean something else for a job that makes several calls.
_FOR_ONE_CALL = (
    "hold", "retries", "input", "output", "error", "stage_in", "stage_out", "on_end", "mail",
    "nodes", "checkpoint_signal", "checkpoint_exit_code", "time_notice",
)  # fmt: skip


class WorkerJobs:
    """`spec` is complete. With `names_folder` or `names_job`, the user chose that field."""

    def __init__(
        self, pool: str | None, spec: JobSpec, *, names_folder: bool, names_job: bool
    ) -> None:
        self.client, self.spec = Client(pool), spec
        self._pool, self._names_folder, self._names_job = pool, names_folder, names_job
        self._stems: dict[str, str] = {}  # the path of each job's files, without its ending

    @cached_property
    def are_reachable(self) -> bool:
        """Whether a link can lead to a worker. Neither a cluster nor release 0.1.0 offers that."""
        may_leave_pool = self.spec.cluster or self.spec.overflow
        return not (may_leave_pool or self.client.status().version.startswith("0.1."))

    @cached_property
    def may_be_shared(self) -> bool:
        return self.are_reachable and not any(getattr(self.spec, name) for name in _FOR_ONE_CALL)

    def submit(self, name: str, call: bytes, *, held: bool = False) -> str:
        """The id of a new worker. It is given `call` in a file only if it cannot be reached."""
        stem = f"{self.spec.folder}/.maxrm-calls-{os.urandom(8).hex()}"
        try:
            if not self.are_reachable:
                with open(os.open(f"{stem}.call", os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                    file.write(call)
            id = self.client.submit(self._spec_of(name, stem, held)).id
        except BaseException:
            _remove_files(stem)
            raise
        self._stems[id] = stem
        return id

    def record_cancelled(self, name: str) -> str:
        """The id of a cancelled job, which stands for a call that never had one."""
        with Client(self._pool) as client:  # the Executor may have been shut down
            id = client.submit(self._spec_of(name, DEV_NULL, held=True)).id
            client.cancel(id)
        return id

    def left_outcome(self, job: JobInfo) -> bytes:
        """What an ended worker left for a client that was away. It is empty if there is nothing."""
        path = f"{self._stems[job.id]}.result"
        show_new_files([job])
        with suppress(OSError), open(path, "rb") as file:
            return file.read()
        with suppress(MaxrmError):
            return read_file(self.client._connection, job.attempts[-1].host, path)
        return b""

    def forget(self, id: str) -> None:
        _remove_files(self._stems.pop(id))

    def change_to_home(self, job: JobInfo) -> bool:
        """Whether to try the home folder, because no host could start this job in its own."""
        home = os.path.expanduser("~")
        if self._names_folder or not self.may_be_shared or job.folder == home:
            return False
        if job.started_at or job.folder not in job.attempts[-1].detail:
            return False
        if self.spec.folder != home:
            self.spec = replace(self.spec, folder=home)
            warnings.warn(PoolWarning(f"{job.reason}, so calls run in {home}"), stacklevel=1)
        return True

    def _spec_of(self, name: str, stem: str, held: bool) -> JobSpec:
        spec = self.spec
        source = ("serve", SERVER_SOCKET) if self.are_reachable else ("once", f"{stem}.call")
        captured = (fd for fd, path in (("1", spec.output), ("2", spec.error)) if not path)
        return replace(
            spec,
            command=(*spec.command, *source, f"{stem}.result", *captured),
            name=spec.name if self._names_job else name,
            env=spec.env | {"MAXRM_SCRATCH": ""},  # which its host fills in
            output=spec.output or DEV_NULL,
            error=spec.error or DEV_NULL,
            hold=spec.hold or held,
        )


def _remove_files(stem: str) -> None:
    for ending in ("call", "result"):
        with suppress(OSError):
            os.remove(f"{stem}.{ending}")
