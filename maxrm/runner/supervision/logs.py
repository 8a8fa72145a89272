"""A batch job's standard streams. Output goes through pipes, so a failed write is always seen."""

import errno
import fcntl
import os
import select
import stat
import termios
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress

from maxrm.model.jobs import Outcome
from maxrm.runner.job_setup.program import CannotStart
from maxrm.runner.supervision.attempt_policy import LEASE_EXPIRED
from maxrm.system.linux import libc
from maxrm.wire.messages.orders import Launch
from maxrm.wire.transport.loop import Loop

_CHUNK_BYTES = 64 * 1024
_LONGEST_LINE_BYTES = 1024 * 1024
_HELD_BACK_S = 0.05
_LOCK_TIMEOUT_S = 2.0


class _LogFile:
    """One output file, and the pipe that feeds it.

    A log that other tasks write to as well is only appended to, and a whole line at a time.
    """

    def __init__(
        self, path: str, launch: Launch, keep: bool, may_write: Callable[[], bool]
    ) -> None:
        self.path = path
        self.shared = path in launch.shared_logs
        self._unfinished = b""  # the start of a shared log's next line
        self.file = _create(path, launch.umask, launch.log_mode)
        try:
            # The file is not emptied as it is opened, since that call may return much too late.
            status = os.fstat(self.file)
            self.size = status.st_size if keep else 0  # if nobody else writes to it
            if not keep and status.st_size and stat.S_ISREG(status.st_mode):
                if not may_write():
                    raise CannotStart(LEASE_EXPIRED, outcome="lost")
                if self.shared:
                    self._empty_once(launch.old_logs.get(path))
                else:
                    os.ftruncate(self.file, 0)
            self.pipe, self.job_end = os.pipe()
        except (OSError, CannotStart):
            os.close(self.file)
            raise
        os.set_blocking(self.pipe, False)

    def copy(self) -> bool | None:
        """Copy one chunk. Return False if none is waiting, and None at the end of the output."""
        try:
            data = os.read(self.pipe, _CHUNK_BYTES)
        except BlockingIOError:
            return False
        if not data:
            self.flush()
            return None
        self.size += len(data)
        if self.shared:
            data = self._unfinished + data
            end = data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1
            end = end if len(data) - end < _LONGEST_LINE_BYTES else len(data)
            data, self._unfinished = data[:end], data[end:]
        self._write(data)
        return True

    def has_output(self) -> bool:
        return bool(self._unfinished) or any(fcntl.ioctl(self.pipe, termios.FIONREAD, bytes(4)))

    def flush(self) -> None:
        """Write a line that the job has not finished."""
        data, self._unfinished = self._unfinished, b""
        self._write(data)

    def _write(self, data: bytes) -> None:
        rest = memoryview(data)
        with _locked(self.file) if self.shared and data else nullcontext():
            while rest:
                rest = rest[os.write(self.file, rest) :]

    def _empty_once(self, old: tuple[int, int] | None) -> None:
        """Drop what the log held at submission, unless another task has written to it since."""
        if old:
            with _locked(self.file):
                status = os.fstat(self.file)
                if (status.st_size, status.st_mtime_ns) == old:
                    os.ftruncate(self.file, 0)


