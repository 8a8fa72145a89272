"""Keeps refused logins from locking the scheduler's host out of an SSH server.

Since release 9.8, OpenSSH adds 5 s of penalty to an address for each refused login. The penalty
runs out in real time, but once it passes 15 s the server lets nobody in from that address
(PerSourcePenalties). One user with a missing key could so stop the jobs of all.
"""

import re
import threading
import time
from collections.abc import Callable

_PER_REFUSAL_S = 5.0
_MOST_BEFORE_A_TRY_S = 4.0  # leaves room for this try, and for one by the host recovery service


class ServerPenalty:
    """An estimate of the penalty that one server holds against this host."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ends_at = 0.0
        self._refused: set[str] = set()

    def bars(self, user: str) -> bool:
        """Whether a user who was refused last time should leave the next try to the others."""
        return user in self._refused and time.monotonic() < self._ends_at

    def try_login(self, user: str, server_version: str, authenticate: Callable[[], bool]) -> bool:
        """Call `authenticate` as soon as a refusal would do no harm, and return its result."""
        release = re.search(r"OpenSSH_(\d+)\.(\d+)", server_version)
        if not release or tuple(map(int, release.groups())) < (9, 8):
            return authenticate()
        with self._lock:
            time.sleep(max(self._ends_at - _MOST_BEFORE_A_TRY_S - time.monotonic(), 0))
            if authenticate():
                self._refused.discard(user)
                return True
            self._refused.add(user)
            self._ends_at = max(self._ends_at, time.monotonic()) + _PER_REFUSAL_S
            return False
