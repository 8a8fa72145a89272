"""A concurrent.futures.Executor whose calls run as jobs."""

import concurrent.futures
import itertools
import math
import os
import pickle
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, ParamSpec, TypeVar

import cloudpickle
from msgspec.structs import replace

from maxrm.client.api import Client
from maxrm.client.jobs.submission import complete_spec
from maxrm.model.errors import InvalidInput, MaxrmError, NotFound, Refused, Unavailable
from maxrm.model.jobs import JobInfo
from maxrm.model.platforms import require_unix
from maxrm.model.spec import JobSpec

P = ParamSpec("P")
T = TypeVar("T")

_PROGRAM = os.path.join(os.path.dirname(__file__), "executor_call.py")
_NOT_FOR_CALLS = (
    "command",
    "script",
    "dialect",
    "interactive",
    "tasks",
    "lines",
    "parameters",
    "max_running",
)
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.02, 0.5


class JobFailed(MaxrmError):
    """A call's job ended with no result: it was killed, or met a limit. `job` tells how."""

    def __init__(self, message: str, job: JobInfo | None = None) -> None:
        super().__init__(message)
        self.job = job


class RemoteTraceback(Exception):
    """The cause of an exception that a call raised: its text is the traceback from the job."""


class JobFuture(Future[T]):
    """A call's future. Unlike others it can be cancelled while it runs, which ends its job."""

    def __init__(self, job_id: str, path: str, cancel_job: Callable[[str], None]) -> None:
        super().__init__()
        self.job_id = job_id
        self._path = path
        self._cancel_job = cancel_job
        self._started = False

    def running(self) -> bool:
        return self._started and not self.done()

    def cancel(self) -> bool:
        if not self.done():
            self._cancel_job(self.job_id)
        return super().cancel()


