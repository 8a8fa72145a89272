"""Gathers the evidence that only the job has appended to its files since its image.

After each write, a file must end where one of the job's descriptors stands, and nobody may close
a descriptor that could write to it. The evidence has to outlive the host, so it is kept in a
folder under the user's home.
"""

import os
import select
import struct
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress

from maxrm.migrate.resources.appends import AppendedFile, Evidence
from maxrm.migrate.resources.files import fresh_status
from maxrm.model.errors import MaxrmError
from maxrm.system.linux import libc, proc
from maxrm.system.linux.proc import Descriptor, Process
from maxrm.wire import stored

_MODIFIED, _CLOSED_AFTER_WRITING = 0x2, 0x8
_EVENT = struct.Struct("iIII")
_POLL_S = 1.0  # inotify knows nothing of other hosts' writes
_MIN_GAP_S, _SHARE_OF_TIME = 0.05, 0.05
_WRITE_S = 1.0  # a write of the job's own shows in the file before it does in the descriptor
_STALE_S = 90 * 86_400


def read_evidence(folder: str, job: str) -> dict[str, Evidence]:
    """The evidence, by path, from the job's last attempt that left any."""
    with suppress(OSError, MaxrmError, ValueError):
        newest = max(_files_of(folder, job), key=lambda path: int(path.rpartition("@")[2]))
        return stored.load(newest, dict[str, Evidence])
    return {}


def remove_evidence(folder: str, job: str) -> None:
    """Remove a job's evidence, and that of jobs that were cancelled long ago while they waited."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(f"{job}@") or entry.stat().st_mtime < time.time() - _STALE_S:
                os.unlink(entry.path)


class AppendWatcher:
    """Works in a thread, from `watch` until `pause`."""

    def __init__(self, folder: str, job: str, attempt: int) -> None:
        self.is_used = False
        self._path = os.path.join(folder, f"{job}@{attempt}")
        self._evidence: dict[str, Evidence] = {}
        self._gaps_s: dict[str, deque[float]] = {}
        self._files: dict[str, AppendedFile] = {}
        self._inotify: tuple[int, dict[int, str]] | None = None
        self._thread: tuple[threading.Thread, int] | None = None
        self._members: Callable[[], list[Process]] = proc.Descendants()

    @property
    def shared(self) -> set[str]:
        """The files that another process has written to."""
        return {path for path, evidence in self._evidence.items() if evidence.is_shared}

    def watch(self, files: list[AppendedFile] | None = None) -> None:
        """Call it while the job is stopped, with the files of its new image if it has one."""
        with suppress(OSError, RuntimeError):  # without evidence, nothing is rolled back
            if files is not None:
                self._begin(files)
            if self._files:
                stop = os.eventfd(0)
                thread = threading.Thread(target=self._run, args=(stop,), daemon=True)
                thread.start()
                self._thread = thread, stop

    def pause(self) -> None:
        if self._thread:
            (thread, stop), self._thread = self._thread, None
            os.eventfd_write(stop, 1)
            thread.join()
            os.close(stop)
            with suppress(OSError):
                self._check_files()

    def close(self) -> None:
        self._files = {}
        self.pause()
        if self._inotify:
            os.close(self._inotify[0])
            self._inotify = None

    def _begin(self, files: list[AppendedFile]) -> None:
        self._check_files()
        self._evidence = {path: self._evidence[path] for path in {*self._files, *self.shared}}
        self.close()
        if files:
            self.is_used = True
            paths = [file.path for file in files]
            self._inotify = libc.watch_files(paths, _MODIFIED | _CLOSED_AFTER_WRITING)
            for file in files:
                first = Evidence(file.size, file.size, os.stat(file.path).st_mtime_ns)
                self._evidence.setdefault(file.path, first).is_shared |= file.is_shared
            self._files = dict(zip(paths, files, strict=True))
            self._save()

    def _run(self, stop: int) -> None:
        assert self._inotify
        waiting, resting = select.poll(), select.poll()
        waiting.register(self._inotify[0], select.POLLIN)
        for poll in (waiting, resting):
            poll.register(stop, select.POLLIN)
        while True:
            waiting.poll(_POLL_S * 1000)
            began = time.monotonic()
            with suppress(OSError):
                self._check_files()
            gap_s = min(max((time.monotonic() - began) / _SHARE_OF_TIME, _MIN_GAP_S), _POLL_S)
            if resting.poll(gap_s * 1000):
                return

    def _check_files(self) -> None:
        closed = set(self._closed_files())
        if [file for file in list(self._files.values()) if self._update(file, file.path in closed)]:
            self._save()

    def _update(self, file: AppendedFile, was_closed: bool) -> bool:
        """Update the file's evidence, and return True if it changed."""
        evidence = self._evidence[file.path]
        if evidence.is_shared or not os.path.exists(file.path):
            return False
        status = fresh_status(file.path)
        has_changed = (status.st_size, status.st_mtime_ns) != (evidence.size, evidence.mtime_ns)
        if not (has_changed or was_closed):
            return False
        is_its_own = self._reaches(file, status.st_size) if has_changed else True
        if _furthest_offset(file) is None:
            self._files.pop(file.path, None)  # the job has closed it, so it may write no more
        elif was_closed or not is_its_own:
            evidence.is_shared = True
        gaps_s = self._gaps_s.setdefault(file.path, deque(maxlen=5))
        gaps_s.append((status.st_mtime_ns - evidence.mtime_ns) / 1e9)
        evidence.next_write_s = min(max(1.5 * max(gaps_s), 2 * _MIN_GAP_S), _POLL_S)
        evidence.size, evidence.mtime_ns = status.st_size, status.st_mtime_ns
        return True

    def _reaches(self, file: AppendedFile, size: int) -> bool:
        """Whether the job has written up to there, once any write under way has returned."""
        deadline = time.monotonic() + _WRITE_S
        is_busy = True
        while (offset := _furthest_offset(file)) is not None and offset < size:
            if not is_busy or time.monotonic() > deadline:
                return False
            threads = (tid for member in self._members() for tid in proc.threads(member.pid))
            is_busy = any(t.state in b"RD" for t in map(proc.read_process, threads) if t)
            time.sleep(0.002 if is_busy else 0)
        return True

    def _closed_files(self) -> Iterator[str]:
        with suppress(BlockingIOError):
            while self._inotify:
                for number, mask, _, _ in _EVENT.iter_unpack(os.read(self._inotify[0], 65536)):
                    if mask & _CLOSED_AFTER_WRITING:
                        yield self._inotify[1][number]

    def _save(self) -> None:
        os.makedirs(os.path.dirname(self._path), 0o700, exist_ok=True)
        stored.save(self._path, self._evidence, sync=False)


def _furthest_offset(file: AppendedFile) -> int | None:
    """None if the job no longer has the file open."""
    offsets = []
    for descriptor in (Descriptor(pid, fd, file.path) for pid, fd in file.descriptors):
        with suppress(OSError):
            if os.readlink(descriptor.link) == file.path:
                offsets.append(descriptor.flags_and_offset()[1])
    return max(offsets, default=None)


def _files_of(folder: str, job: str) -> list[str]:
    names = (name for name in os.listdir(folder) if not name.endswith(".new"))
    return [os.path.join(folder, name) for name in names if name.startswith(f"{job}@")]
