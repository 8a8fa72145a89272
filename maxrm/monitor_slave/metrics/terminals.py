"""Input on terminals, which only their access times reveal to another account."""

import os
from typing import NamedTuple

from maxrm.monitor_slave.metrics.processes import ProcessTable
from maxrm.system.linux import proc

ACCESS_STEP_S = 8  # the kernel moves a terminal's access time once in each such step

_LOGIN_PROMPTS = ("agetty", "getty", "mingetty")
_CONSOLES = [f"/dev/tty{number}" for number in range(1, 13)]


class UserTerminal(NamedTuple):
    name: str
    uid: int
    input_at: float  # Unix time


class TerminalFinder:
    def __init__(self) -> None:
        self._consoles = [path for path in _CONSOLES if os.path.exists(path)]
        self._looked_for: set[tuple[int, float]] = set()

    def in_use(
        self, table: ProcessTable, roots: frozenset[int], job_uids: frozenset[int]
    ) -> tuple[UserTerminal, ...]:
        """The terminals of people: not those of the guests below `roots`, nor login prompts.

        One that controls no process is a job's if its account has jobs here.
        """
        devices = self._devices()
        stamps = {(status.st_rdev, status.st_atime) for status in devices.values()}
        holders = _holders(table, roots)
        newly_used = (holders.get(device) for device, _ in stamps - self._looked_for)
        if any(holder not in ("person", "guest") for holder in newly_used):
            # The table may have seen the holder before it took the terminal, or as a prompt.
            table.scan(roots, full=True)
            holders = _holders(table, roots)
        self._looked_for = stamps
        if devices and proc.others_are_hidden():
            job_uids = frozenset()
        found = []
        for path, status in devices.items():
            is_unowned_pty = path.startswith("/dev/pts/") and status.st_uid not in job_uids
            if holders.get(status.st_rdev, "person" if is_unowned_pty else None) == "person":
                found.append(
                    UserTerminal(path.removeprefix("/dev/"), status.st_uid, status.st_atime)
                )
        return tuple(found)

    def _devices(self) -> dict[str, os.stat_result]:
        found = {}
        names = os.listdir("/dev/pts") if os.path.isdir("/dev/pts") else []
        for path in [*self._consoles, *(f"/dev/pts/{name}" for name in names if name.isdigit())]:
            try:
                found[path] = os.stat(path)
            except OSError:
                continue
        return found


def _holders(table: ProcessTable, roots: frozenset[int]) -> dict[int, str]:
    """Whose each controlling terminal is. One that a person shares with a guest is the person's."""
    guests = table.tree(roots)
    holders: dict[int, str] = {}
    for pid, process in table.processes.items():
        if process.terminal and holders.get(process.terminal) != "person":
            other = "prompt" if process.name in _LOGIN_PROMPTS else "person"
            holders[process.terminal] = "guest" if pid in guests else other
    return holders
