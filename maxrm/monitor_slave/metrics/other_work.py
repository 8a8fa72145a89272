"""Finds out within a tenth of a second that the host has work other than maxrm's.

Under systemd the kernel divides the CPU among users first, so a guest's idle priority counts for
nothing against another user's programs. The guest must be throttled instead, and only while they
run. Their use is that of all top-level slices, less that of maxrm's units.
"""

import math
import os
import threading
import time
from contextlib import suppress
from functools import partial
from glob import glob

from maxrm.monitor_slave.metrics.probes import Mailbox
from maxrm.system.linux import cgroups

_OWN_GROUPS = ("user.slice/*/user@*.service/*.slice/maxrm-*", "system.slice/maxrm-*")
_PERIOD_S = 0.1
_LONGEST_PERIOD_S = 1.0  # the longer the work goes on, the less often its end is looked for
_SEARCH_S = 10.0  # for new groups
# A busy thread gets at least this much of a CPU beside the guests of three users.
_BUSY_SHARE = 0.2


class OtherWork:
    """`cpus` is how many CPUs that work keeps busy. It changes only in the slave's loop."""

    def __init__(self, mailbox: Mailbox) -> None:
        self.cpus = 0
        self._mailbox = mailbox
        self._runners: frozenset[int] = frozenset()
        self._is_wanted = threading.Event()
        self._search_at = 0.0
        self._counters: dict[int, int] = {}  # each open cpu.stat file, and 1 or -1 as its sign
        threading.Thread(target=self._watch, daemon=True).start()

    def follow(self, is_wanted: bool, runners: frozenset[int]) -> None:
        """Measure only while it is wanted. A new pid among the `runners` means a new group."""
        if runners != self._runners:
            self._runners, self._search_at = runners, 0.0
        if is_wanted != self._is_wanted.is_set():
            (self._is_wanted.set if is_wanted else self._is_wanted.clear)()

    def _watch(self) -> None:
        cpus, period_s = 0, _PERIOD_S
        before: dict[int, int] = {}
        while True:
            if not self._is_wanted.is_set():
                self._mailbox.post(partial(setattr, self, "cpus", cpus := 0))
                self._is_wanted.wait()
                period_s, before = _PERIOD_S, {}
            began_at = time.monotonic()
            if not before or began_at >= self._search_at:
                self._open_counters()
                began_at, before = time.monotonic(), self._read()
            time.sleep(period_s)
            after = self._read()
            used_s = sum(after[fd] - before[fd] for fd in after.keys() & before.keys()) / 1e6
            busy = max(math.ceil(used_s / (time.monotonic() - began_at) - _BUSY_SHARE), 0)
            if busy != cpus:
                self._mailbox.post(partial(setattr, self, "cpus", cpus := busy))
            period_s = min(2 * period_s, _LONGEST_PERIOD_S) if busy else _PERIOD_S
            before = after

    def _open_counters(self) -> None:
        self._search_at = time.monotonic() + _SEARCH_S
        while self._counters:
            os.close(self._counters.popitem()[0])
        for pattern, sign in (("*.slice", 1), *((own, -1) for own in _OWN_GROUPS)):
            for path in glob(f"{cgroups.ROOT}/{pattern}/cpu.stat"):
                with suppress(OSError):
                    self._counters[os.open(path, os.O_RDONLY)] = sign

    def _read(self) -> dict[int, int]:
        """Each group's microseconds of CPU time, with its sign. A group may have ended."""
        used = {}
        for fd, sign in self._counters.items():
            try:
                used[fd] = sign * int(os.pread(fd, 40, 0).split()[1])
            except OSError:
                continue
        return used
