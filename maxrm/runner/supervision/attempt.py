"""One attempt in its supervisor. It receives events, asks `attempt_policy`, and acts on the job."""

import math
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from maxrm.model.jobs import Outcome
from maxrm.runner.job_setup.program import CannotStart
from maxrm.runner.messages import AttemptOrder, FromSupervisor
from maxrm.runner.supervision import attempt_policy, leftovers
from maxrm.runner.supervision.attempt_policy import (
    AttemptConditions,
    CheckpointFailure,
    EndRequest,
    Step,
)
from maxrm.runner.supervision.attendance import Attendance
from maxrm.runner.supervision.job import SupervisedJob, SupervisorContext
from maxrm.runner.supervision.predump_check import PredumpCheck
from maxrm.runner.supervision.reports import STATUS_S, AttemptReports
from maxrm.runner.supervision.saving import Saver
from maxrm.runner.supervision.slave_link import SlaveLink
from maxrm.runner.supervision.watchdog import FileProbe
from maxrm.wire.messages import orders
from maxrm.wire.messages.link import AccessService
from maxrm.wire.messages.owner import Verdict
from maxrm.wire.transport.loop import Timer, boot_clock

if TYPE_CHECKING:
    from maxrm.runner.supervision.access import JobAccess

_SAMPLE_S, _FAST_SAMPLE_S = 1.0, 0.2
_KILL_AGAIN_S = 0.05
# A killed process that takes longer than this is stuck in the kernel, and will never run again.
_DYING_S = 3.0


