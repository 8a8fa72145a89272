"""Follows an Executor's workers: by a link to each that runs, and else through the scheduler."""

import math
import os
import pickle
import select
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

from maxrm.client.calls.worker_jobs import WorkerJobs
from maxrm.client.calls.worker_link import WorkerLink
from maxrm.client.jobs.launcher_channel import KEEPALIVE_S, ChannelLost
from maxrm.model.errors import MaxrmError, NotFound, Refused
from maxrm.model.jobs import JobInfo

_TAKES_CALLS_S = 600.0  # then other users' jobs get their turn at its CPUs
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.02, 0.5
_MOST_LINKS = 800  # further workers take turns
_FILES_PER_LINK = 4
_TURN_S = 1.0

_numbers = count(1)


@dataclass(eq=False)
class Call:
    """`settle` is called once, with the lock released, when the fields after it tell its end."""

    name: str
    pickled: bytes
    settle: Callable[[], None]
    number: int = field(default_factory=lambda: next(_numbers))
    worker: "Worker | None" = None
    has_started: bool = False
    is_over: bool = False
    outcome: bytes = b""
    error: MaxrmError | None = None
    unreached: int = 0  # how many workers gave up waiting for it


@dataclass(eq=False)
class Worker:
    id: str
    is_shared: bool
    is_held: bool = False
    job: JobInfo | None = None  # as last seen
    link: WorkerLink | None = None
    call: Call | None = None
    calls_made: int = 0
    linked_at: float = 0.0
    takes_calls_until: float = math.inf
    needed_at: float = field(default_factory=time.monotonic)
    leaving_since: float | None = None
    is_cancelled: bool = False

    @property
    def is_ready(self) -> bool:
        return self.link is not None and self.link.held_call is not None

    def dismiss(self) -> None:
        """Have it exit, once it has no call."""
        self.is_shared, self.leaving_since = False, time.monotonic()

    def unlink(self) -> None:
        if self.link:
            self.link.close()
        self.link = None


