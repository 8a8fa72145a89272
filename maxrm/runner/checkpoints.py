"""Joins one movable attempt to `maxrm.migrate`. Both directions block the supervisor."""

import os
import time
from collections.abc import Callable

from maxrm.migrate import namespaces
from maxrm.migrate.dump import dump
from maxrm.migrate.processes import stop_for_dump
from maxrm.migrate.restore import restore
from maxrm.migrate.store import ImageStore
from maxrm.migrate.wiring import Wiring
from maxrm.model.errors import MaxrmError
from maxrm.runner.layout import Layout
from maxrm.runner.logs import Logs
from maxrm.runner.program import CannotStart
from maxrm.wire.orders import Image, Launch, StartAttempt

_SHARED_LOGS = b"shared logs"  # an image's note: others write to its logs, so never cut them back


class Checkpoints:
    def __init__(
        self, order: StartAttempt, layout: Layout, stdio: tuple[int, int, int], logs: Logs | None
    ) -> None:
        """`stdio` are the job's ends of its streams, still open."""
        # In a reused namespace, ids could otherwise wrap round into those that a restore needs.
        namespaces.set_last_pid(namespaces.LAST_RESERVED_PID)
        self._order = order
        self._store = ImageStore(layout.images)
        self._logs = logs
        self._tmpdir = layout.tmpdir(order.job)
        self._wiring = Wiring(stdio, logs=logs.files() if logs else ())
        self._shared_logs = _appends_to_users_file(order.launch)
        self._last: tuple[float, Image] | None = None

    def make(
        self, leader: int, ran_s: float, also_keep: Callable[[str], str], sync: bool
    ) -> Image | str:
        """An image of the frozen job, or the reason why none could be made.

        `also_keep(image_id)` saves what belongs with the image, and returns its problem if any.
        """
        order = self._order
        if self._last and self._last[0] == ran_s and self._holds(self._last[1]):
            return (sync and self.sync_last()) or self._last[1]
        image_id = f"{order.job}-{order.attempt}-{os.urandom(4).hex()}"
        try:
            stop_for_dump()  # it may run for an instant here, and what it writes then counts too
            if self._logs:
                self._logs.drain()
                if self._logs.problem:
                    return self._logs.problem[1]
                self._shared_logs |= not self._logs.written_by_job_alone()
            size_mib = dump(
                leader,
                self._wiring,
                self._store,
                image_id,
                order.job,
                cap_mib=order.launch.image_cap_mib,
                notes=_SHARED_LOGS if self._shared_logs else b"",
                tmpdir=self._tmpdir,
                sync=sync,
            )
            holds_locks = self._store.manifest(image_id).holds_locks
            if problem := also_keep(image_id):
                self._store.drop(image_id)
                return problem
        except (MaxrmError, OSError) as error:
            return str(error)
        finally:
            if self._logs:
                self._logs.follow()
        image = Image(
            id=image_id,
            job=order.job,
            size_mib=size_mib,
            made_at=time.time(),
            ran_s=order.launch.ran_s + ran_s,
            holds_locks=holds_locks,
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
            self._shared_logs = self._store.manifest(image.id).notes == _SHARED_LOGS
            wiring = Wiring(self._wiring.fds) if self._shared_logs else self._wiring
            pid = restore(self._store, image.id, wiring, self._tmpdir).pid
        except (MaxrmError, OSError) as error:
            raise CannotStart(str(error), outcome="restore_failed") from None
        if self._logs:
            self._logs.note_sizes()
        return pid

    def _holds(self, image: Image) -> bool:
        return (image.job, image.id) in self._store.list()


def _appends_to_users_file(launch: Launch) -> bool:
    names = [os.path.basename(path) for path in (launch.output, launch.error) if path]
    return launch.append and not all(name.startswith("maxrm-") for name in names)