class Executor(concurrent.futures.Executor):
    """Runs each call as a job, with this Python, in a folder that the hosts share.

    `fields` are those of JobSpec, such as `cpus=4, memory_mib=8192`, and apply to every call.
    Calls and results pass through a private folder within `folder`, while any is unfinished.
    Calls beyond `max_workers` are held in the queue until earlier ones end.
    """

    def __init__(
        self, max_workers: int | None = None, *, pool: str | None = None, **fields: Any
    ) -> None:
        require_unix("an Executor", "its calls run with this Python, in a folder that hosts share")
        if max_workers is not None and max_workers < 1:
            raise InvalidInput("max_workers must be at least 1")
        for field in fields.keys() - JobSpec.__struct_fields__:
            near = [known for known in JobSpec.__struct_fields__ if known.startswith(field)]
            hint = f"did you mean {near[0]}?" if near else "it takes the fields of JobSpec"
            raise InvalidInput(f"an Executor takes no {field}; {hint}", field)
        for field in fields.keys() & _NOT_FOR_CALLS:
            raise InvalidInput(
                f"an Executor makes one job of each call, so takes no {field}", field
            )
        self._named = "name" in fields
        self._spec = complete_spec(JobSpec(command=(sys.executable, "-P", _PROGRAM), **fields))
        self._client = Client(pool)
        self._numbers = itertools.count(1)
        self._lock = threading.RLock()
        self._folder: str | None = None
        self._futures: dict[str, JobFuture[Any]] = {}
        self._max_running = math.inf if max_workers is None or self._spec.hold else max_workers
        self._held: dict[str, None] = {}  # the jobs that wait for a worker, in order
        self._watcher: threading.Thread | None = None
        self._closing = False

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> JobFuture[T]:
        """Queue the call. Raises at once if it cannot be pickled, or the pool refuses it."""
        call = pickle.dumps([os.path.abspath(entry) for entry in sys.path])
        call += cloudpickle.dumps((fn, args, kwargs))
        with self._lock:
            if self._closing:
                raise RuntimeError("cannot schedule new futures after shutdown")
            if self._folder is None:
                self._folder = tempfile.mkdtemp(prefix=".maxrm-calls-", dir=self._spec.folder)
            path = f"{self._folder}/{next(self._numbers)}"
            held = bool(self._held) or len(self._futures) >= self._max_running
            try:
                with open(f"{path}.call", "wb") as file:
                    file.write(call)
                id = self._client.submit(self._job(fn, path, held)).id
            except BaseException:
                if self._watcher is None:
                    self._clean_up()
                raise
            future = self._futures[id] = JobFuture(id, path, self._client.cancel)
            if held:
                self._held[id] = None
            if self._watcher is None:
                self._watcher = threading.Thread(target=self._watch, name="maxrm executor")
                self._watcher.start()
        return future

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
    ) -> Iterator[T]:
        """The results, in order. Each job makes `chunksize` calls."""
        if chunksize < 1:
            raise ValueError("chunksize must be at least 1")

        def each(chunk: list[tuple[Any, ...]]) -> list[T]:
            return [fn(*arguments) for arguments in chunk]

        each.__name__ = _name_of(fn)
        calls = zip(*iterables, strict=False)
        chunks = iter(lambda: list(itertools.islice(calls, chunksize)), [])
        results = super().map(each, chunks, timeout=timeout)
        return (result for chunk in results for result in chunk)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more calls. `cancel_futures` cancels those that have not started."""
        with self._lock:
            self._closing = True
            futures, watcher = list(self._futures.values()), self._watcher
            if watcher is None:
                self._clean_up()
        for future in reversed(futures):
            if cancel_futures and not future.running():
                future.cancel()
        if wait and watcher is not None and watcher is not threading.current_thread():
            watcher.join()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """Wait for the calls, but cancel them on Ctrl-C, which does not reach their jobs."""
        try:
            self.shutdown(wait=kind is not KeyboardInterrupt)
        finally:
            with self._lock:
                left = list(self._futures.values())
            for future in reversed(left):
                future.cancel()

    def _job(self, function: object, path: str, held: bool) -> JobSpec:
        spec = self._spec
        return replace(
            spec,
            command=(*spec.command, f"{path}.call", f"{path}.result"),
            name=spec.name if self._named else _name_of(function),
            output=spec.output or f"{path}.out",
            error=spec.error or f"{path}.err",
            hold=spec.hold or held,
        )

    def _watch(self) -> None:
        """Resolve the futures as their jobs end, and stop when none is left."""
        pause_s = _SHORTEST_PAUSE_S
        while True:
            with self._lock:
                if not self._futures:
                    self._watcher = None
                    self._clean_up()
                    return
                ids = list(self._futures)
            asked_at = time.monotonic()
            changed = self._poll(ids)
            self._release_held()
            pause_s = _SHORTEST_PAUSE_S if changed else min(pause_s * 1.2, _LONGEST_PAUSE_S)
            if self._futures:
                # A long list costs the scheduler too, so it is asked for less often.
                time.sleep(max(pause_s, min(3 * (time.monotonic() - asked_at), 5)))

    def _poll(self, ids: list[str]) -> bool:
        try:
            jobs = self._client.jobs(*ids)
        except MaxrmError as error:
            # Jobs outlive their scheduler, so it is waited for until this program ends.
            if isinstance(error, Unavailable) and threading.main_thread().is_alive():
                return False
            for id in ids:
                self._resolve(id, partial(_raise, error))
            return True
        for job in jobs:
            future = self._futures[job.id]
            future._started = job.started_at is not None
            if job.state == "cancelled":
                Future.cancel(future)
            if job.ended:
                self._resolve(job.id, partial(_result_of, job, future._path))
        return any(job.ended for job in jobs)

    def _release_held(self) -> None:
        with self._lock, suppress(Unavailable):
            while self._held and len(self._futures) - len(self._held) < self._max_running:
                id = next(iter(self._held))
                with suppress(Refused, NotFound):  # it has been cancelled meanwhile
                    self._client.release(id)
                del self._held[id]

    def _resolve(self, id: str, result: Callable[[], Any]) -> None:
        future = self._futures[id]
        if future.set_running_or_notify_cancel():
            try:
                value = result()
            except BaseException as error:
                future.set_exception(error)
            else:
                future.set_result(value)
        for ending in ("call", "result", "out", "err"):
            with suppress(OSError):
                os.remove(f"{future._path}.{ending}")
        with self._lock:
            del self._futures[id]
            self._held.pop(id, None)

    def _clean_up(self) -> None:
        """Remove the folder whenever no call is left, as a program may end without `shutdown`."""
        if self._folder is not None:
            shutil.rmtree(self._folder, ignore_errors=True)
            self._folder = None
        if self._closing:
            self._client.close()


def _name_of(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def _raise(error: BaseException) -> None:
    raise error


def _result_of(job: JobInfo, path: str) -> Any:
    """Return what the call returned, or raise what it raised, after passing on what it printed."""
    # Opening the folder makes NFS look again for the files in it.
    os.close(os.open(os.path.dirname(path), os.O_RDONLY))
    with suppress(FileNotFoundError), open(f"{path}.out", errors="replace") as output:
        shutil.copyfileobj(output, sys.stdout)
    errors = ""
    with suppress(FileNotFoundError), open(f"{path}.err", errors="replace") as file:
        errors = file.read()
    try:
        with open(f"{path}.result", "rb") as result:
            pickled, trace = pickle.load(result)
    except FileNotFoundError:
        reason = job.reason or f"exit status {job.exit_code}"
        message = f"job {job.id} ended with no result: {reason}\n{errors[-2000:]}"
        raise JobFailed(message.rstrip(), job) from None
    sys.stderr.write(errors.removesuffix(trace))
    value = pickle.loads(pickled)
    if trace:
        raise value from RemoteTraceback(f"in job {job.id} on {job.host}:\n{trace.rstrip()}")
    return value
