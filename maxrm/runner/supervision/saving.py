"""Saves an attempt's work: in an image if it is movable, and else by its checkpoint signal."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager

from maxrm.runner.messages import FromSupervisor
from maxrm.runner.supervision import attempt_policy
from maxrm.runner.supervision.attempt_policy import AttemptConditions, CheckpointFailure
from maxrm.runner.supervision.job import SupervisedJob
from maxrm.runner.supervision.reports import AttemptReports
from maxrm.wire.messages import orders


class Saver:
    """`watched` wraps each step that may block on the job's files."""

    def __init__(
        self,
        order: orders.StartAttempt,
        job: SupervisedJob,
        conditions: AttemptConditions,
        reports: AttemptReports,
        send: Callable[[FromSupervisor], object],
        watched: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self.lives_in_image = False  # its processes were killed, so that the owner has the memory
        self.runs_on_after_signal = False  # so an exit of the job is no answer to that signal
        self._key, self._launch = (order.job, order.attempt), order.launch
        self._job, self._conditions, self._reports = job, conditions, reports
        self._send, self._watched = send, watched
        self._saved_at_ran_s = attempt_policy.first_signal_delay_s(order.launch, order.attempt)
        self._was_signalled = False
        self._signalled_until = 0.0

    @property
    def awaits_answer(self) -> bool:
        """Whether an exit of the job now would be its answer to the checkpoint signal."""
        return self._conditions.now < self._signalled_until

    def save_if_due(self, *, before_sleep: bool) -> None:
        conditions, every_s = self._conditions, self._launch.checkpoint_every_s or math.inf
        self.runs_on_after_signal |= self._was_signalled and not self.awaits_answer
        is_due = conditions.ran_s - self._saved_at_ran_s >= every_s
        periodic = is_due and attempt_policy.may_run(conditions)
        if self._launch.interactive or not (periodic or before_sleep):
            return
        if conditions.movable:
            self.report(self.checkpoint())
        elif periodic:
            self.runs_on_after_signal, self._was_signalled = self._was_signalled, True
            self.ask_to_save(attempt_policy.SAVING_S)
        self._saved_at_ran_s = conditions.ran_s

    def save_as_ordered(self, order: orders.CheckpointAttempt) -> None:
        self.report(image := self.checkpoint(sync=not order.in_transit))
        if isinstance(image, orders.Image) and attempt_policy.gives_memory_back(self._conditions):
            with self._watched():
                self.lives_in_image = self._job.kill_if_image_is_durable()

    def checkpoint(self, *, sync: bool = True) -> orders.Image | CheckpointFailure:
        # Until a restored job has been thawed, the attempt that it came from may still go on.
        may_run = self._job.ran_s > 0 and attempt_policy.has_lease(self._conditions)
        with self._watched():
            image = self._job.checkpoint(sync, may_run)
        if not isinstance(image, CheckpointFailure):
            self._reports.image, self._saved_at_ran_s = image, self._job.ran_s
        return image

    def report(self, image: orders.Image | CheckpointFailure) -> None:
        if isinstance(image, CheckpointFailure):
            self._send(orders.CheckpointFailed(*self._key, image.reason, image.kind))
        else:
            self._send(orders.Checkpointed(*self._key, image, self._conditions.paused))

    def ask_to_save(self, within_s: float) -> bool:
        """Send the job its checkpoint signal. False if it has none."""
        if number := self._launch.checkpoint_signal:
            self._job.tree.signal_expecting(number)
            self._signalled_until = self._conditions.now + within_s
        return bool(number)
