"""The processes of an attempt: every descendant of its supervisor."""

import os
import signal
from contextlib import suppress

from maxrm.system.linux import proc, process_control
from maxrm.system.linux.proc import Process, read_process


def send_signal(pid: int, number: int) -> None:
    """Signal a process, or with a negative number a group, unless it is gone or out of reach."""
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def kill_marked(mark: int) -> bool:
    """Kill what a dead supervisor left behind. True if nothing of it was still alive."""
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    found = [read_process(pid) for pid in pids if process_control.is_marked(pid, mark)]
    for process in filter(None, found):
        send_signal(process.pid, signal.SIGKILL)
    return not any(process and process.state != b"Z" for process in found)


class ProcessTree:
    """Finds, signals, measures and reaps this process's descendants. It must adopt orphans."""

    def __init__(self) -> None:
        self.leader = 0  # the job's first process, which leads a session and a group
        self.status: int | None = None  # the leader's, as `wait` gives it
        self.reaped_cpu_s = 0.0
        self.reaped_peak_mib = 0.0
        self._self = os.getpid()
        self.members = proc.Descendants()

    def stop(self) -> None:
        """The blunt way, for processes that fork faster than the freezer can follow."""
        self._signal_all(signal.SIGSTOP)

    def kill(self) -> None:
        self._signal_all(signal.SIGKILL)

    def is_stuck(self) -> bool:
        """Whether all that a kill has left waits in the kernel, as for a file server."""
        threads = map(read_process, threads_of(self.members()))
        return all(thread.state in b"DZ" for thread in threads if thread)

    def warn(self) -> None:
        for process in self.members():
            send_signal(process.pid, signal.SIGTERM)

    def expecting(self, number: int) -> list[int]:
        """The processes that catch the signal, or wait for it."""
        return [process.pid for process in self.members() if _expects(process.pid, number)]

    def ask(self, number: int) -> None:
        """Signal the processes that expect it, sparing their wrappers; or else the leader."""
        for pid in self.expecting(number) or ([self.leader] if self.status is None else []):
            send_signal(pid, number)

    def signal_group(self, number: int) -> None:
        if self.leader and self.status is None:
            send_signal(-self.leader, number)

    def reap(self) -> bool:
        """Collect the dead. True if no process is left."""
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return True
            if not pid:
                return False
            self.reaped_cpu_s += usage.ru_utime + usage.ru_stime
            self.reaped_peak_mib = max(self.reaped_peak_mib, usage.ru_maxrss / 1024)
            if pid == self.leader and self.status is None:
                self.status = status

    def _signal_all(self, number: int) -> None:
        """For signals after which a process cannot fork, so that the search comes to an end."""
        if self._self == 1:
            send_signal(-1, number)  # in a PID namespace, all but its first process
            return
        self.signal_group(number)
        done: set[int] = set()
        while fresh := [process.pid for process in self.members() if process.pid not in done]:
            for pid in fresh:
                send_signal(pid, number)
            done.update(fresh)


def threads_of(members: list[Process]) -> list[int]:
    return [thread for process in members for thread in proc.threads(process.pid)]


def used_and_mapped_mib(process: Process) -> tuple[float, float]:
    """Its anonymous and shared memory; and the pages of mapped files, which can be dropped."""
    try:
        status = proc.fields(process.pid)
        return _sum_mib(status, b"RssAnon", b"RssShmem"), _sum_mib(status, b"RssFile")
    except (OSError, KeyError):  # it has ended
        return 0.0, 0.0


def memory_files_mib(members: list[Process]) -> float:
    """The size of the open files that live in memory. They count even if nobody maps them."""
    blocks = {}
    for process in members:
        with suppress(OSError):
            for descriptor in proc.descriptors(process.pid):
                if descriptor.target.startswith(("/memfd:", "/dev/shm/")):
                    status = os.stat(descriptor.link)
                    blocks[status.st_dev, status.st_ino] = status.st_blocks
    return sum(blocks.values()) * 512 / 2**20


def proportional_memory_mib(members: list[Process], files_mib: float = 0.0) -> float:
    """The memory in use, with shared pages counted once. It is much slower to read than the sum.

    `files_mib` comes from `memory_files_mib`, and may be the very pages that are mapped as shared.
    """
    private = shared = 0.0
    for process in members:
        try:
            sizes = proc.fields(process.pid, "smaps_rollup")
            private += _sum_mib(sizes, b"Pss_Anon")
            shared += _sum_mib(sizes, b"Pss_Shmem")
        except (OSError, KeyError):  # it has ended, or hides its maps
            private += used_and_mapped_mib(process)[0]
    return private + max(shared, files_mib)


def _sum_mib(fields: dict[bytes, bytes], *names: bytes) -> float:
    return sum(int(fields[name].split()[0]) for name in names) / 1024


def _expects(pid: int, number: int) -> bool:
    try:
        status = proc.fields(pid, "status")
    except OSError:
        return False
    return bool((int(status[b"SigCgt"], 16) | int(status[b"SigBlk"], 16)) >> (number - 1) & 1)
