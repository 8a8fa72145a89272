"""The Linux facilities that the standard library does not wrap."""

import ctypes
import fcntl
import os
import resource
import signal
from collections.abc import Iterable
from contextlib import suppress

_libc = ctypes.CDLL(None, use_errno=True)
_prctl, _syscall = _libc.prctl, _libc.syscall

_PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 15, 36
_RLIMIT_LOCKS = 10
_IOPRIO_WHO_PROCESS, _IOPRIO_IDLE = 1, 3 << 13
_IOPRIO_SET = {
    "x86_64": 251, "i686": 289, "aarch64": 30, "riscv64": 30, "loongarch64": 30, "armv7l": 314,
    "ppc64le": 273, "ppc64": 273, "s390x": 282,
}.get(os.uname().machine)  # fmt: skip


def name_process(name: bytes) -> None:
    """What `top` calls this process."""
    _prctl(_PR_SET_NAME, name, 0, 0, 0)


def adopt_orphans() -> None:
    """Descendants whose parent dies become this process's children, and so cannot slip away."""
    _prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)


def set_idle_io(thread: int) -> None:
    """Let a thread use a disk only when nobody else does; 0 is the caller."""
    if _IOPRIO_SET is not None:
        _syscall(_IOPRIO_SET, _IOPRIO_WHO_PROCESS, thread, _IOPRIO_IDLE)


def mark_descendants(mark: int) -> None:
    """Stamp this process and all that it will start, so that they can be found once it is dead.

    The stamp is the soft limit on file locks: Linux does not enforce it, and it outlasts setsid,
    a cleared environment and the loss of every parent.
    """
    if resource.getrlimit(_RLIMIT_LOCKS)[1] == resource.RLIM_INFINITY:
        resource.setrlimit(_RLIMIT_LOCKS, (mark, resource.RLIM_INFINITY))


def is_marked(pid: int, mark: int) -> bool:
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

    def tie(self, group: int) -> None:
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
