"""Keeps a guest out of the owner's way, with idle CPU and disk priority and a high OOM score."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from maxrm.runner.job_setup.program import CannotStart
from maxrm.runner.process_tree import threads_of
from maxrm.system.linux import libc, proc
from maxrm.system.linux.proc import Process


def make_oom_first(pid: int) -> None:
    with suppress(OSError):
        proc.write_setting(f"/proc/{pid}/oom_score_adj", "1000")


@contextmanager
def oom_first_children() -> Iterator[None]:
    """Make the processes started during the block the out-of-memory killer's first choice."""
    try:
        fd = os.open("/proc/self/oom_score_adj", os.O_RDWR)
    except OSError:
        yield
        return
    try:
        usual = os.read(fd, 16)
        os.write(fd, b"1000")
        try:
            yield
        finally:
            with suppress(OSError):
                os.write(fd, usual)
    finally:
        os.close(fd)


def at_idle_priority(start: Callable[[], int]) -> int:
    """Call `start` in a thread of idle priority, which the process that it starts inherits.

    The caller could not raise itself again, and a fork to lower the child would double the cost.
    """
    outcome: list[int | BaseException] = []

    def lowered() -> None:
        try:
            make_idle()
            outcome.append(start())
        except BaseException as error:
            outcome.append(error)

    thread = threading.Thread(target=lowered)
    try:
        thread.start()
    except RuntimeError:
        raise CannotStart("cannot start a process: the user has too many") from None
    thread.join()
    if isinstance(outcome[0], BaseException):
        raise outcome[0]
    return outcome[0]


def make_idle(thread: int = 0) -> None:
    """Lower one thread, the caller by default. What it starts inherits this."""
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, thread, 19)
        os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))
    libc.set_idle_io(thread)


def make_all_idle(members: list[Process]) -> None:
    for thread in threads_of(members):
        make_idle(thread)


def try_to_make_normal(members: list[Process]) -> None:
    """Raise a former guest that is restored as an ordinary job. This needs root or a nice limit."""
    for thread in threads_of(members):
        with suppress(OSError):
            if os.sched_getscheduler(thread) == os.SCHED_IDLE:
                os.setpriority(os.PRIO_PROCESS, thread, 0)
                os.sched_setscheduler(thread, os.SCHED_OTHER, os.sched_param(0))


class Autogroups:
    """Lowers the share of each session, since Linux divides the CPU among sessions first."""

    def __init__(self) -> None:
        self._lowered: set[int] = set()

    def lower(self, pid: int, session: int) -> bool:
        """Return False to be called again: without root, a host allows ten changes a second."""
        if session not in self._lowered:
            try:
                proc.write_setting(f"/proc/{pid}/autogroup", "19")
            except BlockingIOError:
                return False
            except OSError:
                return True  # the process is gone, or the kernel has no autogroups
            self._lowered.add(session)
        return True

    def lower_all(self, members: list[Process]) -> bool:
        self._lowered &= {process.session for process in members}
        # A child that has not yet called setsid would lower the supervisor's own session.
        own = os.getsid(0)
        return all(self.lower(p.pid, p.session) for p in members if p.session != own)
