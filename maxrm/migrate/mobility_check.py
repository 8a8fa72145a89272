"""Checks a running job now and then, so that its user learns early whether it can move."""

import threading
import time
from contextlib import suppress

from maxrm.migrate import blockers
from maxrm.migrate.images.store import MIB
from maxrm.migrate.inventory import take_inventory
from maxrm.migrate.job import MovableJob
from maxrm.migrate.resources.sockets import Sockets
from maxrm.system.linux.proc import Process
from maxrm.wire.messages.orders import Mobility

_MIN_GAP_S, _LONGEST_GAP_S = 2.0, 20.0
_GAP_SHARE = 0.5  # of the job's age, since programs change most while they start


class MobilityCheck:
    """Works in a thread, so that a slow disk delays no freeze."""

    def __init__(self, job: MovableJob, cap_mib: int) -> None:
        self.mobility: Mobility | None = None
        self._job, self._cap_mib = job, cap_mib
        self._began_at = self._next_at = time.monotonic()
        self._thread: threading.Thread | None = None
        self._criu_failure = ""

    def begin_if_due(self, members: list[Process]) -> None:
        now = time.monotonic()
        if now >= self._next_at and not (self._thread and self._thread.is_alive()):
            gap_s = (now - self._began_at) * _GAP_SHARE
            self._next_at = now + min(max(gap_s, _MIN_GAP_S), _LONGEST_GAP_S)
            thread = threading.Thread(target=self._check, args=(members,), daemon=True)
            with suppress(RuntimeError):  # the job has used up the user's processes
                thread.start()
                self._thread = thread

    def finish(self) -> None:
        """Wait for a check that is under way."""
        if self._thread:
            self._thread.join()

    def note_dump(self, criu_failure: str) -> None:
        """Record CRIU's reason for a failed dump. It counts as a blocker until the next dump."""
        self._criu_failure, self._next_at = criu_failure, 0.0

    def _check(self, members: list[Process]) -> None:
        with suppress(OSError):  # a process has just ended, and the next check follows soon
            held = take_inventory(members)
            with Sockets(held) as sockets:
                pass  # the copies are closed at once, or the job's own `close` would do nothing
            found = blockers.find(self._job, held, sockets)
            if held.memory_bytes() > self._cap_mib * MIB:
                found += (
                    f"its memory is over the pool's cap of {self._cap_mib} MiB for checkpoints; "
                    'an admin can raise that with <state images="..."/>',
                )
            if self._criu_failure and not found:
                found = (f"{self._criu_failure}; 'maxrm checkpoint' tries again",)
            self.mobility = Mobility(blockers=found, connections=sockets.connections())
