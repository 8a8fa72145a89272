"""A back end for joblib. Importing this module registers it under the name "maxrm"."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import joblib
from joblib._parallel_backends import AutoBatchingMixin

from maxrm.client import Client, Executor

__all__: list[str] = []


class _Backend(AutoBatchingMixin, joblib.ParallelBackendBase):  # type: ignore[misc]
    """The keywords of `joblib.parallel_config` that joblib does not know go to an Executor."""

    supports_retrieve_callback = True
    supports_timeout = True
    default_n_jobs = -1

    def __init__(self, nesting_level: int | None = None, **keywords: Any) -> None:
        super().__init__(nesting_level=nesting_level)
        self._keywords = keywords
        self._executors: dict[int, Executor] = {}  # by n_jobs; each stays warm between loops
        self._unfinished: set[Future[Any]] = set()

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        """A negative number counts from all of the pool's CPUs, as joblib's do from a machine's."""
        if n_jobs == 0:
            raise ValueError("n_jobs must not be 0")
        if n_jobs and n_jobs > 0:
            return n_jobs
        with Client(self._keywords.get("pool")) as client:
            slots = sum(host.cpus // self._keywords.get("cpus", 1) for host in client.hosts())
        return max(int(slots) + 1 + (n_jobs or -1), 2)  # with 1, joblib makes the calls itself

    def configure(self, n_jobs: int = -1, parallel: object = None, **_: object) -> int:
        self.parallel, self._n_jobs = parallel, self.effective_n_jobs(n_jobs)
        if self._n_jobs not in self._executors:
            self._executors[self._n_jobs] = Executor(
                self._n_jobs, **{"name": "joblib", **self._keywords}
            )
        return self._n_jobs

    def submit(
        self, func: Callable[[], Any], callback: Callable[[Future[Any]], object] | None = None
    ) -> Future[Any]:
        future: Future[Any]
        try:
            future = self._executors[self._n_jobs].submit(func)
        except Exception as error:  # joblib also submits from callbacks, where nothing may raise
            (future := Future()).set_exception(error)
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        if callback:
            future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Future[Any]) -> Any:
        return future.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        for future in self._unfinished.copy():
            future.cancel()

    def terminate(self) -> None:
        self.reset_batch_stats()


joblib.register_parallel_backend("maxrm", _Backend)
