"""Gives an Executor's calls to workers, and keeps as many workers as the calls need.

A worker is shared, and makes one call after another, unless it is the own job of one call. Such a
call is settled when its job has ended, so that the job's state tells the call's.
"""

import math
import socket
import threading
import time
from contextlib import suppress

from maxrm.client.calls.worker_jobs import WorkerJobs
from maxrm.client.calls.workers import Call, Worker, Workers
from maxrm.model.errors import MaxrmError, Refused, Unavailable
from maxrm.model.jobs import JobInfo

_IDLE_S = 5.0
_LEAST_STARTING = 4
_EXIT_S, _FORGET_S = 10.0, 15.0  # a worker that is to leave is cancelled, and then not waited for
_REFUSED_PAUSE_S = 5.0
_MOST_UNREACHED = 3


class Dispatcher:
    """Any thread may call its methods. It has a thread of its own while it has workers."""

    def __init__(self, jobs: WorkerJobs, max_workers: float) -> None:
        self._jobs, self._max_workers = jobs, max_workers
        self._lock = threading.RLock()
        self._waiting: dict[Call, None] = {}  # in order
        self._workers = Workers(jobs)
        self._settled: list[Call] = []
        self._thread: threading.Thread | None = None
        self._wake: socket.socket | None = None
        self._is_closing = False
        self._grow_at = 0.0

    def add(self, call: Call) -> None:
        """Raises at once if the call needs a job now, and the pool refuses that."""
        with self._lock:
            if self._is_closing:
                raise RuntimeError("cannot schedule new futures after shutdown")
            self._waiting[call] = None
            try:
                if not self._jobs.may_be_shared:
                    self._give_own_job(call)
                elif not self._workers:
                    self._workers.start(call, is_shared=True)
            except BaseException:
                del self._waiting[call]
                raise
            self._review_soon()

    def job_of(self, call: Call) -> str:
        """The id of the call's job. If the call is not over, that job then makes no other."""
        with self._lock:
            if call.is_over and not call.worker:
                call.worker = Worker(self._jobs.record_cancelled(call.name), is_shared=False)
            elif not call.worker and call is next(iter(self._waiting)) and (spare := self._spare()):
                self._assign(call, spare[0])
            elif not call.worker:
                self._give_own_job(call)
            assert call.worker
            if not call.is_over:
                call.worker.is_shared = False
                self._review_soon()
            return call.worker.id

    def cancel(self, call: Call) -> None:
        with self._lock:
            if call.is_over:
                return
            if call.worker:
                self._workers.cancel(call.worker)
                self._waiting.pop(call, None)
            else:
                self._end(call)
            self._review_soon()

    def close(self, *, wait: bool) -> None:
        """Take no more calls."""
        with self._lock:
            self._is_closing, thread = True, self._thread
            if thread:
                self._review_soon()
            else:
                self._jobs.client.close()
        if wait and thread and thread is not threading.current_thread():
            thread.join()

    def _review_soon(self) -> None:
        if self._wake:
            with suppress(BlockingIOError):
                self._wake.send(b"\0")
        else:
            self._wake, woken = socket.socketpair()
            self._wake.setblocking(False)
            self._thread = threading.Thread(target=self._run, args=[woken], name="maxrm executor")
            self._thread.start()

    def _run(self, woken: socket.socket) -> None:
        is_done = False
        while not is_done:
            with self._lock:
                is_busy = self._review()
                settled, self._settled = self._settled, []
                wait = self._workers.waiter(woken)
                is_done = not (self._workers or self._waiting or settled)
                if is_done:
                    self._stop()
            for call in settled:
                call.settle()
            if not (is_busy or settled or is_done):
                wait()
        woken.close()

    def _stop(self) -> None:
        assert self._wake
        self._wake.close()
        self._wake = self._thread = None
        if self._is_closing:
            self._jobs.client.close()

    def _review(self) -> bool:
        """Do what is due. True if a worker has said something, so that more may be due."""
        try:
            self._manage_jobs()
            return self._workers.talk(self._end)
        except Exception as error:
            self._give_up(error if isinstance(error, MaxrmError) else MaxrmError(repr(error)))
            return False

    def _manage_jobs(self) -> None:
        try:
            for worker, job in self._workers.poll():
                self._job_ended(worker, job)
            self._assign_waiting()
            self._grow()
            self._shrink()
        except Unavailable:
            # Jobs outlive their scheduler, so it is waited for until this program ends.
            if not threading.main_thread().is_alive():
                raise

    def _give_up(self, error: MaxrmError) -> None:
        for call in {*self._waiting, *(w.call for w in self._workers if w.call)}:
            call.error = error
            self._end(call)
        for worker in self._workers:
            self._workers.forget(worker)

    def _spare(self) -> list[Worker]:
        """The shared workers that have no call. Those that are ready for one come first."""
        spare = [worker for worker in self._workers if worker.is_shared and not worker.call]
        return sorted(spare, key=lambda worker: not worker.is_ready)

    def _room(self) -> float:
        taken = (w.is_shared or bool(w.call and not w.is_held) for w in self._workers)
        return self._max_workers - sum(taken)

    def _unassigned(self) -> int:
        """How many of the waiting calls have no held job."""
        return len(self._waiting) - sum(w.call in self._waiting for w in self._workers)

    def _first_unassigned(self) -> Call | None:
        return next((call for call in self._waiting if not call.worker), None)

    def _assign_waiting(self) -> None:
        spare = self._spare()
        while call := next(iter(self._waiting), None):
            if not call.worker and spare and spare[0].is_ready:
                self._assign(call, spare.pop(0))
            elif call.worker and self._room() > 0:
                self._workers.release(call.worker)
                del self._waiting[call]
            elif call.worker and spare:
                spare.pop().dismiss()
            else:
                return

    def _assign(self, call: Call, worker: Worker) -> None:
        call.worker, worker.call = worker, call
        if not worker.is_held:
            del self._waiting[call]

    def _give_own_job(self, call: Call) -> None:
        is_first = call is next(iter(self._waiting))
        is_held = self._max_workers < math.inf and not (is_first and self._room() > 0)
        self._assign(call, self._workers.start(call, is_shared=False, is_held=is_held))

    def _grow(self) -> None:
        """At most double the workers at a time, as a few may finish the calls before more start."""
        call = self._first_unassigned()
        if not call or time.monotonic() < self._grow_at:
            return
        working = sum(bool(w.call and w.call.has_started) for w in self._workers)
        wanted = min(self._unassigned(), max(working, _LEAST_STARTING)) - len(self._spare())
        try:
            if not self._jobs.may_be_shared:
                self._give_own_job(call)
                return
            for _ in range(int(min(wanted, self._room()))):
                self._workers.start(call, is_shared=True)
        except Refused as error:
            if any(worker.is_shared for worker in self._workers):
                self._grow_at = time.monotonic() + _REFUSED_PAUSE_S
            else:
                call.error = error
                self._end(call)

    def _shrink(self) -> None:
        now, is_needed = time.monotonic(), self._unassigned() > 0
        is_last = self._is_closing or not threading.main_thread().is_alive()
        for worker in self._workers:
            if worker.call or (is_needed and worker.is_shared):
                worker.needed_at = now
            elif worker.leaving_since is None:
                if is_last or now > worker.needed_at + _IDLE_S:
                    worker.dismiss()
            elif now > worker.leaving_since + _FORGET_S:
                self._workers.forget(worker)
            elif not worker.is_cancelled and (
                now > worker.leaving_since + _EXIT_S or not worker.linked_at
            ):
                self._workers.cancel(worker)

    def _end(self, call: Call) -> None:
        self._waiting.pop(call, None)
        call.is_over, call.pickled = True, b""
        self._settled.append(call)

    def _job_ended(self, worker: Worker, job: JobInfo) -> None:
        call = worker.call
        # It may be that no worker can start, so each such failure must use up a call.
        is_unused = worker.is_shared and not (call or worker.calls_made)
        if is_unused and (call := self._first_unassigned()):
            self._assign(call, worker)
        has_exited = job.exit_code is not None and job.started_at is not None
        could_leave_one = call and (call.has_started or not self._jobs.are_reachable)
        if call and could_leave_one and has_exited and not call.outcome:
            call.outcome = self._jobs.left_outcome(job)
        self._workers.forget(worker)
        if call and not worker.is_cancelled and self._deserves_another(call, worker, job):
            call.worker, call.has_started = None, False
            self._waiting = {call: None} | self._waiting
            if not worker.is_shared or job.attempts[-1].outcome != "not_started":
                self._give_own_job(call)
        elif call:
            self._end(call)

    def _deserves_another(self, call: Call, worker: Worker, job: JobInfo) -> bool:
        """Whether a call whose worker has ended is to get a new one."""
        if job.state == "cancelled" or not job.attempts:
            return False
        outcome = job.attempts[-1].outcome
        if outcome in ("time_limit", "memory_limit"):  # earlier calls may be to blame
            return worker.calls_made > 0 and self._jobs.spec.restart
        if outcome == "completed" and not call.has_started and not call.outcome:
            call.unreached += 1  # it gave up waiting for this program
            if call.unreached == _MOST_UNREACHED:
                call.error = Unavailable(
                    f"job {job.id} cannot be reached: {self._workers.link_problem}"
                )
            return not call.error
        return self._jobs.change_to_home(job)
