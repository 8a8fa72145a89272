"""Input on terminals, which only their access times reveal to another account."""

import os
from typing import NamedTuple

from maxrm.monitor_slave.processes import ProcessTable, others_are_hidden

ACCESS_STEP_S = 8  # the kernel moves a terminal's access time once in each such step

_LOGIN_PROMPTS = ("agetty", "getty", "mingetty")
_CONSOLES = [f"/dev/tty{number}" for number in range(1, 13)]


class Terminal(NamedTuple):
    name: str
    uid: int
    input_at: float  # Unix time


class Terminals:
    def __init__(self) -> None:
        self._consoles = [path for path in _CONSOLES if os.path.exists(path)]
        self._looked_for: set[tuple[int, float]] = set()

    def in_use(self, table: ProcessTable, roots: frozenset[int]) -> tuple[Terminal, ...]:
        """The terminals of people: not those of the guests below `roots`, nor login prompts."""
        devices = self._devices()
        stamps = {(status.st_rdev, status.st_atime) for status in devices.values()}
        holders = _holders(table, roots)
        if any(holders.get(device) is not True for device, _ in stamps - self._looked_for):
            # The table may have seen the holder before it took the terminal, or as a prompt.
            guests = {table.processes[pid].terminal for pid in table.tree(roots)}
            if any(device not in guests for device, _ in stamps - self._looked_for):
                table.scan(roots, full=True)
                holders = _holders(table, roots)
        self._looked_for = stamps
        unseen = bool(devices) and others_are_hidden()
        return tuple(
            Terminal(path.removeprefix("/dev/"), status.st_uid, status.st_atime)
            for path, status in devices.items()
            if holders.get(status.st_rdev, unseen and status.st_uid != 0)
        )

    def _devices(self) -> dict[str, os.stat_result]:
        found = {}
        names = os.listdir("/dev/pts") if os.path.isdir("/dev/pts") else []
        for path in [*self._consoles, *(f"/dev/pts/{name}" for name in names if name.isdigit())]:
            try:
                found[path] = os.stat(path)
            except OSError:
                continue
        return found


def _holders(table: ProcessTable, roots: frozenset[int]) -> dict[int, bool]:
    """For each controlling terminal, whether it is a person's."""
    guests = table.tree(roots)
    holders: dict[int, bool] = {}
    for pid, process in table.processes.items():
        if process.terminal and pid not in guests and process.name not in _LOGIN_PROMPTS:
            holders[process.terminal] = True
    for pid in guests:
        holders.setdefault(table.processes[pid].terminal, False)
    return holders
