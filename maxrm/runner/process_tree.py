"""The processes of an attempt: every descendant of its supervisor, but for those of `exec`."""

import os
import signal
from collections.abc import Collection

from maxrm.system.linux import proc
from maxrm.system.linux.proc import Process, read_process
from maxrm.system.linux.process_control import send_signal


class ProcessTree:
    """Finds, signals, measures and reaps this process's descendants. It must adopt orphans."""

    def __init__(self) -> None:
        self.leader = 0  # the job's first process, which leads a session and a group
        self.status: int | None = None  # the leader's, as `wait` gives it
        self.reaped_cpu_s = 0.0
        self.reaped_peak_mib = 0.0
        self._self = os.getpid()
        self._descendants = proc.Descendants()
        # The first process of each command of `exec`, and its status once it has ended.
        self.commands: dict[int, int | None] = {}
        self.steps: set[int] = set()  # those of them whose processes count as the job's own

    def members(self) -> list[Process]:
        """The job's own processes, with parents before their children."""
        found = self._descendants()
        if not self.commands:
            return found
        others = _families(found, self.commands.keys() - self.steps)
        return [process for process in found if process.pid not in others]

    def command_members(self, firsts: Collection[int] | None = None) -> list[Process]:
        """The processes of these commands of `exec`, or of all that are no steps."""
        found = self._descendants() if self.commands else []
        wanted = _families(found, self.commands.keys() - self.steps if firsts is None else firsts)
        return [process for process in found if process.pid in wanted]

    def stop(self) -> None:
        """Send SIGSTOP to all, for processes that fork faster than the freezer can follow."""
        self._signal_all(signal.SIGSTOP)

    def kill(self) -> None:
        self._signal_all(signal.SIGKILL)

    def is_stuck(self) -> bool:
        """Whether every thread that is left waits in the kernel, as for a file server."""
        threads = map(read_process, threads_of(self.members()))
        return all(thread.state in b"DZ" for thread in threads if thread)

    def terminate(self) -> None:
        for process in self.members():
            send_signal(process.pid, signal.SIGTERM)

    def expecting(self, number: int) -> list[int]:
        """The processes that catch the signal, or wait for it."""
        return [
            process.pid for process in self.members() if proc.expects_signal(process.pid, number)
        ]

    def signal_expecting(self, number: int) -> None:
        """Signal the processes that expect the signal, or the leader if none does."""
        for pid in self.expecting(number) or ([self.leader] if self.status is None else []):
            send_signal(pid, number)

    def signal_group(self, number: int) -> None:
        if self.leader and self.status is None:
            send_signal(-self.leader, number)

    def reap(self) -> bool:
        """Collect the processes that have exited. Return True if no process is left."""
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return True
            if not pid:
                return False
            self.reaped_cpu_s += usage.ru_utime + usage.ru_stime
            if pid in self.commands:
                self.commands[pid] = status
                continue
            self.reaped_peak_mib = max(self.reaped_peak_mib, usage.ru_maxrss / 1024)
            if pid == self.leader and self.status is None:
                self.status = status

    def _signal_all(self, number: int) -> None:
        """Signal every process. The signal must stop it from forking, or this may never end."""
        if self._self == 1:
            send_signal(-1, number)  # in a PID namespace, all but its first process
            return
        self.signal_group(number)
        done: set[int] = set()
        while fresh := [process.pid for process in self.members() if process.pid not in done]:
            for pid in fresh:
                send_signal(pid, number)
            done.update(fresh)


def _families(processes: list[Process], firsts: Collection[int]) -> set[int]:
    pids = set(firsts)
    for process in processes:
        if process.parent in pids:
            pids.add(process.pid)
    return pids


def threads_of(members: list[Process]) -> list[int]:
    return [thread for process in members for thread in proc.threads(process.pid)]