class Logs:
    """Copies in a thread, started by the first output, so that a slow disk delays no freeze."""

    def __init__(
        self, launch: Launch, loop: Loop, may_write: Callable[[], bool], *, restoring: bool
    ) -> None:
        """Raises CannotStart. `may_write` is false while another attempt may own the files."""
        self._may_write = may_write
        self.problem: tuple[Outcome, str] | None = None
        self._loop = loop
        self._guest = launch.guest
        self._logs: list[_LogFile] = []
        self._open_logs: list[_LogFile] = []
        self._job_ends: list[int] = []
        self._copier: tuple[threading.Thread, int] | None = None
        try:
            stdin = self._open_input(launch.input)
            keep = restoring or launch.append
            stdout = self._open_output(launch.output, launch, keep)
            same = launch.error == launch.output
            stderr = stdout if same else self._open_output(launch.error, launch, keep)
        except CannotStart:
            self.close()
            raise
        self.fds = (stdin, stdout, stderr)

    def files(self) -> tuple[int, ...]:
        """The logs that are regular files, in the same order for every attempt."""
        return tuple(log.file for log in self._logs if stat.S_ISREG(os.fstat(log.file).st_mode))

    def written_by_job_alone(self) -> bool:
        """Call this after `drain`. A shared log gives False, as another task may still write."""
        if any(log.shared for log in self._logs):
            return False
        sizes = {file: os.fstat(file).st_size for file in self.files()}
        return all(sizes.get(log.file, log.size) == log.size for log in self._logs)

    def follow(self) -> None:
        """Copy the job's output from now on. The job must already have its streams."""
        self._close_job_ends()
        for log in self._open_logs:
            self._loop.add_reader(log.pipe, self._on_first_output)

    def note_sizes(self) -> None:
        """Read the files' sizes again, after a restore has truncated them."""
        for log in self._logs:
            log.size = os.fstat(log.file).st_size

    def drain(self) -> bool:
        """Write out all that a stopped or ended job has written, and pause until `follow`.

        False if some of it may not be written.
        """
        self._stop_watching()
        if self._copier:
            thread, stop = self._copier
            os.eventfd_write(stop, 1)
            thread.join()
            os.close(stop)
            self._copier = None
        for log in list(self._open_logs):
            while self._may_write() and self._copy(log):
                pass
            if not self._may_write():
                return not any(each.has_output() for each in self._open_logs)
            try:
                log.flush()
            except OSError as error:
                self.problem = self.problem or _problem(log.path, error)
        return True

    def close(self) -> None:
        self._close_job_ends()
        if not self.drain():
            self.problem = self.problem or (
                "lost",
                "its lease lapsed before its output was written",
            )
        for log in self._logs:
            os.close(log.pipe)
            try:
                os.close(log.file)
            except OSError as error:  # NFS reports a full quota only now
                self.problem = self.problem or _problem(log.path, error)
        self._logs, self._open_logs = [], []

    def _open_input(self, path: str | None) -> int:
        try:
            # Without O_NONBLOCK, opening a FIFO would wait for its writer.
            fd = os.open(path or os.devnull, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        except OSError as error:
            raise CannotStart(f"cannot read the input {path}: {error.strerror}") from None
        self._job_ends.append(fd)
        if path and stat.S_ISDIR(os.fstat(fd).st_mode):
            raise CannotStart(f"the input {path} is a folder")
        os.set_blocking(fd, True)
        return fd

    def _open_output(self, path: str | None, launch: Launch, keep: bool) -> int:
        if path is None or path == os.devnull:
            self._job_ends.append(os.open(os.devnull, os.O_WRONLY))
            return self._job_ends[-1]
        try:
            log = _LogFile(path, launch, keep, self._may_write)
        except OSError as error:
            outcome, detail = _problem(path, error)
            raise CannotStart(detail, outcome=outcome) from None
        self._logs.append(log)
        self._open_logs.append(log)
        self._job_ends.append(log.job_end)
        return log.job_end

    def _close_job_ends(self) -> None:
        while self._job_ends:
            os.close(self._job_ends.pop())

    def _stop_watching(self) -> None:
        for log in self._logs:
            self._loop.remove_reader(log.pipe)

    def _on_first_output(self) -> None:
        waiting = select.poll()
        for log in self._open_logs:
            waiting.register(log.pipe, select.POLLIN)
        events = dict(waiting.poll(0))
        if any(event & select.POLLIN for event in events.values()):
            self._start_copier()
            return
        for log in [log for log in self._open_logs if log.pipe in events]:
            self._loop.remove_reader(log.pipe)
            self._open_logs.remove(log)

    def _start_copier(self) -> None:
        stop = os.eventfd(0)
        thread = threading.Thread(target=self._copy_until, args=(stop,), daemon=True)
        try:
            thread.start()
        except RuntimeError:  # the job has used up the user's processes
            os.close(stop)
            for log in list(self._open_logs):
                if not self._copy(log) and log not in self._open_logs:
                    self._loop.remove_reader(log.pipe)
            return
        self._stop_watching()
        self._copier = thread, stop

    def _copy_until(self, stop: int) -> None:
        if self._guest:
            libc.set_idle_io(0)
        while self._open_logs:
            waiting = select.poll()
            for fd in (stop, *(log.pipe for log in self._open_logs)):
                waiting.register(fd, select.POLLIN)
            ready = dict(waiting.poll())
            if stop in ready:
                return
            for log in [log for log in self._open_logs if log.pipe in ready]:
                if self._may_write():
                    self._copy(log)
                else:
                    time.sleep(_HELD_BACK_S)

    def _copy(self, log: _LogFile) -> bool:
        try:
            moved = log.copy()
        except OSError as error:
            self.problem = self.problem or _problem(log.path, error)
            moved = None
        if moved is None:
            self._open_logs.remove(log)
        return bool(moved)


@contextmanager
def _locked(file: int) -> Iterator[None]:
    """Over NFS, hosts that append at once overwrite each other unless they take turns.

    Where there are no locks, or somebody keeps this one, the body runs without it.
    """
    deadline = time.monotonic() + _LOCK_TIMEOUT_S
    while True:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except OSError as error:
            if error.errno not in (errno.EAGAIN, errno.EACCES) or time.monotonic() > deadline:
                break
        time.sleep(0.002)
    try:
        yield
    finally:
        with suppress(OSError):
            fcntl.lockf(file, fcntl.LOCK_UN)


def _create(path: str, umask: int, mode: int | None) -> int:
    is_new = mode is not None and not os.path.exists(path)
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY
    try:
        fd = os.open(path, flags, 0o600)
    except FileNotFoundError:
        own_umask = os.umask(umask & 0o077)
        try:
            with suppress(FileExistsError):
                os.makedirs(os.path.dirname(path), exist_ok=True)
        finally:
            os.umask(own_umask)
        fd = os.open(path, flags, 0o600)
    if mode is not None and is_new:
        os.fchmod(fd, mode)
    os.set_blocking(fd, True)
    return fd


def _problem(path: str, error: OSError) -> tuple[Outcome, str]:
    full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    return "output_full" if full else "bad_output", f"cannot write {path}: {error.strerror}"
