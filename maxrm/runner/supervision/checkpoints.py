"""Connects one movable attempt to `maxrm.migrate`. Dumps and restores block the supervisor."""

import os
import time
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from maxrm.migrate.criu import CriuFailed
from maxrm.migrate.dump import dump
from maxrm.migrate.errors import CheckpointError
from maxrm.migrate.images.store import ImageStore
from maxrm.migrate.job import Folders, MovableJob
from maxrm.migrate.mobility_check import MobilityCheck
from maxrm.migrate.restore import restore
from maxrm.migrate.stdio import JobStdio
from maxrm.model.cpus import CpuNeeds
from maxrm.model.errors import MaxrmError
from maxrm.model.failures import FailureKind
from maxrm.model.jobs import Outcome
from maxrm.runner.job_setup.program import CannotStart
from maxrm.runner.layout import Layout
from maxrm.runner.supervision.attempt_policy import CheckpointFailure
from maxrm.runner.supervision.logs import Logs
from maxrm.sandbox import namespaces
from maxrm.sandbox.freezer import Freezer
from maxrm.system.linux import cpu
from maxrm.system.linux.proc import Process
from maxrm.wire.messages.orders import Image, Launch, Mobility, StartAttempt

if TYPE_CHECKING:
    from maxrm.runner.streams.interactive import InteractiveStreams

_SHARED_LOGS = b"shared logs"  # marks an image whose logs others write to, so none is truncated
_FINAL: tuple[Outcome, ...] = (
    "completed", "failed", "cancelled", "time_limit", "memory_limit", "abandoned", "bad_output",
)  # fmt: skip


