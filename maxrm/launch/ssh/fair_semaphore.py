"""A semaphore that admits threads in order of arrival, and that a stuck thread cannot block."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager


class FairSemaphore:
    """Admits `limit` threads at a time. One that stays over `expire_s` no longer counts."""

    def __init__(self, limit: int, expire_s: float) -> None:
        self._limit = limit
        self._expire_s = expire_s
        self._lock = threading.Lock()
        self._holders: dict[threading.Event, float] = {}  # when each stops counting, soonest first
        self._queue: deque[threading.Event] = deque()

    @contextmanager
    def acquired(self) -> Iterator[None]:
        turn = threading.Event()
        with self._lock:
            self._queue.append(turn)
            self._advance()
        while not turn.wait(self._expire_s / 2):
            with self._lock:
                self._advance()
        try:
            yield
        finally:
            with self._lock:
                self._holders.pop(turn, None)
                self._advance()

    def _advance(self) -> None:
        now = time.monotonic()
        self._holders = {turn: until for turn, until in self._holders.items() if until > now}
        while self._queue and len(self._holders) < self._limit:
            turn = self._queue.popleft()
            self._holders[turn] = now + self._expire_s
            turn.set()
