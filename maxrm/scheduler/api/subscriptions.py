"""Clients that wait for jobs, or watch the whole pool. They keep their place by asking again."""

import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from maxrm.model.errors import MaxrmError, NotFound, Refused
from maxrm.model.jobs import JobInfo, split_id
from maxrm.model.status import Changes
from maxrm.scheduler.api import job_lookup
from maxrm.scheduler.api.context import RequestContext
from maxrm.scheduler.api.handlers.job_queries import PAGE, PAGE_BYTES, list_jobs
from maxrm.scheduler.api.handlers.pool_status import host_info
from maxrm.scheduler.api.job_views import ArrayTasks, JobViews
from maxrm.scheduler.api.server import MOST_ANSWER_BYTES, RpcCall, RpcServer
from maxrm.scheduler.core.events import Asked
from maxrm.scheduler.core.state.jobs import Job, Submission
from maxrm.wire.rpc.requests import AwaitJobs, ListJobs
from maxrm.wire.transport.codec import encode

_PATIENCE_S = 10.0
_MOST_WAITS = 20_000
_MOST_WATCHERS = 200
_WINDOW_BYTES = 32 * PAGE_BYTES  # that a new watcher is sent before it has to ask again
_HISTORY_WATCHED = 100_000  # submissions


@dataclass(slots=True, eq=False)
class _Wait:
    visit: RpcCall
    request: AwaitJobs
    ids: tuple[str, ...]
    left: list[str]  # the last is the one that is looked at
    asked_at: float


def _is_crowded(followers: Collection["_Wait | _Watcher"], user: str, most: int) -> bool:
    """A twentieth of the limit is each user's in any case, so nobody can shut the others out."""
    return len(followers) >= most and sum(f.visit.user == user for f in followers) >= most // 20


class JobWaits:
    def __init__(self, desk: RequestContext, door: RpcServer) -> None:
        self._desk, self._door = desk, door
        self._waits: dict[bytes, _Wait] = {}
        self._by_number: dict[int, list[_Wait]] = {}

    def ask(self, visit: RpcCall, request: AwaitJobs) -> None:
        wait = self._waits.get(visit.id)
        if wait is None:
            if _is_crowded(self._waits.values(), visit.user, _MOST_WAITS):
                raise Refused(f"{_MOST_WAITS} clients are waiting already; name many jobs in one")
            ids = job_lookup.resolve(self._desk, visit.user, request.jobs)
            wait = self._waits[visit.id] = _Wait(visit, request, ids, list(ids), 0.0)
            self._look(wait)
        wait.visit, wait.asked_at = visit, time.monotonic()
        if wait.left:
            self._door.put_off(visit, "pending")

    def follow(self, touched: dict[int, Submission]) -> None:
        for number in self._by_number.keys() & touched.keys():
            for wait in self._by_number.pop(number):
                self._look(wait)

    def expire(self) -> None:
        gone_at = time.monotonic() - _PATIENCE_S
        for wait in [wait for wait in self._waits.values() if wait.asked_at < gone_at]:
            del self._waits[wait.visit.id]
            self._by_number[split_id(wait.left[-1])[0]].remove(wait)

    def _look(self, wait: _Wait) -> None:
        while wait.left and self._is_met(wait.request, wait.left[-1]):
            wait.left.pop()
        if wait.left:
            self._by_number.setdefault(split_id(wait.left[-1])[0], []).append(wait)
            return
        del self._waits[wait.visit.id]
        try:
            self._door.answer(wait.visit, self._rows(wait))
        except MaxrmError as error:
            self._door.answer(wait.visit, error)

    def _rows(self, wait: _Wait) -> list[JobInfo]:
        views, rows, size = JobViews(self._desk.core, wait.visit.user), [], 0
        for id in wait.ids:
            rows.append(row := views.row(*job_lookup.look_up(self._desk, id)))
            size += len(encode(row))
            if size > MOST_ANSWER_BYTES:
                raise Refused(
                    f"the wait is over, but these {len(wait.ids)} jobs take over 64 MiB to "
                    "describe; name whole arrays or fewer jobs, or see 'maxrm jobs --all'"
                )
        return rows

    def _is_met(self, request: AwaitJobs, id: str) -> bool:
        if job_lookup.has_ended(self._desk, id):
            return True
        core = self._desk.core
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
    visit: RpcCall
    asked_at: float
    listed_to: tuple[int, int] | None  # None once it has had every job
    sent_bytes: int = 0  # of the listing, since it last asked


