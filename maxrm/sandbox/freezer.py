"""Stops all the processes of a job and continues them, without their noticing.

`stop` only sends SIGSTOP, so that an owner has the host at once. `settle` then traces each stopped
process for a moment, to fix its interrupted calls and pause its timers. `thaw` undoes both, and
discards the SIGCONT and SIGCHLD that a stop causes. A process that cannot be traced is stopped and
continued as by Ctrl-Z and `fg`.
"""

import os
import signal
import struct
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from maxrm.sandbox import interrupted_calls, timers
from maxrm.sandbox.interrupted_calls import InterruptedCall, SleepTimes
from maxrm.sandbox.timers import PausedTimer
from maxrm.system.linux import libc, proc, ptrace
from maxrm.system.linux.proc import Process
from maxrm.system.linux.process_control import send_signal
from maxrm.system.linux.ptrace import Call, Thread, TracedProcess, Tracer

_MAX_ROUNDS = 3
_PARENTS_S = 2.0  # for parents to stop before their children are told to
_POLL_S = 0.0005
_STOPPED_OR_DEAD = (b"T", b"t", b"Z", b"X")


class Pause(Struct):
    """What `thaw` must put back. It is saved in a job's image."""

    calls: dict[int, InterruptedCall] = {}  # by thread
    timers: dict[int, list[PausedTimer]] = {}  # by process
    stopped_by_job: set[int] = set()  # processes that the job had stopped, which stay so


class Freezer:
    def __init__(self, members: Callable[[], list[Process]]) -> None:
        """`members` lists the job's processes, with parents before their children."""
        self.members = members
        self.pause: Pause | None = None  # None while the job runs
        self.unknown_call = ""  # names a process whose call a dump would cut short
        self._settled: set[int] = set()
        self._stopped_at = self._thawed_at = time.monotonic()
        self._still_since_ns: int | None = None
        self._sleep_times = SleepTimes()
        self._resumed: dict[int, InterruptedCall] = {}

    @property
    def still_for_ns(self) -> int:
        """How long it is certain that no process has run."""
        return time.monotonic_ns() - self._still_since_ns if self._still_since_ns else 0

    def observe(self, members: list[Process]) -> None:
        """Call this about once a second while the job runs. Timeouts are kept to that precision."""
        self._sleep_times.sample([process.pid for process in members])

    def stop(self, *, parents_first: bool = False) -> bool:
        """Tell every process to stop. False if new ones keep appearing.

        With `parents_first` it takes longer, but no parent is caught waiting for its `vfork`.
        """
        signalled: set[int] = set()
        deadline = time.monotonic() + _PARENTS_S
        members = self.members()
        if self.pause is None:
            self.pause = Pause(stopped_by_job={p.pid for p in members if p.state == b"T"})
            self._stopped_at = time.monotonic()
        for _ in range(_MAX_ROUNDS):
            parents = {process.parent for process in members}
            fresh = [
                p for p in members if p.pid not in signalled and not _is_stopped_or_dead(p.pid)
            ]
            if not fresh:
                return True
            self._still_since_ns = None
            for process in fresh:
                self._settled.discard(process.pid)
                # A shell that saw its command stop would take the terminal back from it.
                must_wait = process.pid in parents and (parents_first or _awaits_stop(process.pid))
                _send_stop(process)
                while (
                    must_wait
                    and not _is_stopped_or_dead(process.pid)
                    and time.monotonic() < deadline
                ):
                    time.sleep(_POLL_S)
            signalled.update(process.pid for process in fresh)
            members = self.members()
        return False

    def settle(self, within_s: float) -> list[Process]:
        """Fix the calls and timers of stopped processes. Return those that do not stop in time."""
        deadline = time.monotonic() + within_s
        while True:
            unstopped = [
                process for process in self.members() if not _is_stopped_or_dead(process.pid)
            ]
            if not unstopped or time.monotonic() >= deadline:
                break
            time.sleep(_POLL_S)
        if not unstopped and self._still_since_ns is None:
            self._still_since_ns = time.monotonic_ns()
        for process in self.members():
            if process.state == b"T" and self.pause:
                with suppress(OSError):
                    self._settle(process, self.pause)
        return unstopped

    def adopt(self, pause: Pause) -> None:
        """Take over a job that was restored and is stopped. `pause` comes from its image."""
        self.pause = pause
        self._settled = {process.pid for process in self.members()}
        self._still_since_ns = time.monotonic_ns()

    def thaw(self) -> None:
        if self.pause is None:
            return
        self.settle(0)
        pause, members = self.pause, self.members()
        with Tracer() as trace:
            traced = {}
            for process in members:
                if process.state == b"T" and process.pid in self._settled:
                    with suppress(OSError):
                        traced[process.pid] = trace(process.pid)
            # Children go first: each tells its parent that it continues, which is discarded too.
            with_zombies = {process.parent for process in members if process.state == b"Z"}
            for process in reversed(members):
                if process.pid not in pause.stopped_by_job:
                    send_signal(process.pid, signal.SIGCONT)
                if process.pid in traced:
                    with suppress(OSError):
                        _resume(traced[process.pid], pause, process.pid in with_zombies)
        self.pause, self._resumed, self._thawed_at = None, pause.calls, time.monotonic()
        self._settled, self._still_since_ns, self.unknown_call = set(), None, ""

    def _settle(self, process: Process, pause: Pause) -> None:
        # Tracing also discards a second SIGSTOP. CRIU would discard another signal in its place.
        if process.pid in self._settled and not _stop_is_pending(process.pid):
            return
        statuses = {tid: proc.fields(tid) for tid in proc.threads(process.pid)}
        if any(status[b"State"][:1] != b"T" for status in statuses.values()):
            return
        self._settled.add(process.pid)
        try:
            with TracedProcess(process.pid) as traced:
                for thread in traced.threads:
                    self._suspend_call(traced, thread, statuses[thread.tid], pause)
                    if interrupted_calls.is_unknown(thread):
                        self.unknown_call = process.name
                timers.pause(traced, pause.timers.setdefault(process.pid, []))
        finally:
            wait_until_stopped(process.pid)

    def _suspend_call(
        self, process: TracedProcess, thread: Thread, status: dict[bytes, bytes], pause: Pause
    ) -> None:
        tid = thread.tid
        if tid not in pause.calls or not pause.calls[tid].is_at(thread.registers):
            slept_s = self._sleep_times.slept_s(tid, status, self._stopped_at)
            if call := interrupted_calls.suspend(process, thread, slept_s, self._as_of_stop(tid)):
                pause.calls[tid] = call

    def _as_of_stop(self, tid: int) -> InterruptedCall | None:
        call = self._resumed.get(tid)
        if call is None or call.left_s is None:
            return call
        return replace(call, left_s=max(call.left_s - (self._stopped_at - self._thawed_at), 0.0))


