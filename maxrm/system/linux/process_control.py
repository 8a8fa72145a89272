"""Signals, descriptors and marks with which a process controls itself and its descendants."""

import fcntl
import os
import resource
import select
import signal
from collections.abc import Iterable
from contextlib import suppress

from maxrm.system.linux import libc, proc

_RLIMIT_LOCKS = 10


def send_signal(pid: int, number: int) -> None:
    """Signal a process, or a group if `pid` is negative. Do nothing if it is gone or not ours."""
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def ends_within(pid: int, within_s: float | None) -> bool:
    """Wait for all threads of a process to end, and tell whether they have."""
    try:
        fd = libc.process_descriptor(pid)
    except ProcessLookupError:
        return True
    try:
        waiting = select.poll()
        waiting.register(fd, select.POLLIN)
        return bool(waiting.poll(None if within_s is None else within_s * 1000))
    finally:
        os.close(fd)


def mark_descendants(mark: int) -> None:
    """Mark this process and all that it will start, so that they can be found once it is dead.

    The mark is the soft limit on file locks. Linux does not enforce that limit, and it survives
    setsid, a cleared environment and the loss of every parent.
    """
    if resource.getrlimit(_RLIMIT_LOCKS)[1] == resource.RLIM_INFINITY:
        resource.setrlimit(_RLIMIT_LOCKS, (mark, resource.RLIM_INFINITY))


def kill_marked(mark: int) -> bool:
    """Kill each process that has the mark. Return True if none of them was still alive."""
    found = [proc.read_process(pid) for pid in proc.pids() if _is_marked(pid, mark)]
    for process in filter(None, found):
        send_signal(process.pid, signal.SIGKILL)
    return not any(process and process.state != b"Z" for process in found)


def _is_marked(pid: int, mark: int) -> bool:
    try:
        return resource.prlimit(pid, _RLIMIT_LOCKS)[0] == mark
    except OSError:
        return False


class KillOnExit:
    """Has the kernel kill a process group at the moment this process dies, however that happens.

    When one end of a pipe closes, the other end's owner is sent its I/O signal. Only this process
    holds the two ends, and that signal is SIGKILL.
    """

    def __init__(self) -> None:
        self._ends = os.pipe()
        for end in self._ends:
            fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)

    def set_group(self, group: int) -> None:
        with suppress(ProcessLookupError):
            for end in self._ends:
                fcntl.fcntl(end, fcntl.F_SETOWN, -group)


def close_all_but(kept: Iterable[int]) -> None:
    """Close every descriptor above 2 that is not listed."""
    start = 3
    for fd in sorted(kept):
        if fd > start:
            os.closerange(start, fd)
        start = max(start, fd + 1)
    os.closerange(start, os.sysconf("SC_OPEN_MAX"))


def signal_pipe(*numbers: int) -> int:
    """A descriptor that yields one byte, the signal's number, whenever one of these arrives."""
    readable, writable = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
    for number in numbers:
        signal.signal(number, lambda *_: None)
    return readable