class PoolWatchers:
    def __init__(self, desk: RequestContext, door: RpcServer) -> None:
        self._desk, self._door = desk, door
        self._watchers: dict[tuple[bytes, bytes], _Watcher] = {}
        self._touched: dict[int, Submission] = {}

    def ask(self, visit: RpcCall) -> None:
        core, key = self._desk.core, (visit.peer, visit.id)
        if watcher := self._watchers.get(key):
            watcher.asked_at, watcher.sent_bytes = time.monotonic(), 0
            self._door.put_off(visit, "pending")
            return
        if _is_crowded(self._watchers.values(), visit.user, _MOST_WATCHERS):
            raise Refused(f"{_MOST_WATCHERS} programs are watching the pool already")
        recent = max(core.state.ledger.next_number - _HISTORY_WATCHED, 0)
        first = min(recent, min(core.state.submissions, default=recent))
        watcher = self._watchers[key] = _Watcher(visit, time.monotonic(), (first, -1))
        hosts = tuple(host_info(core, host) for host in core.hosts.rows)
        self._door.answer(visit, Changes(reset=True, hosts=hosts, jobs=self._next_page(watcher)))

    def follow(self, touched: dict[int, Submission]) -> None:
        if self._watchers:
            self._touched.update(touched)

    def list_more(self) -> bool:
        """Send one more page to a new watcher. False if none is ready for one."""
        for watcher in self._watchers.values():
            if watcher.listed_to and watcher.sent_bytes < _WINDOW_BYTES:
                page = encode(Changes(jobs=self._next_page(watcher)))
                watcher.sent_bytes += len(page)
                self._door.answer_encoded(watcher.visit, page)
                return True
        return False

    def push(self) -> None:
        core, gone_at = self._desk.core, time.monotonic() - _PATIENCE_S
        self._watchers = {key: w for key, w in self._watchers.items() if w.asked_at > gone_at}
        names = core.changed_hosts & core.hosts.by_name.keys() if self._watchers else set()
        core.changed_hosts.clear()
        hosts = tuple(host_info(core, core.hosts.by_name[name]) for name in names)
        tasks = ArrayTasks(core)
        touched = self._next_touched(tasks)
        for watcher in self._watchers.values() if hosts or touched else ():
            views = JobViews(core, watcher.visit.user, tasks)
            jobs = tuple(views.row(*row) for row in touched)
            self._door.answer(watcher.visit, Changes(hosts=hosts, jobs=jobs))

    def _next_touched(self, tasks: ArrayTasks) -> list[tuple[Submission, Job | None]]:
        """A page of the changed jobs. Each is measured as its own user sees it, the longest way."""
        rows: list[tuple[Submission, Job | None]] = []
        size = 0
        while self._touched and len(rows) < PAGE and size < PAGE_BYTES:
            number, submission = self._touched.popitem()
            with suppress(NotFound):  # the history may have dropped it since
                rows.append(row := job_lookup.look_up(self._desk, str(number)))
                size += len(encode(JobViews(self._desk.core, submission.user, tasks).row(*row)))
        return rows

    def _next_page(self, watcher: _Watcher) -> tuple[JobInfo, ...]:
        assert watcher.listed_to
        request = ListJobs(ended=True, fold=True, after=watcher.listed_to)
        page = list_jobs(self._desk, Asked(watcher.visit.id, watcher.visit.user, request))
        watcher.listed_to = page.next
        jobs: tuple[JobInfo, ...] = page.jobs
        return jobs