def wait_until_stopped(pid: int) -> None:
    """Wait for a stopped process to stop again, which takes a moment after it has been traced."""
    deadline = time.monotonic() + _PARENTS_S
    while not _is_stopped_or_dead(pid) and time.monotonic() < deadline:
        time.sleep(_POLL_S)


def _resume(process: TracedProcess, pause: Pause, has_zombies: bool) -> None:
    timers.resume(process, pause.timers.get(process.pid, []))
    for thread in process.threads:
        if call := pause.calls.get(thread.tid):
            interrupted_calls.resume(process, thread, call)
    for number, code in process.threads[0].pending_signals():
        # A SIGCHLD that waits also stands for any child that has exited since it was sent.
        is_of_stop = code in (os.CLD_STOPPED, os.CLD_CONTINUED) and not has_zombies
        if number == signal.SIGCONT or (number == signal.SIGCHLD and is_of_stop):
            wanted = process.put(struct.pack("3q", 1 << (number - 1), 0, 0))  # then a timeout of 0
            process.call(Call.SIGTIMEDWAIT, wanted, 0, wanted + 8, 8)


def _send_stop(process: Process) -> None:
    """Send SIGSTOP to a thread, so that it is handled before a signal such as SIGCHLD."""
    # A thread that waits for a disk would not stop the others until it had its answer.
    threads = (proc.read_process(tid) for tid in proc.threads(process.pid))
    awake = (thread.pid for thread in threads if thread and thread.state in b"RS")
    tid = process.pid if process.state in b"RS" else next(awake, process.pid)
    with suppress(OSError):
        if ptrace.IS_SUPPORTED:
            libc.call("syscall", Call.TGKILL, process.pid, tid, signal.SIGSTOP)
        else:
            os.kill(tid, signal.SIGSTOP)


def _awaits_stop(pid: int) -> bool:
    """Whether the process may be in a `wait` that returns when a child stops."""
    try:
        with open(f"/proc/{pid}/syscall") as file:
            number, *arguments = file.read().split()
    except (OSError, ValueError):
        return False
    options = {str(Call.WAIT4): 2, str(Call.WAITID): 3}.get(number)
    return not ptrace.IS_SUPPORTED or bool(options and int(arguments[options], 16) & os.WUNTRACED)


def _is_stopped_or_dead(pid: int) -> bool:
    for tid in proc.threads(pid):
        if (thread := proc.read_process(tid)) and thread.state not in _STOPPED_OR_DEAD:
            return False
    return True


def _stop_is_pending(pid: int) -> bool:
    status = proc.fields(pid)
    return bool((int(status[b"SigPnd"], 16) | int(status[b"ShdPnd"], 16)) >> signal.SIGSTOP - 1 & 1)
