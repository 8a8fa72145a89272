"""Runs each measurement that can hang in a thread, which posts its results to the slave's loop."""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

T = TypeVar("T")

log = logging.getLogger(__name__)


class Mailbox:
    """Calls from other threads, which the loop makes once `fd` is readable."""

    def __init__(self) -> None:
        self.fd = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._calls: deque[Callable[[], None]] = deque()

    def post(self, call: Callable[[], None]) -> None:
        self._calls.append(call)
        os.eventfd_write(self.fd, 1)

    def deliver(self) -> None:
        os.eventfd_read(self.fd)
        while self._calls:
            self._calls.popleft()()


class PeriodicProbe(Generic[T]):
    """Repeats a measurement. `value` is the newest result, or None before the first.

    The loop is woken only if the result differs. With `slowest_s` the period
    grows fourfold each time, up to that.
    """

    def __init__(
        self,
        mailbox: Mailbox,
        measure: Callable[[], T],
        period_s: float,
        delay_s: float = 0.0,
        slowest_s: float | None = None,
    ) -> None:
        self.value: T | None = None
        self._period_s, self._slowest_s = period_s, slowest_s
        self._mailbox, self._measure = mailbox, measure
        self._succeeded_at = time.monotonic()
        self._wanted = threading.Event()
        threading.Thread(target=self._repeat, args=(delay_s,), daemon=True).start()

    def run_now(self) -> None:
        """Measure now, rather than when the period ends."""
        self._wanted.set()

    def set_period(self, period_s: float) -> None:
        before_s, self._period_s = self._period_s, period_s
        if period_s < before_s:
            self.run_now()

    def stuck(self, margin_s: float) -> bool:
        return time.monotonic() - self._succeeded_at > self._period_s + margin_s

    def _repeat(self, delay_s: float) -> None:
        self._wanted.wait(delay_s)
        last_error = ""
        while True:
            self._wanted.clear()
            try:
                value = self._measure()
            except Exception as error:
                if repr(error) != last_error:
                    last_error = repr(error)
                    log.exception("a probe failed")
            else:
                self._succeeded_at = time.monotonic()
                if value != self.value:
                    self._mailbox.post(partial(setattr, self, "value", value))
            self._wanted.wait(self._period_s)
            if self._slowest_s is not None:
                self._period_s = min(4 * self._period_s, self._slowest_s)
