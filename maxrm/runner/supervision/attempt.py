"""One attempt inside its supervisor: hears events, asks `attempt_policy`, and acts on the job."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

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
from maxrm.runner.supervision.job import SupervisedJob, SupervisorContext
from maxrm.runner.supervision.slave_link import SlaveLink
from maxrm.runner.supervision.watchdog import FileProbe
from maxrm.wire.messages import orders
from maxrm.wire.messages.owner import Verdict
from maxrm.wire.transport.loop import Timer, boot_clock

_SAMPLE_S, _FAST_SAMPLE_S = 1.0, 0.2
_STATUS_S = 5.0
_KILL_AGAIN_S = 0.05
_DYING_S = (
    3.0  # a killed process that takes longer is stuck in the kernel, and will never run again
)
_VERDICT_S = 1.0  # the scheduler hears of a guest's wait for the slave only if it lasts so long


class SupervisedAttempt:
    """Tells `report` of each change. The last report is AttemptEnded."""

    def __init__(
        self,
        order: orders.StartAttempt,
        place: SupervisorContext,
        report: Callable[[FromSupervisor], object],
    ) -> None:
        self.order = order
        self._key = order.job, order.attempt
        self._place = place
        self._report = report
        self._job = SupervisedJob(order, place, self._abandon, self._is_current)
        self._situation = AttemptConditions(
            launch=order.launch,
            movable=not place.unmovable,
            lease_until=order.clock + order.lease_s,
            closed=order.closed,
            paused=order.paused,
            verdict=None if order.launch.guest else attempt_policy.RUN,
            awaits_verdict=order.launch.guest,
            verdict_since=boot_clock(),
        )
        self.slave = SlaveLink(place.loop, place.pool_id, order, self._hear, place.ask_for_slave)
        self._timer: Timer | None = None
        self._told: tuple[object, ...] = "", False, None, ""
        self._sampled_at = self._told_at = boot_clock()
        self._image: orders.Image | None = None
        self._saved_at_ran_s = attempt_policy.first_signal_delay_s(order.launch, order.attempt)
        self._was_asked = self._carries_on = False  # as to its periodic checkpoint signal
        self._asked_until = 0.0  # an exit before this answers the checkpoint signal
        self._leaving: EndRequest | None = None
        self._ending: attempt_policy.AttemptResult | None = None
        self._kill_at = math.inf
        self._sweep_at = math.inf  # from then on, only leftovers that read a pipe may go on
        self._sleep_pending = False
        self._busy = False  # a step is under way, so that news is only noted
        self._put_off: list[AttemptOrder] = []  # until that step is over
        self._saving_for: EndRequest | None = None
        self._note = ""
        self._is_replaced = False
        self._killed_at = math.inf
        self._probe = FileProbe(self._job.paths)
        self._finished = False
        self._staged = order.launch.spool is None
        if not self._staged:
            self._job.stage_in(self._on_staged)

    def begin(self) -> None:
        if self._situation.awaits_verdict:  # let it ask the slave first, and prepare meanwhile
            self._timer = self._place.loop.call_later(0, self.review)
        else:
            self.review()

    def status(self) -> orders.AttemptChanged:
        return orders.AttemptChanged(
            *self._key,
            started=self._job.started,
            frozen=attempt_policy.frozen_for(self._situation),
            wanted_away=attempt_policy.wanted_away(self._situation),
            ran_s=self._job.ran_s,
            cpu_s=self._job.cpu_s,
            memory_mib=math.ceil(self._job.memory_mib),
            image=self._image,
            note=self._note,
            mobility=self._job.mobility,
            remarks=self._job.remarks,
        )

    def obey(self, order: AttemptOrder) -> None:
        situation = self._situation
        self._observe()
        if isinstance(order, orders.StopAttempt):
            self._is_replaced |= order.outcome in ("lost", "migrated")
        if self._put_off or (self._busy and not isinstance(order, orders.Renew)):
            self._put_off.append(order)
            if isinstance(order, orders.Renew):
                situation.lease_until = order.clock + order.lease_s
            return
        match order:
            case orders.Renew():
                situation.lease_until = order.clock + order.lease_s
                situation.closed = order.closed
                situation.paused = order.attempts[0][2]
                for limit_s in order.time_limits_s:
                    situation.launch = replace(situation.launch, time_limit_s=limit_s)
            case orders.SetPaused():
                situation.paused = order.paused
            case orders.CheckpointAttempt():
                situation.paused |= order.pause
                self._checkpoint_and_tell(sync=not order.in_transit)
            case orders.StopAttempt():
                self._leave(attempt_policy.end_for_stop_order(order.outcome))
        self.review()

    def end(self, departure: EndRequest) -> None:
        self._leave(departure)
        self.review()

    def review(self) -> None:
        """Bring the job into line with the situation, and plan the next review."""
        if self._finished or self._busy:
            return
        self._observe()
        if not (self._leaving or self._ending or self._put_off):
            self._steer()
        if self._put_off:
            later, self._put_off = self._put_off, []
            for order in later:
                self.obey(order)
            return
        if (self._leaving or self._ending) and self._wind_down():
            return
        self._tell_changes()
        if self._timer:
            self._timer.cancel()
        self._timer = self._place.loop.call_later(self._next_review_s(), self.review)

    def _observe(self) -> None:
        job, situation = self._job, self._situation
        situation.now, situation.wall = boot_clock(), time.time()
        if job.started and not (self._finished or self._busy):
            job.tree.reap()
            if job.tree.status is not None and not self._ending:
                self._note_exit(os.waitstatus_to_exitcode(job.tree.status))
        situation.ran_s, situation.memory_mib = job.ran_s, job.memory_mib

    def _steer(self) -> None:
        job, situation = self._job, self._situation
        if not job.started and not attempt_policy.must_end(situation):
            if self._may_start():
                self._start(job.start)
            elif (
                situation.awaits_verdict and self._staged and not (job.prepared or self.order.image)
            ):
                self._start(job.prepare)
                if self._may_start() and not (self._ending or attempt_policy.must_end(situation)):
                    self._start(job.start)
            elif self.order.image and (unwelcome := attempt_policy.refuse_restore(situation)):
                self._leave(unwelcome)
        if job.started:
            if not self._may_run():
                job.freeze()  # before anything slow
            if attempt_policy.wanted_away(situation):
                job.give_way()
            if situation.now - self._sampled_at >= self._sample_s():
                self._sampled_at = situation.now
                job.sample()
                situation.memory_mib = job.memory_mib
        if job.logs and job.logs.problem:
            self._leave(EndRequest(*job.logs.problem))
        elif departure := attempt_policy.must_end(situation):
            self._leave(departure)
        elif job.started:
            self._save_if_due()
            if self._may_run() and not (self._ending or self._put_off):
                job.thaw()

    def _may_start(self) -> bool:
        """A restored job stays frozen while it is paused, but a fresh one would run at once."""
        is_welcome = not attempt_policy.frozen_for(self._situation)
        return self._staged and is_welcome and (self.order.image is not None or self._may_run())

    def _is_current(self) -> bool:
        """Any thread may ask."""
        is_leased = self.order.launch.leased
        return not self._is_replaced and not (
            is_leased and boot_clock() >= self._situation.lease_until
        )

    @contextmanager
    def _watched(self, step: Step) -> Iterator[None]:
        """Around whatever may wait for the job's files. Afterwards, all news has been heard."""
        self._busy = True
        try:
            with self._place.watchdog.watching(partial(self._while_held_up, step)):
                yield
            self.slave.catch_up()
        finally:
            self._busy, self._note = False, ""
        self._observe()

    def _while_held_up(self, step: Step, waited_s: float) -> None:
        """Runs in the watchdog's thread."""
        self._place.take_orders()
        self.slave.catch_up()
        self._observe()
        stops = (
            attempt_policy.end_for_stop_order(o.outcome)
            for o in self._put_off
            if isinstance(o, orders.StopAttempt)
        )
        leaving = min(
            filter(None, (*stops, self._leaving, self._saving_for)),
            key=lambda d: d.save,
            default=None,
        )
        hung_s = self._probe.silent_s()
        self._note = f"it waits for the file system of {self._probe.path}" if hung_s >= 1 else ""
        if end := attempt_policy.give_up_waiting(
            self._situation, step, leaving, waited_s, (self._probe.path, hung_s)
        ):
            self._give_up(end)
        self._tell_changes()

    def _give_up(self, ending: attempt_policy.AttemptResult) -> None:
        """End the attempt with its supervisor, which leaves no step to come loose later."""
        self._is_replaced, self._ending = True, ending
        self._job.tree.kill()
        self._place.retire()
        self._tell_end("")

    def _on_staged(self, problem: str) -> None:
        self._staged = True
        if problem:
            outcome: Outcome = "restore_failed" if self.order.image else "not_started"
            self._ending = attempt_policy.AttemptResult(outcome, problem)
            self._kill_at = 0.0
        self.review()

    def _may_run(self) -> bool:
        return not self._situation.paused and not attempt_policy.frozen_for(self._situation)

    def _start(self, step: Callable[[], None]) -> None:
        try:
            with self._watched("start"):
                step()
        except CannotStart as refusal:
            self._ending = attempt_policy.AttemptResult(
                refusal.outcome, str(refusal), refusal.exit_code, kind=refusal.kind
            )
            return
        except (OSError, ValueError) as error:  # no descriptor left, or text it cannot encode
            self._ending = attempt_policy.AttemptResult("not_started", f"cannot start it: {error}")
            self._kill_at = 0.0
            return
        if self._job.started:
            self._report(orders.AttemptStarted(*self._key, self._job.remarks))

    def _save_if_due(self) -> None:
        launch, situation = self.order.launch, self._situation
        before_sleep, self._sleep_pending = self._sleep_pending, False
        every_s = launch.checkpoint_every_s or math.inf
        self._carries_on |= self._was_asked and situation.now >= self._asked_until
        periodic = situation.ran_s - self._saved_at_ran_s >= every_s and self._may_run()
        if (periodic or before_sleep) and not launch.interactive:
            saved = situation.movable and self._checkpoint_and_tell()
            self._saved_at_ran_s = situation.ran_s
            if periodic and not saved and not situation.movable:
                self._carries_on, self._was_asked = self._was_asked, True
                self._ask_to_save(attempt_policy.SAVING_S)
        if before_sleep:
            self.slave.say_ready()

    def _checkpoint_and_tell(self, sync: bool = True) -> bool:
        is_ending = self._leaving or self._ending
        image = CheckpointFailure("it is ending") if is_ending else self._checkpoint(sync)
        if isinstance(image, CheckpointFailure):
            self._report(orders.CheckpointFailed(*self._key, image.reason, image.kind))
            return False
        self._report(orders.Checkpointed(*self._key, image, self._situation.paused))
        return True

    def _checkpoint(self, sync: bool = True) -> orders.Image | CheckpointFailure:
        # Until a restored job has been thawed, the attempt that it came from may still go on.
        may_run = self._job.ran_s > 0 and attempt_policy.has_lease(self._situation)
        with self._watched("checkpoint"):
            image = self._job.checkpoint(sync, may_run)
        if not isinstance(image, CheckpointFailure):
            self._image, self._saved_at_ran_s = image, self._job.ran_s
        return image

    def _ask_to_save(self, within_s: float) -> bool:
        if number := self.order.launch.checkpoint_signal:
            self._job.tree.ask(number)
            self._asked_until = self._situation.now + within_s
        return bool(number)

    def _leave(self, departure: EndRequest) -> None:
        job, situation = self._job, self._situation
        if first := self._ending or self._leaving:
            # The first reason stands, but a later one may be more urgent.
            if not departure.save and departure.outcome != first.outcome:
                self._kill_at = min(self._kill_at, situation.now + departure.warning_s)
                if self._finished:
                    job.hurry()
            return
        if not self._staged:
            job.hurry()
        dumpable = situation.movable and job.started and not situation.launch.interactive
        if departure.save and dumpable:
            self._saving_for = departure
            image = self._checkpoint()
            self._saving_for = None
            if isinstance(image, CheckpointFailure):
                detail = f"{departure.detail}, and it could not be checkpointed: {image.reason}"
                departure = attempt_policy.eviction(detail, departure.saving_s)
            else:
                departure = EndRequest("checkpointed", departure.detail)
            if self._ending:
                return
        self._leaving, self._kill_at = departure, situation.now
        if departure.warning_s and job.started and attempt_policy.may_execute(situation):
            if departure.save and self._ask_to_save(departure.saving_s):
                self._kill_at += departure.saving_s
            else:
                job.tree.warn()
                self._kill_at += departure.warning_s
            job.thaw()

    def _note_exit(self, exit_code: int | None) -> None:
        now, limit_mib = self._situation.now, self.order.launch.memory_mib
        if not self._leaving:
            self._kill_at = now + (leftovers.PIPE_GRACE_S if self._job.running else 0.0)
            self._sweep_at = now + leftovers.GRACE_S
            if exit_code and self._place.cgroup.ran_out_of_memory():
                self._leaving = EndRequest(
                    "memory_limit", f"it passed its limit of {limit_mib} MiB"
                )
        asked = now < self._asked_until
        if asked and not self._job.tree.expecting(self.order.launch.checkpoint_signal or 0):
            self._sweep_at = now + leftovers.GRACE_S
        self._ending = attempt_policy.result_of(
            self.order.launch, exit_code, self._leaving, asked, self._carries_on
        )

    def _wind_down(self) -> bool:
        """True once no process is left."""
        job, situation = self._job, self._situation
        if not job.tree.reap():
            overdue = situation.now >= self._kill_at or not attempt_policy.may_execute(situation)
            if overdue and self._leaving:
                job.kill()
            elif overdue or situation.now >= self._sweep_at:
                job.kill_leftovers(spare_filters=not overdue)
                self._sweep_at = situation.now + leftovers.GRACE_S
            if overdue:
                self._killed_at = min(self._killed_at, situation.now)
            if situation.now - self._killed_at < _DYING_S or not job.tree.is_stuck():
                return False
            self._place.retire()
        if not self._ending:
            status = job.tree.status
            self._note_exit(None if status is None else os.waitstatus_to_exitcode(status))
        self._finished = True
        if self._timer:
            self._timer.cancel()
        self.slave.close()
        assert self._ending
        in_image = self._image is not None and self._ending.exit_code is None  # or it saved itself
        with self._watched("finish"):
            job.close_files(self._ending.outcome)
        if any(isinstance(order, orders.StopAttempt) for order in self._put_off):
            self._place.loop.call_later(0, job.hurry)
        self._put_off = []
        job.finish(self._ending.outcome, in_image, self._tell_end)
        return True

    def _tell_end(self, staging_problem: str) -> None:
        job, ending = self._job, self._ending
        assert ending
        problem = job.logs.problem if job.logs else None
        if staging_problem and not problem:
            problem = "bad_output", staging_problem
        if problem and ending.outcome in ("completed", "failed"):
            ending = attempt_policy.AttemptResult(*problem, ending.exit_code, ending.signal)
        if notice := "; ".join(filter(None, (job.leftovers.notice(), job.last_words))):
            cause = ending.detail or (f"exit status {ending.exit_code}" if ending.exit_code else "")
            ending = replace(ending, detail=f"{cause}; {notice}" if cause else notice)
        self._report(
            orders.AttemptEnded(
                *self._key,
                outcome=ending.outcome,
                exit_code=ending.exit_code,
                signal=ending.signal,
                detail=ending.detail,
                ran_s=job.ran_s,
                cpu_s=job.cpu_s,
                peak_memory_mib=math.ceil(job.peak_memory_mib),
                ended_at=time.time(),
                image=self._image,
                remarks=job.remarks,
                kind=ending.kind,
            )
        )

    def _tell_changes(self) -> None:
        situation = self._situation
        reasons = (
            attempt_policy.frozen_for(situation),
            attempt_policy.wanted_away(situation),
            self._job.mobility,
            self._note,
        )
        if situation.awaits_verdict and situation.now - situation.verdict_since < _VERDICT_S:
            return
        if reasons != self._told or situation.now - self._told_at >= _STATUS_S:
            self._told, self._told_at = reasons, situation.now
            self._report(self.status())

    def _sample_s(self) -> float:
        watched = self.order.launch.memory_mib is not None and self._job.running
        return _FAST_SAMPLE_S if watched or self._job.priority_pending else _SAMPLE_S

    def _next_review_s(self) -> float:
        situation = self._situation
        if self._leaving or self._ending:
            lease_s = attempt_policy.next_deadline_s(situation, running=False)
            kill_s = min(self._kill_at, self._sweep_at) - situation.now
            return max(min(kill_s, lease_s), _KILL_AGAIN_S)
        sample_s = self._sampled_at + self._sample_s() - situation.now
        deadline_s = attempt_policy.next_deadline_s(situation, self._job.running)
        return min(sample_s if self._job.started else _SAMPLE_S, deadline_s)

    def _hear(self, verdict: Verdict | None) -> None:
        situation, before = self._situation, self._situation.verdict
        if verdict and (before is None or before.cause != verdict.cause):
            self._sleep_pending = verdict.cause in ("sleep", "shutdown")
        if verdict and (before is None or before.action != verdict.action):
            situation.verdict_since = boot_clock()
        situation.verdict, situation.awaits_verdict = verdict, False
        situation.own = verdict.own if verdict else situation.own
        self.review()

    def _abandon(self) -> None:
        self.end(EndRequest("abandoned", "its client is gone", attempt_policy.WARNING_S))