class SupervisedAttempt:
    """Calls `report` with each change. The last report is AttemptEnded."""

    def __init__(
        self,
        order: orders.StartAttempt,
        context: SupervisorContext,
        report: Callable[[FromSupervisor], object],
    ) -> None:
        self.order = order
        self._key = order.job, order.attempt
        self._context = context
        self._report = report
        self._job = SupervisedJob(
            order, context, self._on_client_gone, self._review_soon, self._is_current
        )
        self._conditions = AttemptConditions(
            launch=order.launch,
            movable=not context.unmovable,
            lease_until=order.clock + order.lease_s,
            closed=order.closed,
            paused=order.paused,
            verdict=None if order.launch.guest else attempt_policy.RUN,
            awaits_verdict=order.launch.guest,
            verdict_since=boot_clock(),
        )
        self.slave = SlaveLink(context, order, self._on_verdict)
        self._timer: Timer | None = None
        self.reports = AttemptReports(self._key, self._job, self._conditions, report)
        self._access: JobAccess | None = None
        self._sampled_at = boot_clock()
        self._attendance = Attendance(self._job)
        self._has_idled = False
        has_had_notice = order.image and attempt_policy.notice_in_s(self._conditions) <= 0
        self._notice = None if has_had_notice else order.launch.time_notice
        watched = partial(self._watched, "checkpoint")
        self._saver = Saver(order, self._job, self._conditions, self.reports, report, watched)
        self._end_request: EndRequest | None = None
        self._result: attempt_policy.AttemptResult | None = None
        self._kill_at = math.inf
        self._sweep_at = math.inf  # from then on, only leftovers that read a pipe may go on
        self._sleep_pending = False
        self._busy = False  # a blocking step is under way, so events are only recorded
        self._deferred_orders: list[AttemptOrder] = []  # carried out after that step
        self._saving_for: EndRequest | None = None
        self._is_replaced = False
        self._predump_check = PredumpCheck(context.loop, self.on_order, report)
        self._killed_at = math.inf
        self._probe = FileProbe(self._job.paths)
        self._finished = False
        self._staged = order.launch.spool is None
        if not self._staged:
            self._job.stage_in(self._on_staged)

    def begin(self) -> None:
        if self._conditions.awaits_verdict:  # ask the monitor slave first, and prepare meanwhile
            self._timer = self._context.loop.call_later(0, self.review)
        else:
            self.review()

    def serve(self, service: AccessService, end: socket.socket) -> None:
        """Take a channel of `exec`, `forward` or `signal`."""
        if self._finished or not self._job.started or (service.job, service.attempt) != self._key:
            end.close()  # the client then asks the scheduler where the job is
            return
        if not self._access:
            from maxrm.runner.supervision.access import JobAccess

            tmpdir = self._context.layout.tmpdir(self.order.job)
            self._access = JobAccess(self._context.loop, self._job, tmpdir, self.review)
        self._access.serve(service, end)

    def on_order(self, order: AttemptOrder) -> None:
        conditions = self._conditions
        self._refresh()
        if isinstance(order, orders.StopAttempt):
            self._is_replaced |= order.outcome in ("lost", "migrated")
        if self._deferred_orders or (self._busy and not isinstance(order, orders.Renew)):
            self._deferred_orders.append(order)
            if isinstance(order, orders.Renew):
                conditions.lease_until = order.clock + order.lease_s
            return
        if not isinstance(order, orders.Renew):
            self._predump_check.cancel()
        match order:
            case orders.Renew():
                conditions.lease_until = order.clock + order.lease_s
                conditions.closed = order.closed
                conditions.paused = order.attempts[0][2]
                for limit_s in order.time_limits_s:
                    conditions.launch = replace(conditions.launch, time_limit_s=limit_s)
            case orders.SetPaused():
                conditions.paused = order.paused
            case orders.CheckpointAttempt():
                self._on_checkpoint_order(order)
            case orders.StopAttempt():
                self._request_end(attempt_policy.end_for_stop_order(order.outcome))
        self.review()

    def _on_checkpoint_order(self, order: orders.CheckpointAttempt) -> None:
        conditions = self._conditions
        if order.useful_for_s and self._job.running:
            self._predump_check.begin(order, [each.pid for each in self._job.tree.members()])
            return
        conditions.paused |= order.pause
        if self._access and order.pause:
            wiring = conditions.launch.interactive
            self._access.prepare_for_move(wiring.serves if wiring else "")
        elif self._access and order.in_transit:
            self._access.commands.end_all("the job had to move")
        if self._end_request or self._result:
            self._saver.report(CheckpointFailure("it is ending"))
        else:
            self._saver.save_as_ordered(order)

    def end(self, request: EndRequest) -> None:
        self._request_end(request)
        self.review()

    def review(self) -> None:
        """Make the job's state match the conditions, and schedule the next review."""
        if self._finished or self._busy:
            return
        self._refresh()
        if not (self._end_request or self._result or self._deferred_orders):
            self._apply_policy()
        if self._deferred_orders:
            later, self._deferred_orders = self._deferred_orders, []
            for order in later:
                self.on_order(order)
            return
        if self._access:
            self._access.catch_up()
        if self._end_request or self._result:
            if self._access:
                self._access.commands.end_all("the job has ended")
            self._job.limits.throttle(None)  # it has only seconds to save its state and to exit
            if self._end_processes():
                return
        self.reports.send_changes()
        if self._timer:
            self._timer.cancel()
        self._timer = self._context.loop.call_later(self._next_review_s(), self.review)

    def _refresh(self) -> None:
        job, conditions = self._job, self._conditions
        conditions.now, conditions.wall = boot_clock(), time.time()
        if job.started and not (self._finished or self._busy):
            job.tree.reap()
            if job.tree.status is not None and not (self._result or self._saver.lives_in_image):
                self._note_exit(os.waitstatus_to_exitcode(job.tree.status))
        conditions.ran_s, conditions.memory_mib = job.ran_s, job.memory_mib
        is_accessed = bool(self._access and self._access.is_in_use)
        self._attendance.update(conditions, is_accessed=is_accessed)

    def _review_soon(self) -> None:
        self._context.loop.call_later(0, self.review)

    def _apply_policy(self) -> None:
        job, conditions = self._job, self._conditions
        if not job.started and not attempt_policy.must_end(conditions):
            if self._may_start():
                self._start(job.start)
            elif (
                conditions.awaits_verdict
                and self._staged
                and not (job.prepared or self.order.image)
            ):
                self._start(job.prepare)
                if self._may_start() and not (self._result or attempt_policy.must_end(conditions)):
                    self._start(job.start)
            elif self.order.image and (refusal := attempt_policy.refuse_restore(conditions)):
                self._request_end(refusal)
        if job.started:
            if job.running and not attempt_policy.may_run(conditions):
                job.freeze()  # before anything slow
                self.slave.send_ready(frozen=True)
            if attempt_policy.wanted_away(conditions):
                job.lower_priority()
            if conditions.now - self._sampled_at >= self._sample_s():
                self._sampled_at = conditions.now
                job.sample()
                conditions.memory_mib = job.memory_mib
        if job.logs and job.logs.problem:
            self._request_end(EndRequest(*job.logs.problem))
        elif request := attempt_policy.must_end(conditions):
            self._request_end(request)
        elif self._saver.lives_in_image and not conditions.paused:  # its move has been given up
            self._request_end(attempt_policy.eviction("the owner is using the host"))
        elif job.started:
            before_sleep, self._sleep_pending = self._sleep_pending, False
            if not self._result:
                self._saver.save_if_due(before_sleep=before_sleep)
            if before_sleep:
                self.slave.send_ready()
            if attempt_policy.may_run(conditions) and not (self._result or self._deferred_orders):
                job.thaw()
                if not job.limits.has_joined and job.ran_s >= job.limits.join_after_s:
                    job.join_cgroup()
                job.limits.throttle(attempt_policy.throttle(conditions))
                if self._notice and attempt_policy.notice_in_s(conditions) <= 0:
                    job.signal_script_or_steps(self._notice.signal, to_steps=self._notice.to_steps)
                    self._notice = None

    def _may_start(self) -> bool:
        """A restored job stays frozen while it is paused, but a fresh one would run at once."""
        is_welcome = not attempt_policy.frozen_for(self._conditions)
        is_held_back = self._conditions.paused and self.order.image is None
        return self._staged and is_welcome and not is_held_back

    def _is_current(self) -> bool:
        """Whether no other attempt of the job can be running. Any thread may call this."""
        is_leased = self.order.launch.leased
        return not self._is_replaced and not (
            is_leased and boot_clock() >= self._conditions.lease_until
        )

    @contextmanager
    def _watched(self, step: Step) -> Iterator[None]:
        """Wrap a step that may block on the job's files. The conditions are current afterwards."""
        self._busy = True
        try:
            with self._context.watchdog.watching(partial(self._while_blocked, step)):
                yield
            self.slave.catch_up()
        finally:
            self._busy, self.reports.note = False, ""
        self._refresh()

    def _while_blocked(self, step: Step, waited_s: float) -> None:
        """Handle events during a blocking step. This runs in the watchdog's thread."""
        self._context.take_orders()
        self.slave.catch_up()
        self._refresh()
        stops = (
            attempt_policy.end_for_stop_order(o.outcome)
            for o in self._deferred_orders
            if isinstance(o, orders.StopAttempt)
        )
        request = min(
            filter(None, (*stops, self._end_request, self._saving_for)),
            key=lambda d: d.save,
            default=None,
        )
        hung_s = self._probe.silent_s()
        self.reports.note = (
            f"it waits for the file system of {self._probe.path}" if hung_s >= 1 else ""
        )
        if end := attempt_policy.give_up_waiting(
            self._conditions, step, request, waited_s, (self._probe.path, hung_s)
        ):
            self._give_up(end)
        self.reports.send_changes()

    def _give_up(self, result: attempt_policy.AttemptResult) -> None:
        """End the attempt and its supervisor, so that the blocked step can never resume."""
        self._is_replaced, self._result = True, result
        self._job.tree.kill()
        self._context.retire()
        self._report_end("")

    def _on_staged(self, problem: str) -> None:
        self._staged = True
        if problem:
            outcome: Outcome = "restore_failed" if self.order.image else "not_started"
            self._result = attempt_policy.AttemptResult(outcome, problem)
            self._kill_at = 0.0
        self.review()

    def _start(self, step: Callable[[], None]) -> None:
        try:
            with self._watched("start"):
                step()
        except CannotStart as refusal:
            self._result = attempt_policy.AttemptResult(
                refusal.outcome, str(refusal), refusal.exit_code, kind=refusal.kind
            )
            return
        except (OSError, ValueError) as error:  # no descriptor left, or text it cannot encode
            self._result = attempt_policy.AttemptResult("not_started", f"cannot start it: {error}")
            self._kill_at = 0.0
            return
        if self._job.started:
            self.reports.send_start()

    def _request_end(self, request: EndRequest) -> None:
        job, conditions = self._job, self._conditions
        if first := self._result or self._end_request:
            # The first reason stands, but a later one may be more urgent.
            if not request.save and request.outcome != first.outcome:
                self._kill_at = min(self._kill_at, conditions.now + request.warning_s)
                if self._finished:
                    job.cancel_waits()
            return
        if not self._staged:
            job.cancel_waits()
        self._has_idled = request.idled
        if self._access and request.save:
            self._access.commands.end_all("the job had to leave its host")
        if request.save and job.started and conditions.may_be_saved:
            self._saving_for = request
            image = self._saver.checkpoint()
            self._saving_for = None
            if isinstance(image, CheckpointFailure):
                detail = f"{request.detail}, and it could not be checkpointed: {image.reason}"
                request = attempt_policy.eviction(detail, request.saving_s)
            else:
                request = EndRequest("checkpointed", request.detail)
            if self._result:
                return
        self._end_request, self._kill_at = request, conditions.now
        conditions.leaving = request.save
        if request.warning_s and job.started and attempt_policy.may_execute(conditions):
            if request.save and self._saver.ask_to_save(request.saving_s):
                self._kill_at += request.saving_s
            else:
                job.tree.terminate()
                self._kill_at += request.warning_s
            job.thaw()

    def _note_exit(self, exit_code: int | None) -> None:
        now, limit_mib = self._conditions.now, self.order.launch.memory_mib
        if not self._end_request:
            self._kill_at = now + (leftovers.PIPE_GRACE_S if self._job.running else 0.0)
            self._sweep_at = now + leftovers.GRACE_S
            self._end_request = attempt_policy.ended_by_host(
                self._conditions, self._context.is_terminated()
            )
            if exit_code and self._context.cgroup.ran_out_of_memory():
                self._end_request = EndRequest(
                    "memory_limit", f"it passed its limit of {limit_mib} MiB"
                )
        asked = self._saver.awaits_answer
        if asked and not self._job.tree.expecting(self.order.launch.checkpoint_signal or 0):
            self._sweep_at = now + leftovers.GRACE_S
        self._result = attempt_policy.result_of(
            self.order.launch, exit_code, self._end_request, asked, self._saver.runs_on_after_signal
        )
        if self.order.image and self.order.launch.cpu_baseline:
            unfit = attempt_policy.for_illegal_instruction(self._result, self._job.lacking_features)
            self._result = unfit or self._result

    def _end_processes(self) -> bool:
        """Kill what is overdue. Once no process is left, finish the attempt and return True."""
        job, conditions = self._job, self._conditions
        if not job.tree.reap():
            overdue = conditions.now >= self._kill_at or not attempt_policy.may_execute(conditions)
            if overdue and self._end_request:
                job.kill()
            elif overdue or conditions.now >= self._sweep_at:
                job.kill_leftovers(keep_filters=not overdue)
                self._sweep_at = conditions.now + leftovers.GRACE_S
            if overdue:
                self._killed_at = min(self._killed_at, conditions.now)
            if conditions.now - self._killed_at < _DYING_S or not job.tree.is_stuck():
                return False
            self._context.retire()
        if not self._result:
            status = job.tree.status
            self._note_exit(None if status is None else os.waitstatus_to_exitcode(status))
        self._finished = True
        self._predump_check.cancel()
        if self._timer:
            self._timer.cancel()
        self.slave.close()
        if self._access:
            self._access.close()
        assert self._result
        in_image = (
            self.reports.image is not None and self._result.exit_code is None
        )  # else it saved itself
        with self._watched("finish"):
            job.close_files(self._result.outcome)
        if any(isinstance(order, orders.StopAttempt) for order in self._deferred_orders):
            self._context.loop.call_later(0, job.cancel_waits)
        self._deferred_orders = []
        job.finish(self._result.outcome, in_image, self._report_end)
        return True

    def _report_end(self, staging_problem: str) -> None:
        assert self._result
        self.reports.send_end(self._result, staging_problem, idled=self._has_idled)

    def _sample_s(self) -> float:
        if self._job.limits.throttled_s:  # little changes, and the host has better things to do
            return STATUS_S
        watched = self.order.launch.memory_mib is not None and self._job.running
        return _FAST_SAMPLE_S if watched or self._job.priority_pending else _SAMPLE_S

    def _next_review_s(self) -> float:
        conditions = self._conditions
        if self._end_request or self._result:
            lease_s = attempt_policy.next_deadline_s(conditions, running=False)
            kill_s = min(self._kill_at, self._sweep_at) - conditions.now
            return max(min(kill_s, lease_s), _KILL_AGAIN_S)
        sample_s = self._sampled_at + self._sample_s() - conditions.now
        deadline_s = attempt_policy.next_deadline_s(conditions, self._job.running)
        if self._job.running and self._notice:
            deadline_s = min(deadline_s, attempt_policy.notice_in_s(conditions))
        if self._job.running and not self._job.limits.has_joined:
            deadline_s = min(deadline_s, self._job.limits.join_after_s - self._job.ran_s)
        return min(sample_s if self._job.started else _SAMPLE_S, deadline_s)

    def _on_verdict(self, verdict: Verdict | None) -> None:
        conditions, before = self._conditions, self._conditions.verdict
        if verdict and (before is None or before.cause != verdict.cause):
            self._sleep_pending = verdict.cause in ("sleep", "shutdown")
        if verdict and (before is None or before.action != verdict.action):
            conditions.verdict_since = boot_clock()
        conditions.verdict, conditions.awaits_verdict = verdict, False
        conditions.own = verdict.own if verdict else conditions.own
        self.review()

    def _on_client_gone(self) -> None:
        self.end(EndRequest("abandoned", "its client is gone", attempt_policy.WARNING_S))
