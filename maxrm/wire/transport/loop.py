"""The small event loop of the runner and of each supervisor."""

import select
import time
from collections.abc import Callable

Callback = Callable[[], object]

_MAX_WAIT_S = 3600.0


def boot_clock() -> float:
    """Seconds that go on counting while the host sleeps, as leases must."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Timer:
    def __init__(self, due: float, callback: Callback, pending: "set[Timer]") -> None:
        self.due = due
        self.callback = callback
        self._pending = pending

    def cancel(self) -> None:
        self._pending.discard(self)


class Loop:
    """Level-triggered callbacks, named as in asyncio. Remove a descriptor before closing it.

    A callback may be called when there is nothing to do, so descriptors must not block.
    """

    def __init__(self) -> None:
        self._poll = select.poll()
        self._readers: dict[int, Callback] = {}
        self._writers: dict[int, Callback] = {}
        self._timers: set[Timer] = set()

    def add_reader(self, fd: int, callback: Callback) -> None:
        self._readers[fd] = callback
        self._register(fd)

    def remove_reader(self, fd: int) -> None:
        if self._readers.pop(fd, None):
            self._register(fd)

    def add_writer(self, fd: int, callback: Callback) -> None:
        self._writers[fd] = callback
        self._register(fd)

    def remove_writer(self, fd: int) -> None:
        if self._writers.pop(fd, None):
            self._register(fd)

    def call_later(self, delay_s: float, callback: Callback) -> Timer:
        timer = Timer(time.monotonic() + delay_s, callback, self._timers)
        self._timers.add(timer)
        return timer

    def run_once(self, most_s: float = _MAX_WAIT_S) -> None:
        """Wait for a descriptor or a timer, then run the callbacks of all that are ready."""
        if self._timers:
            most_s = min(most_s, min(timer.due for timer in self._timers) - time.monotonic())
        for fd, events in self._poll.poll(max(most_s, 0.0) * 1000):
            if events != select.POLLOUT and (reader := self._readers.get(fd)):
                reader()
            if events != select.POLLIN and (writer := self._writers.get(fd)):
                writer()
        now = time.monotonic()
        for timer in sorted((t for t in self._timers if t.due <= now), key=lambda t: t.due):
            if timer in self._timers:
                timer.cancel()
                timer.callback()

    def _register(self, fd: int) -> None:
        events = select.POLLIN * (fd in self._readers) | select.POLLOUT * (fd in self._writers)
        if events:
            self._poll.register(fd, events)
        else:
            self._poll.unregister(fd)