class Workers:
    """The workers whose jobs have not been seen to end. Its caller holds a lock."""

    def __init__(self, jobs: WorkerJobs) -> None:
        self.link_problem = "it does not answer"  # why a link was last lost
        self._jobs = jobs
        self._by_id: dict[str, Worker] = {}
        self._poll_at, self._pause_s = 0.0, _SHORTEST_PAUSE_S

    def __iter__(self) -> Iterator[Worker]:
        return iter(list(self._by_id.values()))

    def __len__(self) -> int:
        return len(self._by_id)

    def start(self, call: Call, *, is_shared: bool, is_held: bool = False) -> Worker:
        id = self._jobs.submit(call.name, call.pickled, held=is_held)
        self._by_id[id] = Worker(id, is_shared, is_held)
        self._poll_soon()
        return self._by_id[id]

    def release(self, worker: Worker) -> None:
        with suppress(Refused, NotFound):  # it has been cancelled meanwhile
            self._jobs.client.release(worker.id)
        worker.is_held = False
        self._poll_soon()

    def cancel(self, worker: Worker) -> None:
        with suppress(Refused, NotFound):  # it has ended
            self._jobs.client.cancel(worker.id)
        worker.is_shared, worker.is_cancelled = False, True
        self._poll_soon()

    def forget(self, worker: Worker) -> None:
        worker.unlink()
        self._jobs.forget(worker.id)
        del self._by_id[worker.id]

    def waiter(self, woken: socket.socket) -> Callable[[], None]:
        """A function that waits, with no need of the lock, until something may be due."""
        links, waiting = [worker.link for worker in self if worker.link], select.poll()
        for fd in (woken.fileno(), *(link.fileno() for link in links)):
            waiting.register(fd, select.POLLIN)
        due_at = [time.monotonic() + KEEPALIVE_S, *(link.retry_at for link in links)]
        due_at += [self._poll_at] if len(links) < len(self) else []

        def wait() -> None:
            if woken.fileno() in dict(waiting.poll(max(min(due_at) - time.monotonic(), 0) * 1000)):
                woken.recv(4096)

        return wait

    def talk(self, on_made: Callable[[Call], None]) -> bool:
        """Send each linked worker what it is to do, and take its answers. True if there were any.

        `on_made` gets each call that a shared worker has finished.
        """
        has_news = False
        for worker in self:
            if link := worker.link:
                _instruct(worker, link)
                try:
                    for number, outcome in link.receive():
                        has_news = True
                        if worker.call and number == worker.call.number:
                            _note_progress(worker, link, worker.call, outcome, on_made)
                except ChannelLost as error:
                    self.link_problem = error.reason or self.link_problem
                    if worker.is_ready:
                        self._poll_soon()
                    worker.unlink()
        return has_news

    def poll(self) -> list[tuple[Worker, JobInfo]]:
        """If it is time, ask about the workers that have no link. Returns those that have ended."""
        asked_at, ended = time.monotonic(), []
        ids = [worker.id for worker in self if not worker.link]
        if not ids or asked_at < self._poll_at:
            return []
        jobs = self._jobs.client.jobs(*ids)
        self._pause_s = min(self._pause_s * 1.2, _LONGEST_PAUSE_S)
        # A long list costs the scheduler too, so it is asked for less often.
        self._poll_at = asked_at + max(self._pause_s, min(4 * (time.monotonic() - asked_at), 5))
        most_links = min(os.sysconf("SC_OPEN_MAX") // _FILES_PER_LINK, _MOST_LINKS)
        room = most_links - (len(self) - len(ids))
        have_had_turn = [worker for worker in self if _has_had_turn(worker, asked_at)]
        for job in sorted(jobs, key=lambda job: self._by_id[job.id].linked_at):
            worker = self._by_id[job.id]
            worker.job = job
            has_started = job.host and job.attempts and job.attempts[-1].started_at
            if job.ended:
                ended.append((worker, job))
            elif has_started and not self._jobs.are_reachable and worker.call:
                worker.call.has_started = True
            elif has_started and (room > 0 or have_had_turn):
                if (room := room - 1) < 0:
                    have_had_turn.pop().unlink()
                self._link(worker, job)
        return ended

    def _poll_soon(self) -> None:
        self._pause_s = _SHORTEST_PAUSE_S
        self._poll_at = min(self._poll_at, time.monotonic() + _SHORTEST_PAUSE_S)

    def _link(self, worker: Worker, job: JobInfo) -> None:
        now, limit_s = time.monotonic(), job.time_limit_s or math.inf
        if not worker.linked_at:
            # A call that earlier ones have left too little time is made again, if that is allowed.
            may_repeat = self._jobs.spec.restart or limit_s == math.inf
            worker.takes_calls_until = now + min(_TAKES_CALLS_S, limit_s / 10) * may_repeat
        worker.link, worker.linked_at = WorkerLink(self._jobs.client._connection, job), now


def _instruct(worker: Worker, link: WorkerLink) -> None:
    call = worker.call
    if not worker.is_ready or worker.is_cancelled:
        return
    if not call and not worker.is_shared and link.sent_call != 0:
        link.send(0)
    elif call and call.number not in (link.held_call, link.sent_call):
        link.send(call.number, call.pickled)


def _note_progress(
    worker: Worker, link: WorkerLink, call: Call, outcome: bytes, on_made: Callable[[Call], None]
) -> None:
    call.has_started, call.outcome = True, outcome
    result = pickle.loads(outcome)[0] if outcome else b""
    if result and worker.is_shared:
        worker.call, worker.calls_made = None, worker.calls_made + 1
        on_made(call)
        if time.monotonic() >= worker.takes_calls_until:
            worker.dismiss()
    elif result:
        _, trace = pickle.loads(result)
        link.send(-1 if trace else 0)


def _has_had_turn(worker: Worker, now: float) -> bool:
    return bool(worker.link and now > worker.linked_at + _TURN_S and not worker.link.is_carrying)
