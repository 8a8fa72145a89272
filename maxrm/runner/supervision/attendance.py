"""Tells whether anybody uses a detachable job, and for how long it has been idle."""

from maxrm.runner.supervision.attempt_policy import AttemptConditions
from maxrm.runner.supervision.job import SupervisedJob

_IDLE_PERCENT = 5.0  # of a CPU


class Attendance:
    """A job is active while it has a client, uses the CPU or prints. Frozen time does not count."""

    def __init__(self, job: SupervisedJob) -> None:
        self._job = job
        self._active_at_ran_s = 0.0
        self._output_bytes = 0

    def update(self, conditions: AttemptConditions, *, is_accessed: bool) -> None:
        """`is_accessed` says that a command of `exec` or a forwarded port is in use."""
        job, streams = self._job, self._job.streams
        if not (streams and streams.detachable):
            return
        is_used = streams.client is not None or is_accessed
        conditions.detachable, conditions.unattended = True, job.started and not is_used
        is_busy = job.meter.load and job.meter.load.cpu_percent >= _IDLE_PERCENT
        if is_used or is_busy or streams.output_bytes != self._output_bytes:
            self._active_at_ran_s, self._output_bytes = job.ran_s, streams.output_bytes
        conditions.idle_s = job.ran_s - self._active_at_ran_s
