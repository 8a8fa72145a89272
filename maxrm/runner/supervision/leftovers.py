"""The processes that are still there when a job's first process has ended."""

import os
import stat
from collections import Counter

from maxrm.system.linux import proc
from maxrm.system.linux.proc import Process

GRACE_S = 0.5  # for any of them to end
PIPE_GRACE_S = 30.0  # for those that read a pipe, such as `>(gzip > file)`, to finish their output
_MAX_NAMES = 5


class Leftovers:
    """Decides which leftovers to wait for, and remembers those that were killed."""

    def __init__(self) -> None:
        self._job_input: tuple[int, int] | None = None
        self._killed: dict[int, str] = {}

    def note_input(self, fd: int) -> None:
        """Record the job's own input. A process that only inherits that pipe is not a filter."""
        status = os.fstat(fd)
        self._job_input = status.st_dev, status.st_ino

    def without_filters(self, members: list[Process]) -> list[Process]:
        """Leave out the processes whose input is a pipe, and their descendants."""
        filters: set[int] = set()
        for process in members:
            if process.parent in filters or self._reads_pipe(process.pid):
                filters.add(process.pid)
        return [process for process in members if process.pid not in filters]

    def note_killed(self, processes: list[Process]) -> None:
        """Call this before they are killed, since it leaves out those that are exiting."""
        for process in processes:
            if process.name and process.state != b"Z" and not proc.is_exiting(process.pid):
                self._killed.setdefault(process.pid, _printable(process.name))

    def notice(self) -> str:
        """What the job's user should be told, if anything was killed."""
        if not self._killed:
            return ""
        names = [name for name, _ in Counter(self._killed.values()).most_common()]
        listed = ", ".join(names[:_MAX_NAMES]) + (", ..." if names[_MAX_NAMES:] else "")
        count = len(self._killed)
        what = "1 process was" if count == 1 else f"{count} processes were"
        return f"{what} left running and killed ({listed})"

    def _reads_pipe(self, pid: int) -> bool:
        try:
            status = os.stat(f"/proc/{pid}/fd/0")
        except OSError:
            return False
        return stat.S_ISFIFO(status.st_mode) and (status.st_dev, status.st_ino) != self._job_input


def _printable(name: str) -> str:
    return "".join(
        c if c.isprintable() else "?" for c in os.fsencode(name).decode(errors="replace")
    )
