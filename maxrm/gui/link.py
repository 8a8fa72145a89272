"""The one connection that all the views of a pool share."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from PySide6.QtCore import QObject, QTimer, Signal

from maxrm.client import Changes, Client, HostInfo, JobInfo, MaxrmError, PoolStatus, Unavailable
from maxrm.gui.kit.workers import Failed, LatestCall, Workers, described

T = TypeVar("T")

_SILENCE_S = 4.0  # a watch is answered every second
_RETRY_S = 2.0
_STATUS_S = 5.0
_OPENING_S = 60.0


class PoolLink(QObject):
    """A live copy of a pool's hosts and jobs, and calls to it that never block the UI thread.

    `pool` is a pool's name, None for the default one, or a Client, which is then not closed here.
    """

    reset = Signal()  # `hosts` and `jobs` were emptied, and are filled again
    hosts_changed = Signal(object)  # a tuple of HostInfo
    hosts_removed = Signal(object)  # a tuple of names
    jobs_changed = Signal(object)  # a tuple of JobInfo, an array as one
    job_ended = Signal(object)  # a JobInfo of this user
    status_changed = Signal()
    problem_changed = Signal(str)  # empty once the pool answers again

    def __init__(self, pool: str | Client | None = None, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.hosts: dict[str, HostInfo] = {}
        self.jobs: dict[str, JobInfo] = {}
        self.status: PoolStatus | None = None
        self.problem = ""
        self.workers = Workers(self)
        self._pool = pool
        self._client: Client | None = None
        self._opened = threading.Event()
        self._awaited: set[str] = set()
        self._heard_at: float | None = None
        self._asked_at = time.monotonic()
        self._status = LatestCall(self.workers, self, self._take_status, lambda error: None)
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._tick)
        self._timer.start(1000)
        self.workers.spawn(self._watch)

    @property
    def user(self) -> str | None:
        return self.status.user if self.status else None

    @property
    def is_admin(self) -> bool:
        return bool(self.status and self.status.admin)

    @property
    def stale_s(self) -> float | None:
        """The age of `hosts` and `jobs`, if the pool was heard and now is not."""
        return time.monotonic() - self._heard_at if self.problem and self._heard_at else None

    def client(self) -> Client:
        """The pool's Client. Only workers may call this, since it waits for the pool to open."""
        self._opened.wait(_OPENING_S)
        if self._client is None:
            raise Unavailable(self.problem or "the pool is still starting; try again")
        return self._client

    def call(
        self,
        asker: QObject,
        work: Callable[[Client], T],
        done: Callable[[T], object],
        failed: Failed,
    ) -> None:
        """Do `work` on another thread, then call `done` or `failed` on this one."""
        self.workers.call(asker, lambda: work(self.client()), done, failed)

    def await_end(self, job: str) -> None:
        """Have `job_ended` emitted for a new job, even if the job ends before it is seen."""
        if job in self.jobs and self.jobs[job].ended:
            return
        self._awaited.add(job)

    def refresh_status(self) -> None:
        self._asked_at = time.monotonic()
        self._status.poll(lambda: self.client().status())

    def close(self) -> None:
        """Returns at once. The connection closes when the calls in flight have ended."""
        if not self.workers.stopped.is_set():
            self._timer.stop()
            self.workers.stop()
            threading.Thread(target=self._close_client, daemon=True).start()

    def _close_client(self) -> None:
        for thread in self.workers.threads:
            thread.join()
        if self._client and self._client is not self._pool:
            self._client.close()

    def _watch(self) -> None:
        stopped, pool = self.workers.stopped, self._pool
        while not stopped.is_set():
            try:
                self._client = self._client or (
                    Client(pool) if pool is None or isinstance(pool, str) else pool
                )
                self._opened.set()
                for changes in self._client.watch():
                    if stopped.is_set():
                        return
                    self.workers.post(partial(self._take, changes))
            except (MaxrmError, OSError) as error:
                problem = str(described(error) if isinstance(error, OSError) else error)
                self.workers.post(partial(self._set_problem, problem))
                self._opened.set()
            stopped.wait(_RETRY_S)

    def _take(self, changes: Changes) -> None:
        self._set_problem(changes.problem)
        if changes.problem:
            return
        self._heard_at = time.monotonic()
        if changes.reset:
            self.hosts, self.jobs = {}, {}
            self.reset.emit()
            self.refresh_status()
        if changes.removed_hosts:
            self.hosts = {n: h for n, h in self.hosts.items() if n not in changes.removed_hosts}
            self.hosts_removed.emit(changes.removed_hosts)
            self.refresh_status()
        if changes.hosts:
            self.hosts.update((host.name, host) for host in changes.hosts)
            self.hosts_changed.emit(changes.hosts)
        if changes.jobs:
            self._take_jobs(changes.jobs)

    def _take_jobs(self, jobs: tuple[JobInfo, ...]) -> None:
        ended = []
        for job in jobs:
            self.jobs[job.id] = job
            if not job.ended:
                self._awaited.add(job.id)
            elif job.id in self._awaited:
                self._awaited.remove(job.id)
                ended.append(job)
        self.jobs_changed.emit(jobs)
        for job in ended:
            if job.user == self.user:
                self.job_ended.emit(job)

    def _take_status(self, status: PoolStatus) -> None:
        self.status = status
        self.status_changed.emit()

    def _set_problem(self, problem: str) -> None:
        if problem != self.problem:
            self.problem = problem
            self.problem_changed.emit(problem)

    def _tick(self) -> None:
        now = time.monotonic()
        if self.problem or self._heard_at is None:
            return
        if now - self._heard_at > _SILENCE_S:
            self._set_problem("the scheduler does not answer")
        elif now - self._asked_at > _STATUS_S:
            self.refresh_status()
