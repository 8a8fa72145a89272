"""A concurrent.futures.Executor whose calls run in jobs."""

import concurrent.futures
import itertools
import math
import os
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, ParamSpec, TypeVar

import cloudpickle

from maxrm.client.calls.dispatcher import Dispatcher
from maxrm.client.calls.worker_jobs import COMMAND, WorkerJobs
from maxrm.client.calls.workers import Call
from maxrm.client.executor_call import Outcome
from maxrm.client.jobs.submission import complete_spec
from maxrm.model.errors import InvalidInput, MaxrmError
from maxrm.model.jobs import JobInfo
from maxrm.model.platforms import require_unix
from maxrm.model.spec import JobSpec

P = ParamSpec("P")
T = TypeVar("T")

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
        """Only an Executor has a reason to make one. `path` is not used."""
        super().__init__()
        self._job_id, self._cancel_job = job_id, cancel_job

    @property
    def job_id(self) -> str:
        """The job that makes the call. Asking before the call is over keeps that job for it."""
        return self._job_id

    def running(self) -> bool:
        return super().running()

    def cancel(self) -> bool:
        if not self.done():
            self._cancel_job(self._job_id)
        return super().cancel()


class _CallFuture(JobFuture[T]):
    """Its call gets a job only when a worker takes it, or when `job_id` is read."""

    def __init__(self, dispatcher: Dispatcher, name: str, pickled: bytes) -> None:
        self.call = call = Call(name, pickled, self._settle)
        self._dispatcher = dispatcher
        super().__init__("", "", lambda _: dispatcher.cancel(call))

    @property
    def job_id(self) -> str:
        return self._dispatcher.job_of(self.call)

    def running(self) -> bool:
        return self.call.has_started and not self.done()

    def _settle(self) -> None:
        call = self.call
        job = call.worker.job if call.worker else None
        if not call.error and (job is None or job.state == "cancelled"):
            Future.cancel(self)
        if self.set_running_or_notify_cancel():
            try:
                value = _result_of(call, job)
            except BaseException as error:
                self.set_exception(error)
            else:
                self.set_result(value)
        call.outcome = b""


class Executor(concurrent.futures.Executor):
    """Runs calls with this Python in worker jobs, of which there are as many as the calls need.

    `fields` are those of JobSpec, such as `cpus=4, memory_mib=8192`, and apply to every call.
    Calls beyond `max_workers` wait until earlier ones end.
    """

    def __init__(
        self, max_workers: int | None = None, *, pool: str | None = None, **fields: Any
    ) -> None:
        require_unix("an Executor", "its calls run with this Python, which the hosts must have")
        if max_workers is not None and max_workers < 1:
            raise InvalidInput("max_workers must be at least 1")
        for field in fields.keys() - JobSpec.__struct_fields__:
            near = [known for known in JobSpec.__struct_fields__ if known.startswith(field)]
            hint = f"did you mean {near[0]}?" if near else "it takes the fields of JobSpec"
            raise InvalidInput(f"an Executor takes no {field}; {hint}", field)
        for field in fields.keys() & _NOT_FOR_CALLS:
            raise InvalidInput(f"an Executor's jobs make calls, so it takes no {field}", field)
        spec = complete_spec(JobSpec(command=COMMAND, **fields))
        jobs = WorkerJobs(pool, spec, names_folder="folder" in fields, names_job="name" in fields)
        self._dispatcher = Dispatcher(jobs, math.inf if spec.hold else max_workers or math.inf)
        self._futures: dict[Future[Any], None] = {}  # those that are not done, in order

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> JobFuture[T]:
        """Queue the call. Raises at once if it cannot be pickled, or the pool refuses its job."""
        pickled = pickle.dumps([os.path.abspath(entry) for entry in sys.path])
        pickled += cloudpickle.dumps((fn, args, kwargs))
        future: _CallFuture[T] = _CallFuture(self._dispatcher, _name_of(fn), pickled)
        self._dispatcher.add(future.call)
        self._futures[future] = None
        future.add_done_callback(self._futures.pop)
        return future

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
    ) -> Iterator[T]:
        """The results, in order. A worker takes `chunksize` calls at a time."""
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
        self._dispatcher.close(wait=False)
        for future in reversed(self._futures.copy() if cancel_futures else {}):
            if not future.running():
                future.cancel()
        self._dispatcher.close(wait=wait)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """Wait for the calls, but cancel them on Ctrl-C, which does not reach their jobs."""
        try:
            self.shutdown(wait=kind is not KeyboardInterrupt)
        finally:
            for future in reversed(self._futures.copy()):
                future.cancel()


def _name_of(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def _result_of(call: Call, job: JobInfo | None) -> Any:
    """Return what the call returned, or raise what it raised, after passing on what it printed."""
    if call.error:
        raise call.error
    assert job
    outcome: Outcome = pickle.loads(call.outcome) if call.outcome else (b"", b"", b"")
    result, (output, errors) = outcome[0], (each.decode(errors="replace") for each in outcome[1:])
    sys.stdout.write(output)
    if not result:
        reason = job.reason or f"exit status {job.exit_code}"
        message = f"job {job.id} ended with no result: {reason}\n{errors[-2000:]}"
        raise JobFailed(message.rstrip(), job)
    pickled, trace = pickle.loads(result)
    sys.stderr.write(errors.removesuffix(trace))
    value = pickle.loads(pickled)
    if trace:
        raise value from RemoteTraceback(f"in job {job.id} on {job.host}:\n{trace.rstrip()}")
    return value
