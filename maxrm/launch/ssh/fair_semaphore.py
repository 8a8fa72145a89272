"""Bounds how many threads do something at once."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager


class FairSemaphore:
    """Lets `width` through at a time, in order of arrival.

    One that stays longer than `stuck_s` no longer counts, so that it cannot hold up the rest.
    """

    def __init__(self, width: int, stuck_s: float) -> None:
        self._width = width
        self._stuck_s = stuck_s
        self._lock = threading.Lock()
        self._inside: dict[threading.Event, float] = {}  # when each stops counting, soonest first
        self._queue: deque[threading.Event] = deque()

    @contextmanager
    def passage(self) -> Iterator[None]:
        turn = threading.Event()
        with self._lock:
            self._queue.append(turn)
            self._advance()
        while not turn.wait(self._stuck_s / 2):
            with self._lock:
                self._advance()
        try:
            yield
        finally:
            with self._lock:
                self._inside.pop(turn, None)
                self._advance()

    def _advance(self) -> None:
        now = time.monotonic()
        self._inside = {turn: until for turn, until in self._inside.items() if until > now}
        while self._queue and len(self._inside) < self._width:
            turn = self._queue.popleft()
            self._inside[turn] = now + self._stuck_s
            turn.set()
