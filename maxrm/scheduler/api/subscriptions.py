"""Long polls: clients that wait for jobs, and clients that watch the whole pool.

A client keeps its subscription by repeating its request. One that stops is dropped.
"""

import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from maxrm.model.errors import MaxrmError, NotFound, Refused
from maxrm.model.jobs import JobInfo, split_id
from maxrm.model.status import Changes
from maxrm.scheduler.api import job_lookup
from maxrm.scheduler.api.context import RequestContext
from maxrm.scheduler.api.handlers.job_queries import PAGE, PAGE_BYTES, list_jobs
from maxrm.scheduler.api.host_views import host_info
from maxrm.scheduler.api.job_views import ArrayTasks, JobViews
from maxrm.scheduler.api.server import MAX_ANSWER_BYTES, RpcCall, RpcServer
from maxrm.scheduler.core.events import Asked
from maxrm.scheduler.core.state.jobs import Job, Submission
from maxrm.wire.rpc.requests import AwaitJobs, ListJobs, Watch
from maxrm.wire.transport.codec import encode

_SUBSCRIBER_TIMEOUT_S = 10.0
_MAX_WAITS = 20_000
_MAX_WATCHERS = 200
_WINDOW_BYTES = 32 * PAGE_BYTES  # that a new watcher is sent before it has to ask again
_HISTORY_WATCHED = 100_000  # submissions


class Subscriptions(Protocol):
    """All the open requests of one type."""

    def subscribe(self, call: RpcCall, request: Any) -> None:
        """Take a new request, or a repeat that keeps an open one alive."""

    def jobs_changed(self, touched: dict[int, Submission]) -> None:
        """Called after a commit, with the submissions that it changed."""

    def send_backlog(self) -> bool:
        """Send one page that a subscriber is ready for. Returns False if there was none."""

    def tick(self) -> None:
        """Called four times a second, to drop silent subscribers and send batched changes."""


@dataclass(slots=True, eq=False)
class _Wait:
    call: RpcCall
    request: AwaitJobs
    ids: tuple[str, ...]
    left: list[str]  # the jobs still waited for; only the last is checked
    asked_at: float


def _is_over_limit(subscribers: Collection["_Wait | _Watcher"], user: str, most: int) -> bool:
    """Each user may always have a twentieth of the limit, so nobody can shut the others out."""
    return len(subscribers) >= most and sum(f.call.user == user for f in subscribers) >= most // 20


class JobWaits:
    """Answers each AwaitJobs once, when all of its jobs have reached the state that it names."""

    def __init__(self, context: RequestContext, server: RpcServer) -> None:
        self._context, self._server = context, server
        self._waits: dict[bytes, _Wait] = {}
        self._by_number: dict[int, list[_Wait]] = {}

    def subscribe(self, call: RpcCall, request: AwaitJobs) -> None:
        wait = self._waits.get(call.id)
        if wait is None:
            if _is_over_limit(self._waits.values(), call.user, _MAX_WAITS):
                raise Refused(f"{_MAX_WAITS} clients are waiting already; name many jobs in one")
            ids = job_lookup.resolve(self._context, call.user, request.jobs)
            wait = self._waits[call.id] = _Wait(call, request, ids, list(ids), 0.0)
            self._check(wait)
        wait.call, wait.asked_at = call, time.monotonic()
        if wait.left:
            self._server.send_status(call, "pending")

    def jobs_changed(self, touched: dict[int, Submission]) -> None:
        for number in self._by_number.keys() & touched.keys():
            for wait in self._by_number.pop(number):
                self._check(wait)

    def send_backlog(self) -> bool:
        return False

    def tick(self) -> None:
        gone_at = time.monotonic() - _SUBSCRIBER_TIMEOUT_S
        for wait in [wait for wait in self._waits.values() if wait.asked_at < gone_at]:
            del self._waits[wait.call.id]
            self._by_number[split_id(wait.left[-1])[0]].remove(wait)

    def _check(self, wait: _Wait) -> None:
        while wait.left and self._is_met(wait.request, wait.left[-1]):
            wait.left.pop()
        if wait.left:
            self._by_number.setdefault(split_id(wait.left[-1])[0], []).append(wait)
            return
        del self._waits[wait.call.id]
        try:
            self._server.answer(wait.call, self._rows(wait))
        except MaxrmError as error:
            self._server.answer(wait.call, error)

    def _rows(self, wait: _Wait) -> list[JobInfo]:
        views, rows, size = JobViews(self._context.core, wait.call.user), [], 0
        for id in wait.ids:
            rows.append(row := views.row(*job_lookup.look_up(self._context, id)))
            size += len(encode(row))
            if size > MAX_ANSWER_BYTES:
                raise Refused(
                    f"the wait is over, but these {len(wait.ids)} jobs take over 64 MiB to "
                    "describe; name whole arrays or fewer jobs, or see 'maxrm jobs --all'"
                )
        return rows

    def _is_met(self, request: AwaitJobs, id: str) -> bool:
        if job_lookup.has_ended(self._context, id):
            return True
        core = self._context.core
        run = core.runs.get(id)
        if request.until == "settled":
            return not (
                id in core.migration.moves
                or id in core.migration.queued_moves
                or (run and run.evicting)
            )
        if request.until == "ended":
            return False
        if run is None:
            submission = core.state.submissions[split_id(id)[0]]
            return split_id(id)[1] is None and submission.is_array and bool(submission.started_at)
        return run.job.phase != "starting" and run.attempt.number > request.after_attempt