class Checkpoints:
    def __init__(
        self,
        order: StartAttempt,
        layout: Layout,
        stdio: tuple[int, int, int],
        logs: Logs | None,
        streams: "InteractiveStreams | None",
        freezer: Freezer,
    ) -> None:
        """Call this just before the job starts, while its ends of `stdio` are still open."""
        namespaces.spread_pids(order.launch.serial)
        self.remarks: tuple[str, ...] = ()  # what its user should know about its restore
        self._order = order
        self._store = ImageStore(layout.images)
        self._logs, self._streams = logs, streams
        real = _without_links(layout)
        folders = Folders(
            real.state, real.tmpdir(order.job), real.workspace(order.job), layout.append_evidence
        )
        job_stdio = JobStdio(stdio, logs=logs.files() if logs else ())
        self._job = MovableJob(order.job, order.attempt, folders, job_stdio, freezer)
        self._job.pool_account = order.launch.pool_account
        self._job.cpu_needs = CpuNeeds(cpu.flags(), order.launch.cpu_baseline)
        self._mobility_check = MobilityCheck(self._job, order.launch.image_cap_mib)
        self._shared_logs = _appends_to_users_file(order.launch)
        self._last: tuple[float, Image] | None = None

    @property
    def mobility(self) -> Mobility | None:
        return self._mobility_check.mobility

    @property
    def copied_mib(self) -> float:
        """Memory that the job has only because its mapped files had to be copied for a dump."""
        return self._job.copied_bytes / 2**20

    @property
    def lacking_features(self) -> str:
        """How this CPU falls short of one that the job ran on, as in `CpuNeeds.objection`."""
        return CpuNeeds(self._job.cpu_needs.flags).objection(cpu.flags())

    def share_clocks(self, leader: int) -> None:
        """Give the calling process the clocks of a job that has been restored."""
        namespaces.share_clocks_with(leader)

    def check_mobility_if_due(self, members: list[Process]) -> None:
        self._mobility_check.begin_if_due(members)

    def make(
        self, leader: int, ran_s: float, also_keep: Callable[[str], str], sync: bool, may_run: bool
    ) -> Image | CheckpointFailure:
        """An image of the frozen job, or the reason why none could be made.

        `also_keep(image_id)` saves what belongs with the image, and returns its problem if any.
        """
        order, job = self._order, self._job
        if self._last and self._last[0] == ran_s and self._holds(self._last[1]):
            problem = self.sync_last() if sync else ""
            return CheckpointFailure(problem) if problem else self._last[1]
        image_id = f"{order.job}-{order.attempt}-{os.urandom(4).hex()}"
        job.leader = leader
        self._mobility_check.finish()
        try:
            dumped = dump(
                job,
                self._store,
                image_id,
                when_stopped=self._drain_output,
                may_run=may_run,
                cap_mib=order.launch.image_cap_mib,
                sync=sync,
            )
            if problem := also_keep(image_id):
                self._store.drop(image_id)
                return CheckpointFailure(problem)
        except (MaxrmError, OSError) as error:
            is_lasting = isinstance(error.__cause__, CriuFailed) and _kind(error) == "job_blocked"
            self._mobility_check.note_dump(str(error) if is_lasting else "")
            return CheckpointFailure(str(error), _kind(error))
        finally:
            if self._logs:
                self._logs.follow()
        self._mobility_check.note_dump("")
        image = Image(
            id=image_id,
            job=order.job,
            size_mib=dumped.size_mib,
            made_at=time.time(),
            ran_s=order.launch.ran_s + ran_s,
            holds_locks=dumped.holds_locks,
            connections=dumped.outside_peers,
            cpu=dumped.cpu,
        )
        self._last = ran_s, image
        return image

    def sync_last(self) -> str:
        """Make the newest image durable, if it is still here. Returns the problem, if any."""
        try:
            if self._last and self._holds(self._last[1]):
                self._store.sync(self._last[1].id)
        except MaxrmError as error:
            return str(error)
        return ""

    def restore(self, image: Image) -> int:
        """The pid of the restored job, which is frozen. Raises CannotStart."""
        try:
            notes = self._store.manifest(image.id).notes
            self._shared_logs = notes == _SHARED_LOGS
            if self._streams:
                self._streams.restore_output(notes)
            remarks = restore(
                self._job,
                self._store,
                image.id,
                roll_back_logs=not self._shared_logs,
                source_lives=self._order.paused,
            )
        except (MaxrmError, OSError) as error:
            raise CannotStart(str(error), outcome="restore_failed", kind=_kind(error)) from None
        self.remarks = tuple(remarks)
        if not self._order.launch.cpu_baseline:  # it has been found to go beyond its baseline
            self._job.cpu_needs = replace(self._job.cpu_needs, baseline="")
        if self._logs:
            self._logs.note_sizes()
        return self._job.leader

    def finish(self, outcome: Outcome, ran_s: float) -> str:
        """Clean up once no process is left. Return what the job's user should know, if anything."""
        self._job.appends.close()
        if outcome == "migrated":
            self.sync_last()
        try:
            if outcome in _FINAL:
                self._job.end()
            elif outcome in ("migrated", "checkpointed") and self._last and self._last[0] == ran_s:
                self._job.leave_host()
        except OSError as error:
            return f"not all that it left in /tmp could be kept: {error.filename}: {error.strerror}"
        return ""

    def _drain_output(self) -> bytes:
        """Returns the notes for the image."""
        if self._streams:
            return self._streams.save_output()
        if self._logs:
            if not self._logs.drain():
                raise CheckpointError("its lease lapsed before all its output was written")
            if self._logs.problem:
                raise CheckpointError(self._logs.problem[1])
            self._shared_logs |= not self._logs.written_by_job_alone()
        return _SHARED_LOGS if self._shared_logs else b""

    def _holds(self, image: Image) -> bool:
        return (image.job, image.id) in self._store.list()


def _kind(error: Exception) -> FailureKind:
    return error.kind if isinstance(error, CheckpointError) else "unknown"


@cache
def _without_links(layout: Layout) -> Layout:
    """Resolve the state folder's links, since /proc names files by their real paths."""
    return Layout(os.path.realpath(layout.state))


def _appends_to_users_file(launch: Launch) -> bool:
    names = [os.path.basename(path) for path in (launch.output, launch.error) if path]
    return launch.append and not all(name.startswith("maxrm-") for name in names)
