"""What a supervisor tells its runner of an attempt: each change, and the end."""

import math
import time
from collections.abc import Callable

from msgspec.structs import replace

from maxrm.runner.messages import FromSupervisor
from maxrm.runner.supervision import attempt_policy
from maxrm.runner.supervision.attempt_policy import AttemptConditions, AttemptResult
from maxrm.runner.supervision.job import SupervisedJob
from maxrm.wire.messages import orders
from maxrm.wire.transport.loop import boot_clock

STATUS_S = 5.0
_VERDICT_S = 1.0  # a guest's wait for its first verdict is reported only if it lasts this long
_THROTTLED = "it is throttled, as its host has other work for that CPU"


class AttemptReports:
    """The attempt sets `image`, its newest, and `note`, which says what holds it up."""

    def __init__(
        self,
        key: orders.AttemptKey,
        job: SupervisedJob,
        conditions: AttemptConditions,
        send: Callable[[FromSupervisor], object],
    ) -> None:
        self.image: orders.Image | None = None
        self.note = ""
        self._key, self._job, self._conditions, self._send = key, job, conditions, send
        self._news = orders.AttemptChanged(*key, started=False).news()
        self._sent_at = boot_clock()

    def status(self) -> orders.AttemptChanged:
        job, conditions = self._job, self._conditions
        return orders.AttemptChanged(
            *self._key,
            started=job.started,
            frozen=attempt_policy.frozen_for(conditions),
            wanted_away=attempt_policy.wanted_away(conditions),
            ran_s=job.ran_s,
            cpu_s=job.cpu_s,
            memory_mib=math.ceil(job.memory_mib),
            image=self.image,
            note=self.note or (_THROTTLED if job.limits.throttled_s >= STATUS_S else ""),
            mobility=job.mobility,
            remarks=job.remarks,
            load=job.meter.load,
            presence=attempt_policy.presence(conditions),
            leaving=conditions.leaving and len(conditions.launch.hosts) > 1,
        )

    def send_start(self) -> None:
        self._news = (True, *self._news[1:])
        self._send(orders.AttemptStarted(*self._key, self._job.remarks))

    def send_changes(self) -> None:
        conditions = self._conditions
        if conditions.awaits_verdict and conditions.now - conditions.verdict_since < _VERDICT_S:
            return
        status = self.status()
        if status.news() != self._news or conditions.now - self._sent_at >= STATUS_S:
            self._news, self._sent_at = status.news(), conditions.now
            self._send(status)

    def send_end(self, result: AttemptResult, staging_problem: str, *, idled: bool) -> None:
        job = self._job
        problem = job.logs.problem if job.logs else None
        if staging_problem and not problem:
            problem = "bad_output", staging_problem
        if problem and result.outcome in ("completed", "failed"):
            result = AttemptResult(*problem, result.exit_code, result.signal)
        if notice := "; ".join(filter(None, (job.leftovers.notice(), job.end_notice))):
            cause = result.detail or (f"exit status {result.exit_code}" if result.exit_code else "")
            result = replace(result, detail=f"{cause}; {notice}" if cause else notice)
        self._send(
            orders.AttemptEnded(
                *self._key,
                outcome=result.outcome,
                exit_code=result.exit_code,
                signal=result.signal,
                detail=result.detail,
                ran_s=job.ran_s,
                cpu_s=job.cpu_s,
                peak_memory_mib=math.ceil(job.peak_memory_mib),
                ended_at=time.time(),
                image=self.image,
                remarks=job.remarks,
                kind=result.kind,
                idled=idled,
            )
        )