@dataclass(slots=True)
class _Watcher:
    call: RpcCall
    asked_at: float
    listed_to: tuple[int, int] | None  # None once it has had every job
    sent_bytes: int = 0  # of the listing, since it last asked


class PoolWatchers:
    """Sends each Watch all hosts and jobs, in pages, and from then on those that change."""

    def __init__(self, context: RequestContext, server: RpcServer) -> None:
        self._context, self._server = context, server
        self._watchers: dict[tuple[bytes, bytes], _Watcher] = {}
        self._touched: dict[int, Submission] = {}
        self._hosts = context.core.hosts  # a new pool file replaces it

    def subscribe(self, call: RpcCall, request: Watch) -> None:
        core, key = self._context.core, (call.peer, call.id)
        if watcher := self._watchers.get(key):
            watcher.asked_at, watcher.sent_bytes = time.monotonic(), 0
            self._server.send_status(call, "pending")
            return
        if _is_over_limit(self._watchers.values(), call.user, _MAX_WATCHERS):
            raise Refused(f"{_MAX_WATCHERS} programs are watching the pool already")
        recent = max(core.state.ledger.next_number - _HISTORY_WATCHED, 0)
        first = min(recent, min(core.state.submissions, default=recent))
        watcher = self._watchers[key] = _Watcher(call, time.monotonic(), (first, -1))
        hosts = tuple(host_info(core, host) for host in core.hosts.rows)
        self._server.answer(call, Changes(reset=True, hosts=hosts, jobs=self._next_page(watcher)))

    def jobs_changed(self, touched: dict[int, Submission]) -> None:
        if self._watchers:
            self._touched.update(touched)

    def send_backlog(self) -> bool:
        for watcher in self._watchers.values():
            if watcher.listed_to and watcher.sent_bytes < _WINDOW_BYTES:
                page = encode(Changes(jobs=self._next_page(watcher)))
                watcher.sent_bytes += len(page)
                self._server.answer_encoded(watcher.call, page)
                return True
        return False

    def tick(self) -> None:
        core, gone_at = self._context.core, time.monotonic() - _SUBSCRIBER_TIMEOUT_S
        self._watchers = {key: w for key, w in self._watchers.items() if w.asked_at > gone_at}
        removed: tuple[str, ...] = ()
        if core.hosts is not self._hosts:
            removed = tuple(self._hosts.by_name.keys() - core.hosts.by_name.keys())
            self._hosts = core.hosts
            core.changed_hosts.update(core.hosts.by_name)
        names = core.changed_hosts & core.hosts.by_name.keys() if self._watchers else set()
        core.changed_hosts.clear()
        hosts = tuple(host_info(core, core.hosts.by_name[name]) for name in names)
        tasks = ArrayTasks(core)
        touched = self._next_touched(tasks)
        for watcher in self._watchers.values() if hosts or touched else ():
            views = JobViews(core, watcher.call.user, tasks)
            jobs = tuple(views.row(*row) for row in touched)
            self._server.answer(
                watcher.call, Changes(hosts=hosts, jobs=jobs, removed_hosts=removed)
            )

    def _next_touched(self, tasks: ArrayTasks) -> list[tuple[Submission, Job | None]]:
        """A page of the changed jobs. Each is sized as its own user sees it, which is largest."""
        rows: list[tuple[Submission, Job | None]] = []
        size = 0
        while self._touched and len(rows) < PAGE and size < PAGE_BYTES:
            number, submission = self._touched.popitem()
            with suppress(NotFound):  # the history may have dropped it since
                rows.append(row := job_lookup.look_up(self._context, str(number)))
                size += len(encode(JobViews(self._context.core, submission.user, tasks).row(*row)))
        return rows

    def _next_page(self, watcher: _Watcher) -> tuple[JobInfo, ...]:
        assert watcher.listed_to
        request = ListJobs(ended=True, fold=True, after=watcher.listed_to)
        page = list_jobs(self._context, Asked(watcher.call.id, watcher.call.user, request))
        watcher.listed_to = page.next
        jobs: tuple[JobInfo, ...] = page.jobs
        return jobs
