"""Keeps a supervisor answering while it waits for a job's files, as on a dead file server.

The supervisor has one main thread, which opens the job's files, starts it and saves it. While one
of those steps lasts, a second thread takes the supervisor's messages and decides whether to go on
waiting. A step that is quick costs nothing but two assignments.
"""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

_POLL_S = 0.25


class Watchdog:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._step: tuple[float, Callable[[float], object]] | None = None
        with suppress(RuntimeError):  # the user has too many processes, so no job will start
            threading.Thread(target=self._run, daemon=True).start()

    @contextmanager
    def watching(self, meanwhile: Callable[[float], object]) -> Iterator[None]:
        """Have `meanwhile` called, with the time waited, a few times a second while the body lasts.

        No call is still running once the body has ended.
        """
        self._step = time.monotonic(), meanwhile
        try:
            yield
        finally:
            with self._lock:
                self._step = None

    def _run(self) -> None:
        while True:
            time.sleep(_POLL_S)
            with self._lock:
                if self._step and (waited_s := time.monotonic() - self._step[0]) >= _POLL_S:
                    self._step[1](waited_s)


class FileProbe:
    """Tells a file system that does not answer from a step that is only slow."""

    def __init__(self, paths: Callable[[], Iterable[str]]) -> None:
        self.path = ""  # the path that is being probed
        self._paths = paths
        self._probed_at = 0.0
        self._thread: threading.Thread | None = None

    def silent_s(self) -> float:
        """How long the probe of `path` has been blocked. Starts a new probe if none is running."""
        if self._thread and self._thread.is_alive():
            return time.monotonic() - self._probed_at
        self._probed_at = time.monotonic()
        self._thread = threading.Thread(
            target=self._probe, args=(list(self._paths()),), daemon=True
        )
        with suppress(RuntimeError):
            self._thread.start()
        return 0.0

    def _probe(self, paths: list[str]) -> None:
        for self.path in paths:
            self._probed_at = time.monotonic()
            # No cache answers this call. A file that is not there yet needs its folder.
            for path in (self.path, os.path.dirname(self.path)):
                with suppress(OSError):
                    os.statvfs(path)
                    break
