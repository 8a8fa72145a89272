"""The table of one user's attempts on this host. It takes orders and sends reports."""

import signal
import time
from collections.abc import Callable

from msgspec.structs import replace

from maxrm.model.jobs import Outcome
from maxrm.runner import records, state_recovery
from maxrm.runner.daemon.supervisors import SupervisorHandle, SupervisorPool
from maxrm.runner.daemon.tmpdir_cache import TmpdirCache
from maxrm.runner.supervision.supervisor import RunnerContext
from maxrm.system.linux.files import remove_folder
from maxrm.system.linux.process_control import send_signal
from maxrm.wire.messages import orders
from maxrm.wire.messages.orders import AttemptChanged, AttemptEnded, AttemptKey, Report
from maxrm.wire.transport.loop import Loop

_REWRITE_S = 5.0  # for a supervisor whose record was deleted to write it again


class AttemptTable:
    def __init__(
        self, context: RunnerContext, loop: Loop, report: Callable[[Report], object]
    ) -> None:
        self.live: dict[AttemptKey, AttemptChanged] = {}
        self.ended: dict[AttemptKey, AttemptEnded] = {}
        self.awaiting_status: set[AttemptKey] = set()  # taken over, with no report yet
        self.supervisors = SupervisorPool(context, loop, self._on_report, self._end_from_record)
        self.tmpdirs = TmpdirCache()
        self._record_files = records.RecordFileCache(context.layout)
        self._layout, self._pool_id = context.layout, context.pool_id
        self._report = report
        self._supervisor_of: dict[AttemptKey, SupervisorHandle] = {}

    def recover(self) -> None:
        """Take over the attempts of earlier runners. Raises NewerFormat before any change."""
        deadline = time.monotonic() + _REWRITE_S
        while True:
            self._adopt_recorded()
            known = {supervisor.pid for supervisor in self._supervisor_of.values()}
            unknown = state_recovery.living_supervisors(self._pool_id) - known
            if not unknown or time.monotonic() > deadline:
                break
            time.sleep(0.05)
        for pid in unknown:
            send_signal(pid, signal.SIGKILL)  # it cannot be reached, and its job dies with it
        self.supervisors.remove_sockets_except({s.mark for s in self._supervisor_of.values()})

    def record_ends_again(self) -> None:
        """Rewrite the ended attempts' records in a new state folder. Raises OSError."""
        for key, end in self.ended.items():
            records.begin(self._layout, key, 0, sync=False)
            records.finish(self._layout, end, sync=True)

    def _adopt_recorded(self) -> None:
        keys = set(records.keys(self._layout)) - self.live.keys() - self.ended.keys()
        found = {key: records.read(self._layout, key) for key in sorted(keys)}
        for key, record in found.items():
            self.live[key] = AttemptChanged(*key, started=False)
            self.awaiting_status.add(key)
            if record.end or record.supervisor is None:
                self._end_from_record(key)
            elif supervisor := self.supervisors.find(record.supervisor, key):
                self._supervisor_of[key] = supervisor

    def start(self, order: orders.StartAttempt) -> None:
        key, launch = (order.job, order.attempt), order.launch
        if key in self.live or key in self.ended:
            return
        if not order.job.replace(".", "").isalnum():
            self._report_end(key, "not_started", f"{order.job!r} is not the id of a job")
            return
        supervisor = None
        try:
            supervisor = self.supervisors.take(order)
            self._record_files.provide(key)
            records.begin(self._layout, key, supervisor.mark, sync=not launch.restart)
        except OSError as error:
            if supervisor:
                self.supervisors.release(supervisor)
            problem = f"cannot record or supervise it in {self._layout.state}: {error.strerror}"
            self._report_end(key, "not_started", problem)
            return
        if all(job != order.job for job, _ in self.live):
            self.tmpdirs.provide(self._layout.tmpdir(order.job))
        self.supervisors.start(supervisor, order)
        self.live[key] = AttemptChanged(*key, started=False)
        self._supervisor_of[key] = supervisor

    def forward(
        self, order: orders.StopAttempt | orders.SetPaused | orders.CheckpointAttempt
    ) -> None:
        key = order.job, order.attempt
        if supervisor := self._supervisor_of.get(key):
            supervisor.channel.send(order)
        elif isinstance(order, orders.CheckpointAttempt):
            self._report(orders.CheckpointFailed(*key, "it is not running on this host"))
        elif key in self.ended:
            self._report(self.ended[key])
        elif isinstance(order, orders.StopAttempt) and key not in self.live:
            self._report_end(key, "lost", "this host has no record of it")

    def access_socket(self, key: AttemptKey) -> str | None:
        supervisor = self._supervisor_of.get(key)
        return self._layout.access_socket(supervisor.mark) if supervisor else None

    def renew(self, order: orders.Renew) -> None:
        for index, entry in enumerate(order.attempts):
            if supervisor := self._supervisor_of.get(entry[:2]):
                limits_s = order.time_limits_s[index : index + 1]
                supervisor.channel.send(replace(order, attempts=(entry,), time_limits_s=limits_s))

    def forget(self, key: AttemptKey) -> None:
        if self.ended.pop(key, None) is None or not key[0].replace(".", "").isalnum():
            return
        remove_folder(self._layout.attempt_folder(*key))
        if all(job != key[0] for job, _ in self.live):
            remove_folder(self._layout.script_folder(key[0]))
            remove_folder(self._layout.workspace(key[0]))
            self.tmpdirs.give_back(self._layout.tmpdir(key[0]))
        self._record_files.forget(key)

    def _on_report(self, report: orders.AttemptReport) -> None:
        key = report.job, report.attempt
        before = self.live[key]
        self.awaiting_status.discard(key)
        if isinstance(report, AttemptEnded):
            del self.live[key]
            self._supervisor_of.pop(key, None)
            self.ended[key] = report
        elif isinstance(report, orders.AttemptStarted):
            self.live[key] = replace(before, started=True, remarks=report.remarks)
        elif isinstance(report, orders.Checkpointed):
            self.live[key] = replace(before, image=report.image)
        elif isinstance(report, AttemptChanged):
            self.live[key] = report
            if report.news() == before.news():
                return
        self._report(report)

    def _end_from_record(self, key: AttemptKey) -> None:
        last = self.live[key]
        lost = AttemptEnded(
            *key,
            outcome="lost",
            detail="its supervisor was killed, or its host restarted",
            ran_s=last.ran_s,
            cpu_s=last.cpu_s,
            image=last.image,
        )
        self._on_report(records.read(self._layout, key).end or lost)

    def _report_end(self, key: AttemptKey, outcome: Outcome, detail: str) -> None:
        self.ended[key] = AttemptEnded(*key, outcome, detail=detail, ended_at=time.time())
        self._report(self.ended[key])
