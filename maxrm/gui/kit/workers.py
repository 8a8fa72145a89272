"""Calls that may wait, made off the UI thread and answered on it."""

import queue
import socket
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from PySide6.QtCore import QObject, QSocketNotifier, Qt, Signal
from shiboken6 import isValid

from maxrm.model.errors import MaxrmError, Unavailable

T = TypeVar("T")
Failed = Callable[[MaxrmError], object]

_MAX_THREADS = 12


class Workers(QObject):
    """A pool of long-lived threads, since a Client keeps sockets for each thread that uses it.

    They are daemons, unlike those of Python's and Qt's pools, so quitting never waits for a call.
    They wake the UI thread through a socket, since a signal that is emitted while its object is
    being destroyed crashes the program.
    """

    _posted = Signal(object)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.threads: list[threading.Thread] = []
        self.stopped = threading.Event()
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._acts: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._reader, self._writer = socket.socketpair()
        for end in (self._reader, self._writer):
            end.setblocking(False)
            weakref.finalize(self, end.close)
        notifier = QSocketNotifier(self._reader.fileno(), QSocketNotifier.Type.Read, self)
        notifier.activated.connect(self._take_acts)
        # Each act is an event of its own, so one that opens a dialog does not hold up the others.
        self._posted.connect(self._deliver, Qt.ConnectionType.QueuedConnection)
        stopped = self.stopped
        self.destroyed.connect(lambda: stopped.set())

    def call(
        self, asker: QObject, work: Callable[[], T], done: Callable[[T], object], failed: Failed
    ) -> None:
        """Neither `done` nor `failed` is called once `asker` has been deleted."""
        if self.stopped.is_set():
            return
        self._tasks.put(partial(self._perform, asker, work, done, failed))
        if not self._idle.acquire(blocking=False) and len(self.threads) < _MAX_THREADS:
            self.spawn(self._serve)

    def spawn(self, work: Callable[[], None]) -> None:
        self.threads.append(threading.Thread(target=work, daemon=True))
        self.threads[-1].start()

    def post(self, act: Callable[[], object]) -> None:
        """From any thread: do this on the UI thread."""
        self._acts.put(act)
        with suppress(OSError):  # the socket is full of wake-ups, or the program is ending
            self._writer.send(b"!")

    def ask(self, question: Callable[[], bool]) -> bool:
        """From a worker: wait for what the UI thread answers. It is no if the work is stopped."""
        answers: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self.post(lambda: answers.put(question()))
        while not self.stopped.is_set():
            with suppress(queue.Empty):
                return answers.get(timeout=0.5)
        return False

    def stop(self) -> None:
        self.stopped.set()
        for _ in self.threads:
            self._tasks.put(None)

    def _take_acts(self) -> None:
        with suppress(BlockingIOError):
            self._reader.recv(4096)
        for _ in range(self._acts.qsize()):
            self._posted.emit(self._acts.get())

    def _deliver(self, act: Callable[[], object]) -> None:
        if not self.stopped.is_set():
            act()

    def _serve(self) -> None:
        while task := self._tasks.get():
            task()
            self._idle.release()

    def _perform(
        self, asker: QObject, work: Callable[[], T], done: Callable[[T], object], failed: Failed
    ) -> None:
        answer: Callable[[], object]
        try:
            answer = partial(done, work())
        except MaxrmError as error:
            answer = partial(failed, error)
        except OSError as error:
            answer = partial(failed, described(error))
        except Exception as error:
            answer = partial(_report_fault, failed, error)
        self.post(lambda: answer() if isValid(asker) else None)


def described(error: OSError) -> MaxrmError:
    return Unavailable(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _report_fault(failed: Failed, error: Exception) -> None:
    failed(MaxrmError(f"maxrm met a fault of its own: {error!r}"))
    raise error


class LatestCall:
    """A call that is made again and again, of which only the newest result matters.

    At most one is in flight, so no backlog builds up while a pool is slow or unreachable.
    """

    def __init__(
        self, workers: Workers, asker: QObject, done: Callable[[Any], object], failed: Failed
    ) -> None:
        self._workers, self._asker, self._done, self._failed = workers, asker, done, failed
        self._next: Callable[[], object] | None = None
        self._wanted = self.busy = False

    def ask(self, work: Callable[[], object]) -> None:
        """The answer to any earlier question is dropped."""
        self._next, self._wanted = work, False
        if not self.busy:
            self._begin()

    def poll(self, work: Callable[[], object]) -> None:
        """Ask, unless an answer is on its way."""
        if not self.busy:
            self.ask(work)

    def when_idle(self, act: Callable[[], object]) -> Callable[[], object]:
        """Wrap a timer's action to skip it during a call, whose slow result it would discard."""
        return lambda: None if self.busy else act()

    def forget(self) -> None:
        self._next, self._wanted = None, False

    def _begin(self) -> None:
        if work := self._next:
            self._next, self._wanted, self.busy = None, True, True
            done, failed = partial(self._end, self._done), partial(self._end, self._failed)
            self._workers.call(self._asker, work, done, failed)

    def _end(self, tell: Callable[[Any], object], answer: object) -> None:
        self.busy = False
        if self._wanted:
            tell(answer)
        else:
            self._begin()
