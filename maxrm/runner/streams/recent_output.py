"""The end of an interactive job's output, from which `attach` redraws its screen."""

import re
from collections import deque

from msgspec import Struct

from maxrm.wire.messages.terminal import STDOUT

MOST_BYTES = 256 * 1024

_MODE = re.compile(rb"\x1b\[\?([0-9;]{1,40})([hl])")  # such as the alternate screen, or the mouse
# A terminal would answer these again, and the job would read that as typed.
_QUESTION = re.compile(
    rb"\x1b\[[?>=]?[0-9;]*(?:[cn]|\$p)|\x1b\[(?:>0?q|\?u|1[3-9]t)"
    rb"|\x1b\][0-9;]+\?(?:\x07|\x1b\\)|\x1bP[+$]q[^\x1b]*\x1b\\"
)
_MOST_MODES = 64


class SavedOutput(Struct):
    """It travels in the notes of the job's image."""

    pieces: list[tuple[int, bytes]] = []  # stream and data, the oldest first
    unseen: int = 0  # how many of the last bytes no client has taken
    modes: dict[bytes, bytes] = {}  # what the output that was dropped had set


class RecentOutput:
    def __init__(self, saved: SavedOutput, *, of_terminal: bool) -> None:
        self._pieces = deque(saved.pieces)
        self._size = sum(len(data) for _, data in saved.pieces)
        self.unseen = saved.unseen
        self._modes = dict(saved.modes)
        self._of_terminal = of_terminal

    def add(self, stream: int, data: bytes) -> None:
        pieces = self._pieces
        self._size, self.unseen = self._size + len(data), self.unseen + len(data)
        if pieces and pieces[-1][0] == stream and len(pieces[-1][1]) + len(data) < 4096:
            data = pieces.pop()[1] + data
        pieces.append((stream, data))
        while self._size - len(pieces[0][1]) >= MOST_BYTES:
            self._size -= len(dropped := pieces.popleft()[1])
            if self._of_terminal and len(self._modes) < _MOST_MODES:
                for numbers, setting in _MODE.findall(dropped):
                    self._modes |= dict.fromkeys(numbers.split(b";"), setting)

    def replay(self, *, everything: bool) -> list[tuple[int, bytes]]:
        """All that is kept, or only what no client has seen."""
        skip, found = 0 if everything else max(self._size - self.unseen, 0), []
        for stream, data in self._pieces:
            if rest := data[skip:]:
                found.append((stream, rest))
            skip = max(skip - len(data), 0)
        if everything and self._of_terminal:
            modes = b"".join(b"\x1b[?" + number + how for number, how in self._modes.items())
            found = [
                (stream, _QUESTION.sub(b"", data)) for stream, data in [(STDOUT, modes), *found]
            ]
        return [(stream, data) for stream, data in found if data]

    def saved(self) -> SavedOutput:
        return SavedOutput(list(self._pieces), self.unseen, self._modes)
